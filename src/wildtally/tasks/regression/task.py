"""Regression behind the task interface."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from wildtally.datasets.samples import Sample
from wildtally.imagery.thumbnails import thumbnail
from wildtally.inference.counter import Tally
from wildtally.models.bundle import Bundle
from wildtally.models.card import Card
from wildtally.tasks.regression.correction import count_factor
from wildtally.tasks.task import Task

if TYPE_CHECKING:
    from wildtally.evaluation.assessment import Assessment
    from wildtally.tasks.lesson import Lesson

_GALLERY_SIZE = 6
_GALLERY_PX = 500


class Regression(Task):
    error_name = "Mean absolute error"

    def lesson(self, like: Card | None = None) -> Lesson:
        from wildtally.tasks.regression.lesson import plan_lesson

        return plan_lesson(self, like)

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
        from wildtally.evaluation.assessment import Assessment
        from wildtally.evaluation.galleries import HeatMapItem, heat_map_gallery
        from wildtally.evaluation.report import Section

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
