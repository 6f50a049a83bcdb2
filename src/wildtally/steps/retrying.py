"""What a step that trains does around its work, since it may be pre-empted and tried again."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wildtally.errors import WildtallyError
from wildtally.progress import note
from wildtally.steps.failing import step_of
from wildtally.storage.outages import patient
from wildtally.tracking.resuming import has_failed_for_good
from wildtally.tracking.runs import Run
from wildtally.training.nodes import RanksLostError


@contextmanager
def retried_step_of(run_id: str, title: str, *, task: str) -> Iterator[Run]:
    """`task` tells this step from others of the same run."""
    # Kubeflow retries whatever the cause, but a fault in the study would only be met again.
    with suppress(WildtallyError), patient():
        if has_failed_for_good(Run(run_id), task):
            raise SystemExit(1)
    with step_of(run_id, title, task=task) as run:
        try:
            yield run
        except RanksLostError as error:
            # The run stays open, as it would if this process had been the one to be killed.
            note(f"Training stopped: {error}")
            raise SystemExit(1) from None
