"""Fitting the models of a cross-fit, some of them in other processes.

python -m wildtally.training.folds JOB DIGEST FOLD...
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from wildtally.datasets.folds import FOLDS, Folds
from wildtally.models.export import save_network
from wildtally.progress import EVENTS_VARIABLE, concerning
from wildtally.storage.cache import kept
from wildtally.storage.digests import digest_of
from wildtally.storage.listing import snapshot
from wildtally.storage.processes import collect_less, tethered
from wildtally.storage.retry import patient
from wildtally.storage.threads import THREADS_VARIABLE, thread_budget
from wildtally.tasks.training import TrainingSetup
from wildtally.training.checkpoints import checkpoint_of
from wildtally.training.distributed import Job, fit_on_devices
from wildtally.training.hardware import count_gpus
from wildtally.training.nodes import Nodes

# Larger batches keep several threads busy, and two at once might not fit in memory.
_SMALL_BATCH_PX = 2**20
_AUTOMATIC_BATCH = 16


@dataclass(frozen=True)
class _FoldFits:
    """Each is kept under a lease, so whoever asks second waits for it and does not repeat it."""

    folder: Path
    digest: str

    def job(self, fold: int) -> Job:
        return Job(self.folder / str(fold))

    def model(self, fold: int, nodes: Nodes | None = None) -> Path:
        """The folder of its weights and graph."""
        digest = digest_of(self.digest, "fold", fold)

        def fit(folder: Path) -> None:
            with concerning(f"Fold {fold + 1} of {FOLDS}"), checkpoint_of(digest) as checkpoint:
                setup, data = self.job(fold).take()
                fit_on_devices(
                    data, setup, on_epoch=lambda _: None, checkpoint=checkpoint, nodes=nodes
                )
                save_network(setup.network, folder, bands=len(setup.card.imagery.bands))

        return kept("folds", digest, fit)


@contextmanager
def fitting_folds(
    folds: Folds, setup: TrainingSetup, *, digest: str, nodes: Nodes | None
) -> Iterator[Callable[[], list[Path]]]:
    """Fit the final model's `setup` inside this. It gives what finishes the folds' models, which
    start from the same weights and are trained alike.

    A fold that another process failed at is fitted here, where its error can be told.
    """
    lanes, threads = _count_lanes(setup, nodes), torch.get_num_threads()
    # The final model is the first fit of this process's lane.
    own, *others = ([*range((lane - 1) % lanes, FOLDS, lanes)] for lane in range(lanes))
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        fits = _FoldFits(Path(scratch), digest)
        for fold in range(FOLDS):
            fits.job(fold).set(folds.learning(fold), setup)
        environment = {**os.environ, THREADS_VARIABLE: str(thread_budget() // lanes)}
        environment.pop(EVENTS_VARIABLE, None)
        for share in others:
            command = [sys.executable, "-P", "-m", __name__, scratch, digest, *map(str, share)]
            stack.enter_context(tethered(command, environment=environment, log=Path(os.devnull)))
        stack.callback(torch.set_num_threads, threads)
        torch.set_num_threads(max(1, threads // lanes))

        def finish() -> list[Path]:
            for fold in own:
                fits.model(fold, nodes)
            return [fits.model(fold, nodes) for fold in range(FOLDS)]

        yield finish


def _count_lanes(setup: TrainingSetup, nodes: Nodes | None) -> int:
    """How many fits run at once: a number that shares the folds and the final model evenly."""
    settings, (values, *_) = setup.settings, setup.training.draw(0, np.random.default_rng(0))
    batch_size = _AUTOMATIC_BATCH if settings.batch_size == "auto" else settings.batch_size
    is_small = min(batch_size, len(setup.training)) * values[..., 0].size <= _SMALL_BATCH_PX
    if nodes or count_gpus() or settings.devices not in ("auto", 1) or not is_small:
        return 1
    return max(lanes for lanes in (1, 2, FOLDS + 1) if lanes <= thread_budget())


if __name__ == "__main__":
    collect_less()
    with patient(), snapshot():
        for number in sys.argv[3:]:
            _FoldFits(Path(sys.argv[1]), sys.argv[2]).model(int(number))
