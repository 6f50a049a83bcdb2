"""Regression behind the task interface."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from wildtally.datasets.dataset import Sample
from wildtally.evaluation.bootstrap import ratio, resampled_sums
from wildtally.imagery.preview import thumbnail
from wildtally.inference.counter import Tally
from wildtally.models.bundle import Bundle, Card, Imagery, RegressionCard
from wildtally.tasks.base import Task

if TYPE_CHECKING:
    from wildtally.reports.assessment import Assessment
    from wildtally.tasks.training import TrainingSetup

# Mostly empty images can need this much. A larger bias is a fault of the model, which the report
# and the gate should see.
_LARGEST_FACTOR = 1.5


def count_factor(truth: ArrayLike, predicted: ArrayLike, groups: ArrayLike) -> float:
    """The ratio of the totals, shrunk to 1 as far as chance among the groups could explain it.

    >>> round(count_factor([21, 42, 63], [20, 40, 60], ["a", "b", "c"]), 3)
    1.05
    >>> count_factor([30, 33, 63], [20, 40, 60], ["a", "b", "c"])
    1.0
    """
    counts = np.column_stack([truth, predicted])
    excess = float(ratio(*counts.sum(axis=0))) - 1
    variance = float(ratio(*resampled_sums(counts, groups, seed=0).T).var())
    if not excess**2 > variance:
        return 1.0
    return float(np.clip(1 + excess - variance / excess, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR))


_NEAR_SIZE = 0.2
_GALLERY_SIZE = 6
_GALLERY_PX = 500


class Regression(Task):
    error_name = "Mean absolute error"

    def setup(self, like: Card | None = None) -> TrainingSetup:
        from wildtally.tasks.regression.training import build_setup

        return build_setup(self, like)

    def suits_scale_of(self, card: Card, imagery: Imagery) -> bool:
        assert isinstance(card, RegressionCard)
        samples = self.data.samples("train")
        sizes = [
            np.multiply((s.width, s.height), card.imagery.rescaling(s.pixel_m)) for s in samples
        ]
        is_alike = np.allclose(np.median(sizes, axis=0), card.image_size, rtol=_NEAR_SIZE)
        return is_alike and self.study.model.input_size in (None, card.input_size)

    def calibrate(self, bundle: Bundle) -> Card:
        if not self.study.training.correct_total:
            return bundle.card
        table = self.outcomes(bundle, self.data.samples("val"))
        factor = count_factor(table["truth"], table["predicted"], table["group"])
        return bundle.card.model_copy(update={"count_factor": factor})

    def error_tolerance(self, error: float) -> float:
        return 0.02 * error

    def _error(self, bundle: Bundle, sample: Sample, tally: Tally) -> tuple[float, float]:
        return abs(tally.count - sample.count), 1

    def _assess(self, bundle: Bundle, samples: list[Sample], tallies: list[Tally]) -> Assessment:
        from wildtally.reports.assessment import Assessment
        from wildtally.reports.figures import HeatMapItem, heat_map_gallery
        from wildtally.reports.page import Section

        def item(sample: Sample, tally: Tally) -> HeatMapItem:
            assert tally.heat is not None
            title = f"Labelled {sample.count:g}, counted {tally.count:.1f}"
            with bundle.card.imagery.open(sample.files) as image:
                rgb = thumbnail(image, _GALLERY_PX)
            return HeatMapItem(f"{title}\n{Path(sample.files.image).name}", rgb, tally.heat)

        pairs = list(zip(samples, tallies, strict=True))
        shown = max(1, min(_GALLERY_SIZE, len(pairs) // 2))
        worst = sorted(pairs, key=lambda pair: -abs(pair[1].count - pair[0].count))[:shown]
        # Getting an empty image right shows nothing, so the best are the closest in proportion.
        best = sorted(
            pairs,
            key=lambda pair: (abs(pair[1].count - pair[0].count) + 0.1) / (pair[0].count + 0.1),
        )[:shown]
        galleries = [
            heat_map_gallery(name, caption, [item(*pair) for pair in chosen])
            for name, caption, chosen in [
                ("heat-maps-best", "The test images that were counted best.", best),
                ("heat-maps-worst", "The test images with the largest errors.", worst),
            ]
        ]
        section = Section(title="Where the counts come from", blocks=list(galleries))
        return Assessment(metrics={}, sections=[section])
