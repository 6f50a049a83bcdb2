"""Fitting a task's network with Lightning, and keeping its best validation epoch."""

import logging
import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
from timm.layers.norm_act import convert_sync_batchnorm
from torch import Tensor
from torch.utils.data import DataLoader

from wildtally.errors import WildtallyError
from wildtally.progress import Event, emit, note
from wildtally.storage.paths import AnyPath
from wildtally.tasks.devices import autocast, device, precision
from wildtally.tasks.training import Example, TrainingSetup
from wildtally.training.data import choose_batch_size, training_loader, validation_loader
from wildtally.training.hardware import ALONE, Ranks
from wildtally.training.optim import (
    Stage,
    build_optimizer,
    build_schedule,
    find_rate,
    set_trainable,
    stages_of,
)
from wildtally.training.state import Epoch, FitState, saving
from wildtally.training.step import TrainingStep

# Against the first epoch's loss. No noise of training comes near it.
_DIVERGED_LOSS_RATIO = 100


def validation_error(setup: TrainingSetup, batches: DataLoader[Example], ranks: Ranks) -> float:
    """Lightning's own loop is not used: it needs each rank to have as many batches as the rest."""
    # Without synchronised batch norm, which CPUs lack, each rank has statistics of its own.
    ranks.follow_leader(setup.network.buffers())
    setup.network.eval()
    # Tiles come in many shapes, and cuDNN would time all its kernels on each.
    with torch.no_grad(), autocast(), torch.backends.cudnn.flags(enabled=True, benchmark=False):
        tallies: list[Tensor] = [
            setup.judge([values.to(device(), non_blocking=True) for values in batch])
            for batch in batches
        ]
    setup.network.train()
    is_needed = ranks.index * setup.validation_batch_size < len(setup.validation)
    return setup.error(ranks.sum(torch.stack(tallies).sum(0) * is_needed))


@dataclass(frozen=True)
class _Fit:
    """What lasts from stage to stage."""

    setup: TrainingSetup
    seed: int
    on_epoch: Callable[[Epoch], None]
    save: Callable[[FitState], None]
    ranks: Ranks
    record: FitState
    total_epochs: int

    def reseed(self) -> None:
        """Chance depends only on how far the fit has come, so a resumed one draws the same."""
        place = [self.seed, self.record.stage, self.record.epochs_in_stage, self.ranks.index]
        torch.manual_seed(int(np.random.SeedSequence(place).generate_state(1)[0]))


def fit(
    setup: TrainingSetup,
    *,
    seed: int,
    on_epoch: Callable[[Epoch], None] = lambda _: None,
    checkpoint: AnyPath | None = None,
    ranks: Ranks = ALONE,
) -> list[Epoch]:
    """Leave `setup.network` with the weights of its best epoch, or without validation its last.

    It goes on from the `checkpoint`, if there is one, whose epochs `on_epoch` is given first.
    """
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    network = setup.network.to(memory_format=torch.channels_last)
    stages = stages_of(setup)
    total_epochs = sum(stage.epochs for stage in stages)
    if checkpoint and (record := FitState.load(checkpoint)):
        note(f"Resuming after epoch {len(record.history)} of {total_epochs}")
        network.load_state_dict(record.weights)
        for epoch in record.history:
            on_epoch(epoch)
    else:
        record = FitState(choose_batch_size(setup, ranks))
    if ranks.size > 1 and device().type == "cuda":
        # Torch's own conversion would drop the activations that timm keeps inside a batch norm.
        convert_sync_batchnorm(network)
    with saving(checkpoint if ranks.leads else None) as save:
        whole_fit = _Fit(setup, seed, on_epoch, save, ranks, record, total_epochs)
        for stage in stages[record.stage :]:
            if record.epochs_in_stage < stage.epochs:
                _fit_stage(whole_fit, stage)
            first, last = record.history[0], record.history[-1]
            if last.train_loss > _DIVERGED_LOSS_RATIO * first.train_loss > 0:
                raise _diverged(last, stage)
            network.load_state_dict(record.best_weights)
            record.next_stage()
    return record.history


def _diverged(epoch: Epoch, stage: Stage) -> WildtallyError:
    """An earlier epoch's weights would pass for a finished model, and be reused as one."""
    key = "frozen_learning_rate" if stage.frozen else "learning_rate"
    return WildtallyError(
        f"training diverged by epoch {epoch.epoch}, so there is no model: set `training.{key}` "
        f"below {epoch.learning_rate:.2g}"
    )


