"""A model teaches a faster network, which takes its place if it counts as well."""

from wildtally.evaluation.gate import counts_clearly_better, error_of
from wildtally.models.bundle import Bundle
from wildtally.progress import note
from wildtally.tasks.base import Task

_MOST_RISE_OF_ERROR = 0.005


def is_as_good(task: Task, student: Bundle, teacher: Bundle) -> bool:
    """On validation data, each in the precision that it will count in."""
    samples = task.data.samples("val")
    own, theirs = (task.outcomes(bundle, samples) for bundle in (student, teacher))
    after, before = error_of(own), error_of(theirs)
    figures = f"its validation error is {after:.3f}, and its teacher's {before:.3f}"
    if after > before + _MOST_RISE_OF_ERROR:
        note(f"The faster network is not kept: {figures}")
        return False
    if counts_clearly_better(theirs, own):
        note("The faster network is not kept: its teacher's counts are clearly better")
        return False
    note(f"The faster network is kept: {figures}")
    return True
