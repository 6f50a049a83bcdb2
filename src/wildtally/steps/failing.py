"""What every step does around its work: say that it has begun, and fail in the open."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wildtally.errors import StoreError, WildtallyError, explain
from wildtally.progress import Event, emit
from wildtally.storage.outages import patient
from wildtally.tracking.resuming import blame, reopen_for_retry
from wildtally.tracking.runs import Run


class _Stopped(SystemExit):
    """Kubernetes says the same to a pod that is cancelled as to one that is pre-empted."""


def _stop(number: int, _: object) -> None:
    raise _Stopped(128 + number)


@contextmanager
def step(title: str) -> Iterator[None]:
    """A fault that the user can put right ends the step with a message and no traceback."""
    emit(Event("step", title))
    # Left to itself, Lightning answers the signal with status 0, and the step would not be retried.
    before = signal.signal(signal.SIGTERM, _stop)
    try:
        with patient():
            yield
    except (WildtallyError, OSError) as error:
        emit(Event("error", explain(error)))
        raise SystemExit(1) from None
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def failing(run: Run, task: str = "") -> Iterator[Run]:
    """Mark the run as failed if the work does, and as killed if its pod is stopped."""
    try:
        yield run
    except _Stopped:
        run.end("KILLED")
        raise
    except Exception as error:
        # An MLflow that cannot be told must not hide the cause.
        with suppress(WildtallyError):
            final = isinstance(error, WildtallyError) and not isinstance(error, StoreError)
            blame(run, task, str(error), final=final)
        raise


@contextmanager
def step_of(run_id: str, title: str, *, task: str = "") -> Iterator[Run]:
    """`task` tells apart the steps of a run that have one title. Kubeflow may retry any."""
    with step(title), failing(Run(run_id), task or title) as run:
        reopen_for_retry(run, task or title)
        yield run
