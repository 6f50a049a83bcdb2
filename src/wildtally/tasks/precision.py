"""Trying a new model in this machine's reduced precisions, on its validation data."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from shutil import copyfile

import numpy as np
import pandas as pd

from wildtally.errors import GraphError
from wildtally.evaluation.precision import drifts_alike, is_enough_to_check, judge_precision
from wildtally.inference.quantise import write_int8_graph
from wildtally.inference.runtimes import (
    VIEWS,
    Array,
    Runtime,
    Turned,
    View,
    has_gpu,
    load_runtime,
    reduced_precisions,
    start_runtime,
)
from wildtally.models.backbones import backbone_named
from wildtally.models.bundle import Bundle, Card, Device, Precision, PrecisionCheck
from wildtally.models.files import INT8_GRAPH
from wildtally.progress import note
from wildtally.tasks.base import Task, target_of


@dataclass(frozen=True)
class _Counted:
    outcomes: pd.DataFrame
    drift_scores: Array
    """The mean of each sign, or 0 for a model that does not flag drift."""


def check_precisions(task: Task, bundle: Bundle) -> Card:
    """The card, with each check up to the first that passes on each device. Where that is int8,
    its graph is left in the bundle.
    """
    samples = task.data.samples("val")
    if not is_enough_to_check(sum(s.count for s in samples), len({s.group for s in samples})):
        if card := _as_its_parent(task, bundle):
            return card
        note("There is too little validation data to check a faster precision: it counts in fp32")
        return bundle.card.model_copy(update={"precision_checks": ()})
    exact = load_runtime(bundle, fp32=True)

    @cache
    def in_fp32(view: View) -> _Counted:
        return _count(task, bundle, Turned(exact, view))

    def check(device: Device, precision: Precision, reduced: Runtime) -> PrecisionCheck:
        first = _count(task, bundle, reduced)
        others = (_count(task, bundle, Turned(reduced, view)) for view in VIEWS[1:])
        views = zip(chain([first], others), map(in_fp32, VIEWS), strict=True)
        return judge_precision(
            device,
            precision,
            ((before.outcomes, after.outcomes) for after, before in views),
            drift_shifts=np.subtract(first.drift_scores, in_fp32(VIEWS[0]).drift_scores),
            error_tolerance=task.error_tolerance,
        )

    checks: list[PrecisionCheck] = []
    devices: list[Device] = ["cpu", "cuda"] if has_gpu() else ["cpu"]
    for device in devices:
        for precision in reduced_precisions(device):
            if precision == "int8" and not backbone_named(bundle.card.encoder).gains_from_int8:
                continue
            try:
                if precision == "int8":
                    _write_int8_graph(task, bundle)
                checks.append(check(device, precision, start_runtime(bundle, device, precision)))
            except GraphError:  # An unusual encoder must not cost its training.
                note(f"The network cannot be run in {precision}")
                continue
            if checks[-1].passed:
                note(f"On validation data it counts alike in {precision}, which is faster")
                break
    if not any(one.passed and one.precision == "int8" for one in checks):
        (bundle.folder / INT8_GRAPH).unlink(missing_ok=True)
    return bundle.card.model_copy(update={"precision_checks": tuple(checks)})


def _as_its_parent(task: Task, bundle: Bundle) -> Card | None:
    """A parent that was kept unchanged counts as it did, so its checks and its int8 graph hold.

    Only the drift profile is new, and a few images are enough to check that.
    """
    start = task.data.dataset.parent
    if not (start and bundle.provenance().is_its_parent):
        return None
    checks = Bundle.load(start.folder).card.precision_checks
    if not any(one.passed for one in checks):
        return None
    if (graph := start.folder / INT8_GRAPH).is_file():
        copyfile(graph, bundle.folder / INT8_GRAPH)
    heir = replace(bundle, card=bundle.card.model_copy(update={"precision_checks": checks}))
    exact, reduced = (_count(task, heir, load_runtime(heir, fp32=it)) for it in (True, False))
    if drifts_alike(reduced.drift_scores - exact.drift_scores):
        return heir.card
    (bundle.folder / INT8_GRAPH).unlink(missing_ok=True)
    return None


def _count(task: Task, bundle: Bundle, runtime: Runtime) -> _Counted:
    samples = task.data.samples("val")
    tallies = task.tallies(bundle, samples, runtime)
    scores = [region.values for tally in tallies for region in tally.regions]
    drift_scores = np.mean(scores or [np.zeros(1, np.float32)], axis=0)
    return _Counted(task.tabulate(bundle, samples, tallies), drift_scores)


def _write_int8_graph(task: Task, bundle: Bundle) -> None:
    """It is calibrated on training imagery alone, so that validation is a test of that too."""
    samples = task.data.samples("train")
    shuffled = [samples[index] for index in np.random.default_rng(0).permutation(len(samples))]
    # Values beyond a range are cut off, and the greatest are those that animals give.
    crowded = sorted(shuffled, key=lambda sample: -sample.count)
    in_turn = (sample for pair in zip(crowded, shuffled, strict=True) for sample in pair)
    write_int8_graph(bundle, map(target_of, in_turn))
