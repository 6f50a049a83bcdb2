"""What a calibrated model can be trusted with: coarse imagery, other scales, lower precision."""

from dataclasses import replace
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory

from wildtally.models.bundle import Bundle, Card
from wildtally.models.files import INT8_GRAPH
from wildtally.progress import concerning
from wildtally.tasks.base import Task
from wildtally.tasks.precision import check_precisions
from wildtally.tasks.registry import task_for
from wildtally.tasks.resolution import measure_coarsest, measure_scale_response


def measure_limits(task: Task, bundle: Bundle) -> Card:
    """The card, with all that is measured on validation data."""
    if task.fold_models:
        return _measure_through_a_fold(task, bundle)
    for measure in (measure_coarsest, measure_scale_response, check_precisions):
        bundle = replace(bundle, card=measure(task, bundle))
    return bundle.card


def _measure_through_a_fold(task: Task, bundle: Bundle) -> Card:
    """A network is surer of images that it has learnt, so a fold's model stands in for it.

    Rounding also depends on the weights, so a precision must pass with both.
    """
    model, table = next(iter(task.fold_models.values())), task.data.table
    splits = table["split"].where(table["group"].map(task.fold_models) == model, "train")
    task = task_for(replace(task.data, table=table.assign(split=splits)))
    with TemporaryDirectory() as scratch, concerning("Held out"):
        # The int8 check writes a graph, and the fold's own folder is in the cache.
        stand_in = Bundle(copytree(model, Path(scratch, "model")), bundle.card)
        stand_in.describe(bundle.provenance())
        card = measure_limits(task, stand_in)
    if passed := _passed(card):
        card = check_precisions(task, replace(bundle, card=card))
    if _passed(card) <= passed:
        return card
    (bundle.folder / INT8_GRAPH).unlink(missing_ok=True)
    return card.model_copy(update={"precision_checks": ()})


def _passed(card: Card) -> set[tuple[str, str]]:
    return {(one.device, one.precision) for one in card.precision_checks if one.passed}
