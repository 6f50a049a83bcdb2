"""Detection behind the task interface."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wildtally.datasets.dataset import Sample
from wildtally.evaluation.metrics import best_threshold
from wildtally.inference.counter import Tally
from wildtally.inference.peaks import SCORE_FLOOR, Detections
from wildtally.labels.matching import hits_by_score
from wildtally.models.bundle import Bundle, Card, DetectionCard, Imagery
from wildtally.study.settings import Model, Study
from wildtally.tasks.base import Task, describe_imagery
from wildtally.tasks.detection.crowds import has_learnt_density, weigh_density

if TYPE_CHECKING:
    from wildtally.reports.assessment import Assessment
    from wildtally.tasks.training import TrainingSetup

# A few labelled images tell the size of the animals no better than this.
_NEAR_SCALE = 0.35


class Detection(Task):
    error_name = "1 − F1"

    def setup(self, like: Card | None = None) -> TrainingSetup:
        from wildtally.tasks.detection.training import build_setup

        return build_setup(self.data, like)

    def chosen_model(self) -> Model:
        from wildtally.tasks.detection.defaults import with_model_chosen

        imagery = describe_imagery(self.data.dataset, self.data.samples("train"))
        return with_model_chosen(self.data, imagery).dataset.study.model

    def student(self) -> Study | None:
        from wildtally.tasks.detection.defaults import student_for

        return student_for(self.data)

    def suits_scale_of(self, card: Card, imagery: Imagery) -> bool:
        from wildtally.tasks.detection.tiles import choose_geometry

        wanted = choose_geometry(self.data, self.data.samples("train"), imagery).scale
        ratio = (
            wanted
            / card.working_scale
            / ((imagery.resolution_m or 1) / (card.imagery.resolution_m or 1))
        )
        return math.isclose(ratio, 1, rel_tol=1e-3 if self.study.model.scale else _NEAR_SCALE)

    def calibrate(self, bundle: Bundle) -> Card:
        samples = self.data.samples("val")
        tallies = self.tallies(bundle, samples)
        found = [_detections(tally) for tally in tallies]
        threshold = best_threshold(
            np.concatenate(list(map(self._hits, samples, found))),
            Detections.joined(found).scores,
            int(sum(sample.count for sample in samples)),
            floor=SCORE_FLOOR,
        )
        bundle = replace(bundle, card=bundle.card.model_copy(update={"threshold": threshold}))
        if not has_learnt_density(bundle):
            return bundle.card
        counted = [_at_threshold(tally, threshold) for tally in tallies]
        return weigh_density(self, bundle, self.tabulate(bundle, samples, counted))

    def error_tolerance(self, error: float) -> float:
        return 0.003

    def _hits(self, sample: Sample, detections: Detections) -> np.ndarray:
        truth = self.data.truth.of(sample)[["x", "y"]].to_numpy()
        radius_px = self.study.radius_px(sample.resolution_m)
        return hits_by_score(truth, detections.xy, detections.scores, radius_px)

    def _error(self, bundle: Bundle, sample: Sample, tally: Tally) -> tuple[float, float]:
        detections = _detections(tally)
        found = self._hits(sample, detections[detections.scores >= _threshold(bundle)]).sum()
        out_of = sample.count + tally.count
        return out_of - 2 * found, out_of

    def _assess(self, bundle: Bundle, samples: list[Sample], tallies: list[Tally]) -> Assessment:
        from wildtally.evaluation.scores import ScoredSample
        from wildtally.reports.assessment import Assessment, assess_points
        from wildtally.tasks.detection.mistakes import mistakes_section

        scored = [
            ScoredSample(
                group=sample.group,
                site=sample.site,
                radius_px=self.study.radius_px(sample.resolution_m),
                truth=self.data.truth.of(sample),
                clicks=self.data.clicks.of(sample),
                observers=sample.observers,
                detections=_detections(tally),
            )
            for sample, tally in zip(samples, tallies, strict=True)
        ]
        threshold, card = _threshold(bundle), bundle.card
        points = assess_points(
            scored, threshold=threshold, classes=card.classes, seed=self.study.seed
        )
        mistakes = mistakes_section(samples, scored, card.imagery, threshold=threshold)
        return Assessment(
            metrics={**points.metrics, "threshold": threshold},
            headlines=points.headlines,
            sections=[*points.sections, mistakes],
        )


def _detections(tally: Tally) -> Detections:
    assert tally.detections is not None
    return tally.detections


def _at_threshold(tally: Tally, threshold: float) -> Tally:
    found = _detections(tally)
    counts = np.bincount(found.classes[found.scores >= threshold], minlength=len(tally.counts))
    return replace(tally, counts=counts.astype(np.float64))


def _threshold(bundle: Bundle) -> float:
    assert isinstance(bundle.card, DetectionCard)
    return bundle.card.threshold
