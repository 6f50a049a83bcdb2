"""One step's loss and gradients, which a GPU may replay. It needs only torch."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from wildtally.tasks.training import TrainingSetup
from wildtally.training.hardware import ALONE, Ranks
from wildtally.training.replay import Replayed, can_replay


class TrainingStep:
    def __init__(self, setup: TrainingSetup, ranks: Ranks = ALONE) -> None:
        self._setup = setup
        self._learning = [it for it in setup.network.parameters() if it.requires_grad]
        # Among several ranks, DDP has to see each backward pass.
        replays = ranks.size == 1 and can_replay()
        self._replayed = Replayed(self._loss_and_gradients) if replays else None

    def loss(self, batch: Sequence[Tensor]) -> Tensor:
        augmented = self._setup.augmented(batch)
        if not self._replayed:
            return self._setup.loss(augmented)
        loss, *self._gradients = self._replayed(augmented)
        return loss

    def backward(self, loss: Tensor) -> None:
        """Give the parameters their gradients. Those of a replayed step are known already."""
        if self._replayed:
            for parameter, gradient in zip(self._learning, self._gradients, strict=True):
                parameter.grad = gradient
        else:
            loss.backward()

    def _loss_and_gradients(self, augmented: Sequence[Tensor]) -> list[Tensor]:
        self._setup.network.zero_grad()
        loss = self._setup.loss(augmented)
        with torch.autocast(loss.device.type, enabled=False):
            loss.backward()
        return [loss.detach(), *(cast(Tensor, it.grad) for it in self._learning)]
