"""Trying a new model in this machine's reduced precisions, on its validation data."""

import numpy as np

from wildtally.errors import WildtallyError
from wildtally.evaluation.precision import (
    DRIFT_TOLERANCE,
    TOTAL_TOLERANCE,
    changes,
    is_enough_to_check,
    is_within,
)
from wildtally.inference.counter import Tally
from wildtally.inference.ranging import write_int8_graph
from wildtally.inference.runtimes import (
    Array,
    has_gpu,
    load_runtime,
    reduced_precisions,
    start_runtime,
)
from wildtally.models.bundle import INT8_GRAPH, Bundle
from wildtally.models.card import Card, Device, Precision, PrecisionCheck
from wildtally.progress import note
from wildtally.tasks.task import Task, target_of


def check_precisions(task: Task, bundle: Bundle) -> Card:
    """The card, with each check up to the first that passes on each device. Where that is int8,
    its graph is left in the bundle.
    """
    samples = task.data.samples("val")
    animals, groups = sum(one.count for one in samples), len({one.group for one in samples})
    if not is_enough_to_check(animals, groups):
        note("There is too little validation data to check a faster precision: it counts in fp32")
        return bundle.card.model_copy(update={"precision_checks": ()})
    exact_tallies = task.tallies(bundle, samples, load_runtime(bundle, fp32=True))
    exact = task.tabulate(bundle, samples, exact_tallies)

    def check(device: Device, precision: Precision) -> PrecisionCheck:
        if precision == "int8":
            _write_int8_graph(task, bundle)
        tallies = task.tallies(bundle, samples, start_runtime(bundle, device, precision))
        total, error = changes(exact, task.tabulate(bundle, samples, tallies))
        drift = float(np.abs(_drift_scores(tallies) - _drift_scores(exact_tallies)).max())
        return PrecisionCheck(
            device=device,
            precision=precision,
            passed=is_enough_to_check(exact["predicted"].sum(), groups)
            and is_within(total, TOTAL_TOLERANCE)
            and is_within(error, task.error_tolerance(exact["error"].sum() / exact["out_of"].sum()))
            and drift <= DRIFT_TOLERANCE,
            counted=round(exact["predicted"].sum(), 1),
            groups=groups,
            total=total,
            error=error,
            drift=round(drift, 4),
        )

    checks: list[PrecisionCheck] = []
    devices: list[Device] = ["cpu", "cuda"] if has_gpu() else ["cpu"]
    for device in devices:
        for precision in reduced_precisions(device):
            try:
                checks.append(check(device, precision))
            except WildtallyError:  # An unusual encoder must not cost its training.
                note(f"The network cannot be run in {precision}")
                continue
            if checks[-1].passed:
                note(f"On validation data it counts alike in {precision}, which is faster")
                break
    if not any(one.passed and one.precision == "int8" for one in checks):
        (bundle.folder / INT8_GRAPH).unlink(missing_ok=True)
    return bundle.card.model_copy(update={"precision_checks": tuple(checks)})


def _drift_scores(tallies: list[Tally]) -> Array:
    """The mean of each sign, or 0 for a model that does not flag drift."""
    scores = [region.values for tally in tallies for region in tally.regions]
    return np.asarray(np.mean(scores or [0], axis=0), np.float32)


def _write_int8_graph(task: Task, bundle: Bundle) -> None:
    """Its ranges come from training imagery, so that validation is a test of them too."""
    samples = task.data.samples("train")
    shuffled = [samples[index] for index in np.random.default_rng(0).permutation(len(samples))]
    # Values beyond a range are cut off, and the greatest are those that animals give.
    crowded = sorted(shuffled, key=lambda sample: -sample.count)
    in_turn = (sample for pair in zip(crowded, shuffled, strict=True) for sample in pair)
    write_int8_graph(bundle, map(target_of, in_turn))
