"""The interface through which pipelines, training and the gate use either task."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from wildtally.datasets.dataset import Dataset, Sample, SplitData
from wildtally.datasets.ground_truth import known
from wildtally.inference.counter import Tally, Target
from wildtally.inference.loading import load_counter
from wildtally.inference.peaks import SCORE_FLOOR
from wildtally.inference.runtimes import Runtime, load_runtime
from wildtally.models.bundle import Bundle, Card, Imagery
from wildtally.progress import note, track
from wildtally.study.settings import Model, Study

if TYPE_CHECKING:
    from wildtally.reports.assessment import Assessment
    from wildtally.tasks.training import TrainingSetup


class Task(ABC):
    error_name: str
    """The figure that chooses the epoch and the champion. Lower is better."""

    def __init__(self, data: SplitData) -> None:
        self.data = data
        self.study = data.dataset.study
        self.fold_models: dict[str, Path] = {}
        """In a cross-fit, the network that has not learnt from each group. It counts that group
        in `tallies`, under the card of the bundle that is given."""

    @abstractmethod
    def setup(self, like: Card | None = None) -> TrainingSetup:
        """Design a network for the data, and prepare the pixels that it will learn from.

        Given an earlier model's card, the pixels are read and scaled as that model expects them.
        """

    def chosen_model(self) -> Model:
        """The study's `model`, with whatever it leaves to the data."""
        return self.study.model

    def student(self) -> Study | None:
        """The study of a faster network, if this one's model is to teach one."""
        return None

    @abstractmethod
    def suits_scale_of(self, card: Card, imagery: Imagery) -> bool:
        """Whether a model of this task works near enough to the scale that `imagery` calls for."""

    @abstractmethod
    def calibrate(self, bundle: Bundle) -> Card:
        """The card, with whatever is chosen on validation data once training is over."""

    @abstractmethod
    def error_tolerance(self, error: float) -> float:
        """How far a reduced precision may move the error from its value in fp32."""

    @abstractmethod
    def _error(self, bundle: Bundle, sample: Sample, tally: Tally) -> tuple[float, float]:
        """A sample's part of the error's numerator, and of its denominator."""

    @abstractmethod
    def _assess(self, bundle: Bundle, samples: list[Sample], tallies: list[Tally]) -> Assessment:
        """What the task adds to the judgement of its counts."""

    def outcomes(self, bundle: Bundle, samples: list[Sample]) -> pd.DataFrame:
        """A row for each sample. The error is the sum of `error` over the sum of `out_of`."""
        return self.tabulate(bundle, samples, self.tallies(bundle, samples))

    def assess(self, bundle: Bundle) -> tuple[Assessment, pd.DataFrame]:
        """Judge a model on the test split."""
        from wildtally.reports.assessment import assess_counts, assess_new_ground

        samples = self.data.samples("test")
        runtime = load_runtime(bundle)
        tallies = self.tallies(bundle, samples, runtime)
        if unsuited := [tally.unsuited for tally in tallies if tally.unsuited]:
            note(f"`count` would refuse {len(unsuited):,} of the scored test images: {unsuited[0]}")
        table = self.tabulate(bundle, samples, tallies)
        truth = self.class_counts(samples)
        predicted = np.array([tally.counts for tally in tallies])
        classes = bundle.card.classes if len(bundle.card.classes) > 1 else ()
        by_class = {name: (truth[:, k], predicted[:, k]) for k, name in enumerate(classes)}
        counts = assess_counts(table, by_class=by_class, seed=self.study.seed)
        counts.metrics["runtime"] = runtime.name
        judged = counts.merged(self._assess(bundle, samples, tallies))
        if not all(is_new := [sample.new_ground for sample in samples]):
            finds_points, seed = self.study.rules.finds_points, self.study.seed
            judged = judged.merged(assess_new_ground(table, is_new, finds_points, seed=seed))
        return judged, table

    def class_counts(self, samples: Sequence[Sample]) -> np.ndarray:
        """True counts by sample and class; NaN where a sample's animals have no class."""
        classes = self.data.dataset.classes
        totals = np.array([[sample.count] for sample in samples])
        if len(classes) == 1 or not samples:
            return totals
        found = (self.data.truth.of(sample)["class"].tolist() for sample in samples)
        counts = np.array([[names.count(name) for name in classes] for names in found], float)
        return np.where(counts.sum(1, keepdims=True) == totals, counts, np.nan)

    def tallies(
        self, bundle: Bundle, samples: list[Sample], runtime: Runtime | None = None
    ) -> list[Tally]:
        if not self.fold_models:
            return self._tallies(bundle, samples, runtime)
        assert runtime is None, "a runtime holds the weights of one network"
        folders, by_fold = [self.fold_models[sample.group] for sample in samples], {}
        for folder in dict.fromkeys(folders):
            own = [sample for sample in samples if self.fold_models[sample.group] == folder]
            by_fold[folder] = iter(self._tallies(replace(bundle, folder=folder), own, None))
        return [next(by_fold[folder]) for folder in folders]

    def _tallies(
        self, bundle: Bundle, samples: list[Sample], runtime: Runtime | None
    ) -> list[Tally]:
        targets = map(target_of, samples)
        tallies = load_counter(bundle, runtime=runtime, min_score=SCORE_FLOOR).count_all(targets)
        return list(track(tallies, "Counting", total=len(samples)))

    def tabulate(self, bundle: Bundle, samples: list[Sample], tallies: list[Tally]) -> pd.DataFrame:
        pairs = zip(samples, tallies, strict=True)
        return outcome_table(samples, [(t.count, *self._error(bundle, s, t)) for s, t in pairs])


def outcome_table(samples: Sequence[Sample], outcomes: Iterable[Iterable[float]]) -> pd.DataFrame:
    rows = [
        (s.files.image, s.group, s.site, s.weight, s.count, *outcome)
        for s, outcome in zip(samples, outcomes, strict=True)
    ]
    columns = ["image", "group", "site", "weight", "truth", "predicted", "error", "out_of"]
    return pd.DataFrame(rows, columns=columns)


def target_of(sample: Sample) -> Target:
    return Target(sample.files, sample.area, sample.window)


def describe_imagery(dataset: Dataset, training: Sequence[Sample]) -> Imagery:
    resolutions_m = pd.Series([sample.resolution_m for sample in training], dtype=float)
    return Imagery(
        bands=dataset.bands,
        declared_bands=dataset.study.bands,
        dtype=dataset.images["dtype"][0],
        resolution_m=known(resolutions_m.median()),
        coarsest_m=max(
            (max(sample.pixel_m) for sample in training if sample.pixel_m), default=None
        ),
        square_pixels=True,
    )
