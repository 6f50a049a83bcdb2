"""One trial: train with some settings, until the end or until it is told to stop."""

import gc
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import optuna
import torch

from wildtally.datasets.dataset import SplitData
from wildtally.inference.loading import load_counter
from wildtally.models.bundle import Bundle
from wildtally.models.export import save_network
from wildtally.storage.digests import digest_of
from wildtally.storage.workspace import store
from wildtally.study.settings import Model
from wildtally.tasks.base import target_of
from wildtally.tasks.training import TrainingSetup
from wildtally.training.checkpoints import checkpoint_of
from wildtally.training.module import fit
from wildtally.training.optim import stages_of
from wildtally.training.parents import first_setup
from wildtally.training.search.plan import with_settings
from wildtally.training.train import fit_digest

_TIMED_SAMPLES = 32
_TIMED_S = 3


@dataclass
class Trainer:
    data: SplitData
    _speeds: dict[Model, float] = field(default_factory=dict)

    def __call__(
        self, settings: dict[str, Any], on_epoch: Callable[[dict[str, float], float], None]
    ) -> float:
        """Returns how many megapixels a second the model counts.

        `on_epoch` is given each epoch and the share of training done, and may raise `TrialPruned`.
        """
        # The last trial's network hangs in reference cycles, and this one may need its memory.
        gc.collect()
        torch.cuda.empty_cache()
        data = with_settings(self.data, settings)
        study = data.dataset.study
        setup = first_setup(data)
        epochs = sum(stage.epochs for stage in stages_of(setup))
        # Pods are pre-empted. On one's own machine, checkpoints would only slow short trials.
        resumable = (
            checkpoint_of(digest_of("trial", fit_digest(data))) if store() else nullcontext()
        )
        with resumable as checkpoint:
            with suppress(optuna.TrialPruned):
                fit(
                    setup,
                    seed=study.seed,
                    on_epoch=lambda epoch: on_epoch(asdict(epoch), epoch.epoch / epochs),
                    checkpoint=checkpoint,
                )
            # Speed is a matter of the network's shape, so each shape is timed once.
            if study.model not in self._speeds:
                self._speeds[study.model] = _counting_speed(data, setup)
        return self._speeds[study.model]


def _counting_speed(data: SplitData, setup: TrainingSetup) -> float:
    """On validation images, through the path that `count` takes, reading included."""
    samples = data.samples("val")[:_TIMED_SAMPLES]
    targets = [target_of(sample) for sample in samples]
    with TemporaryDirectory() as scratch:
        save_network(setup.network, Path(scratch), bands=len(setup.card.imagery.bands))
        counter = load_counter(Bundle(Path(scratch), setup.card))
        # The first call pays for setting up.
        list(counter.count_all(targets[:1]))
        began, counted_px = time.perf_counter(), 0.0
        for tally in counter.count_all(targets):
            counted_px += tally.surveyed_px
            if (seconds := time.perf_counter() - began) > _TIMED_S:
                break
    return counted_px / seconds / 1e6
