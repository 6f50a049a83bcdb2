"""A model's outcomes on labelled samples, as counted without having learnt from them.

A cross-fitted model has learnt from its validation images too. Its provenance keeps what the
folds' models counted there, and those counts stand for its own.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

import pandas as pd

from wildtally.datasets.dataset import Sample
from wildtally.datasets.folds import Folds
from wildtally.datasets.provenance import HeldOut
from wildtally.evaluation.gate import Evidence, weigh_evidence
from wildtally.models.bundle import Bundle
from wildtally.storage.digests import digest_of
from wildtally.tasks.base import Task, outcome_table
from wildtally.tasks.registry import task_for


def cross_fitted(folds: Folds, models: Sequence[Path]) -> Task:
    """A task that validates on every fold, each as counted by the model that held it out."""
    task = task_for(folds.judging(folds.groups))
    pairs = zip(folds.held_out, models, strict=True)
    task.fold_models = {group: model for groups, model in pairs for group in groups}
    return task


def keep_outcomes(task: Task, bundle: Bundle) -> dict[str, HeldOut]:
    """Those of a cross-fitted task's validation samples, for the provenance."""
    samples = task.data.samples("val")
    rows = task.outcomes(bundle, samples)[list(HeldOut._fields)].to_numpy(float).tolist()
    return {_name(task, sample): HeldOut(*row) for sample, row in zip(samples, rows, strict=True)}


def validation_samples(task: Task, bundle: Bundle, data_digests: Iterable[str]) -> list[Sample]:
    """What a new model is judged on: all that its folds held out, or else the validation split."""
    validation = task.data.samples("val")
    samples = [*task.data.samples("train"), *validation]
    return fair_to(
        task, bundle, samples if bundle.provenance().held_out else validation, data_digests
    )


def fair_to(
    task: Task, bundle: Bundle, samples: Sequence[Sample], data_digests: Iterable[str]
) -> list[Sample]:
    """The samples that a model has not seen, or for which it has a held-out count."""
    provenance = bundle.provenance()
    unseen = {sample.group for sample in provenance.unseen(samples, data_digests)}
    return [it for it in samples if it.group in unseen or _name(task, it) in provenance.held_out]


def held_out_outcomes(task: Task, bundle: Bundle, samples: Sequence[Sample]) -> pd.DataFrame:
    """As `Task.outcomes`, for samples that are fair to the model."""
    kept = bundle.provenance().held_out
    found = [kept.get(_name(task, sample)) for sample in samples]
    unseen = [sample for sample, outcome in zip(samples, found, strict=True) if not outcome]
    fields = list(HeldOut._fields)
    counted = iter(task.outcomes(bundle, unseen)[fields].to_numpy() if unseen else ())
    return outcome_table(samples, [outcome or next(counted) for outcome in found])


def evidence_for(task: Task, bundle: Bundle, data_digests: Iterable[str]) -> Evidence:
    return weigh_evidence(
        held_out_outcomes(task, bundle, validation_samples(task, bundle, data_digests)),
        median=median(sample.count for sample in task.data.samples("train")),
        finds_points=task.study.rules.finds_points,
        seed=task.study.seed,
    )


def _name(task: Task, sample: Sample) -> str:
    """An outcome holds only for the same pixels, labels and match radius."""
    points = sorted(task.data.truth.of(sample)[["x", "y"]].to_numpy().tolist())
    radius_px = task.study.radius_px(sample.resolution_m)
    return digest_of(sample.picture, sample.area, float(sample.count), points, radius_px)
