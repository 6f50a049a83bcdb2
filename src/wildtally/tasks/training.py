"""All that a training loop needs to know of a task: a network, examples, a loss and a score."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from wildtally.models.augment import standardise
from wildtally.models.distillation import Teacher
from wildtally.models.network import Network

if TYPE_CHECKING:
    from wildtally.models.bundle import Card
    from wildtally.study.settings import Training

Example = tuple[NDArray[Any], ...]


class Examples(Protocol):
    """Holds no network, because a loader's workers each get a copy."""

    def __len__(self) -> int:
        """The number in an epoch."""

    def draw(self, index: int, random: np.random.Generator) -> Example:
        """HWC values as they are stored, where they are valid, and then what the loss needs."""


@dataclass
class TrainingSetup(ABC):
    card: Card
    network: Network
    settings: Training
    training: Examples
    validation: Examples
    validation_batch_size: int
    epochs: int
    teacher: Teacher | None = field(default=None, kw_only=True)

    def learn_from(self, teacher: Teacher) -> None:
        self.teacher = teacher
        teacher.enrol(self.network)

    def standardised(self, batch: Sequence[Tensor]) -> list[Tensor]:
        """NCHW pixels in place of a batch's stored values and their mask."""
        values, valid, *labels = batch
        return [standardise(values, valid, self.card.scaling), *labels]

    @abstractmethod
    def augmented(self, batch: Sequence[Tensor]) -> list[Tensor]:
        """A batch of training examples, standardised and changed at random."""

    @abstractmethod
    def loss(self, augmented: Sequence[Tensor]) -> Tensor:
        """A GPU replays this, so it must neither read a tensor's values nor branch on them."""

    @abstractmethod
    def judge(self, batch: Sequence[Tensor]) -> Tensor:
        """Tallies for a batch of validation examples, which add up over batches and devices."""

    @abstractmethod
    def error(self, tallies: Tensor) -> float:
        """The task's error, from the sum of all tallies."""


def epochs_for(budget_px: float, epoch_px: float) -> int:
    """As many epochs as see about `budget_px` pixels: many of a small set, few of a large one.

    >>> epochs_for(1e9, 5e7), epochs_for(1e9, 1e6), epochs_for(1e9, 1e10)
    (20, 60, 8)
    """
    return int(np.clip(round(budget_px / epoch_px), 8, 60))
