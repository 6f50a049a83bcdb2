"""One of the processes that torchrun starts.

python -m wildtally.training.worker JOB
"""

import os
import sys
import threading

from wildtally.errors import StoreError, WildtallyError, explain
from wildtally.progress import EVENTS_VARIABLE, listening
from wildtally.storage.listing import snapshot
from wildtally.storage.paths import AnyPath, as_path
from wildtally.storage.retry import patient
from wildtally.training.checkpoints import CHECKPOINT
from wildtally.training.nodes import wait_until_unwanted


def work(folder: AnyPath) -> None:
    from wildtally.training.data import explaining_memory
    from wildtally.training.distributed import Job
    from wildtally.training.hardware import joined
    from wildtally.training.module import fit

    job = Job(folder)
    with joined() as ranks:
        report = job.report if ranks.leads else lambda _: None
        try:
            with listening(report), explaining_memory():
                setup, data = job.take()
                seed, checkpoint = data.dataset.study.seed, folder.parent / CHECKPOINT
                fit(setup, seed=seed, on_epoch=report, checkpoint=checkpoint, ranks=ranks)
                if ranks.leads:
                    job.hand_in(setup)
        except StoreError as error:
            # No fault of the study, so the step is to be tried again.
            raise SystemExit(str(error)) from None
        except (WildtallyError, OSError) as error:
            job.complain(ranks.index, explain(error))
            raise SystemExit(1) from None


def _end_with_launcher(folder: AnyPath) -> None:
    """torchrun puts each rank in a session of its own, which no signal to the step would reach."""
    try:
        wait_until_unwanted(folder)
    except StoreError as error:
        print(error, file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    # The launcher passes on what the leader reports.
    os.environ.pop(EVENTS_VARIABLE, None)
    with patient(), snapshot():
        threading.Thread(
            target=_end_with_launcher, args=[as_path(sys.argv[1])], daemon=True
        ).start()
        work(as_path(sys.argv[1]))