def _fit_stage(fit: _Fit, stage: Stage) -> None:
    setup, record, ranks = fit.setup, fit.record, fit.ranks
    set_trainable(setup.network, stage)
    done = record.epochs_in_stage
    if (rate := record.history[-1].learning_rate if done else stage.learning_rate) == "find":
        fit.reseed()
        rate = find_rate(setup, stage, batch_size=record.batch_size, seed=fit.seed, ranks=ranks)
        note(f"The learning-rate finder chose {rate:.1e}")
    batches = training_loader(
        setup,
        batch_size=record.batch_size,
        seed=fit.seed + record.stage,
        ranks=ranks,
        first_epoch=done,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        trainer = pl.Trainer(
            accelerator=device().type,
            devices=ranks.size // ranks.nodes,
            num_nodes=ranks.nodes,
            strategy="ddp" if ranks.size > 1 else "auto",
            # Left to guess, Lightning would take a SLURM or MPI job's tasks for our ranks.
            plugins=[TorchElasticEnvironment() if ranks.size > 1 else LightningEnvironment()],
            precision=precision(),
            max_epochs=stage.epochs - done,
            benchmark=True,
            use_distributed_sampler=False,
            barebones=True,
        )
        trainer.fit(_StageModule(fit, stage, float(rate), len(batches)).train(), batches)


class _StageModule(pl.LightningModule):
    def __init__(self, fit: _Fit, stage: Stage, rate: float, steps_an_epoch: int) -> None:
        super().__init__()
        self.network = fit.setup.network
        self._fit, self._stage, self._rate, self._steps = fit, stage, rate, steps_an_epoch
        self._share = fit.ranks.share_of(fit.record.batch_size)
        self._validation = validation_loader(fit.setup, fit.ranks) if fit.setup.validation else None
        self._step = TrainingStep(fit.setup, fit.ranks)

    def configure_optimizers(self) -> Any:
        setup, record = self._fit.setup, self._fit.record
        optimizer = build_optimizer(setup, self._stage, self._rate)
        schedule = build_schedule(
            optimizer,
            setup.settings.schedule,
            epochs=self._stage.epochs,
            steps_an_epoch=self._steps,
        )
        record.restore(optimizer)
        with warnings.catch_warnings(action="ignore"):
            for _ in range(record.epochs_in_stage * self._steps):
                schedule.step()
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    def on_train_epoch_start(self) -> None:
        self._fit.reseed()
        self._started = self._reported = time.monotonic()
        self._losses: list[Tensor] = []

    def training_step(self, batch: Sequence[Tensor], index: int) -> Tensor:
        fit, loss = self._fit, self._step.loss(batch)
        self._losses.append(loss.detach().clone())
        if time.monotonic() - self._reported > 0.5:
            self._reported = time.monotonic()
            done = len(fit.record.history) * self._steps + index
            emit(Event("progress", "Training", done, fit.total_epochs * self._steps))
        # DDP takes the plain mean of the ranks' gradients, though their shares may differ.
        return loss * (self._share * fit.ranks.size)

    def backward(self, loss: Tensor, *_: Any, **__: Any) -> None:
        self._step.backward(loss)

    def on_train_epoch_end(self) -> None:
        fit, batches = self._fit, self._validation
        error = validation_error(fit.setup, batches, fit.ranks) if batches else 0
        epoch = Epoch(
            epoch=len(fit.record.history) + 1,
            train_loss=float(fit.ranks.sum(torch.stack(self._losses).mean() * self._share)),
            val_error=error if batches else math.nan,
            learning_rate=self._rate,
            seconds=time.monotonic() - self._started,
        )
        # The last step may have spoilt the weights, which no loss has yet shown.
        sums = torch.stack([it.sum().float() for it in self.network.state_dict().values()])
        if not math.isfinite(epoch.train_loss + error + float(sums.sum())):
            raise _diverged(epoch, self._stage)
        fit.record.add(epoch, self.network, self.trainer.optimizers[0])
        fit.save(fit.record)
        fit.on_epoch(epoch)
        figure = f"validation error {error:.3f}" if batches else f"loss {epoch.train_loss:.3g}"
        note(f"Epoch {epoch.epoch} of {fit.total_epochs}: {figure}")

    def on_train_end(self) -> None:
        emit(Event("progress", "Training", 1, 1))
