"""A regressor's training step: whole images, squeezed to one size, against their counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wildtally.datasets.chips import PreparedChips
from wildtally.models.augment import augment, rescaled, scale_factor
from wildtally.models.losses import count_loss
from wildtally.tasks.training import Example, TrainingSetup

_CELL_PX = 16


@dataclass(frozen=True)
class SqueezedImages:
    chips: PreparedChips
    totals: NDArray[np.float32]
    by_class: NDArray[np.float32]
    occupied_share: float = 0
    """Where fewer images than this hold animals, some that do are drawn in place of others."""

    def __len__(self) -> int:
        return len(self.chips)

    def draw(self, index: int, random: np.random.Generator) -> Example:
        share = len(self._occupied) / len(self)
        if share and random.random() * (1 - share) < self.occupied_share - share:
            index = int(random.choice(self._occupied))
        pixels = self.chips.read(index).pixels
        return pixels.values.copy(), pixels.valid_mask, self.totals[index], self.by_class[index]

    @cached_property
    def _occupied(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.totals)


class RegressionSetup(TrainingSetup):
    def augmented(self, batch: Sequence[Tensor]) -> list[Tensor]:
        pixels, *counts = self.standardised(batch)
        if strength := self.settings.augmentation.scale:
            pixels = _at_scale(pixels, scale_factor(strength, float(torch.rand(()))))
            counts = [values[: len(pixels)] for values in counts]
        changed = augment(pixels, settings=self.settings.augmentation, scaling=self.card.scaling)
        return [*changed, *counts]

    def loss(self, augmented: Sequence[Tensor]) -> Tensor:
        pixels, totals, by_class = augmented
        return count_loss(self.settings.loss, self.network(pixels)[0], totals, by_class)

    def judge(self, batch: Sequence[Tensor]) -> Tensor:
        pixels, totals, _ = self.standardised(batch)
        counts: Tensor = self.network(pixels)[0]
        errors = (counts.clamp(min=0).sum(1) - totals).abs().double()
        return torch.stack([errors.sum(), errors.new_full((), len(errors))])

    def error(self, tallies: Tensor) -> float:
        return float(tallies[0] / tallies[1])


def _at_scale(pixels: Tensor, factor: float) -> Tensor:
    """Whole images, since a crop would lose animals that are in its count. Of enlarged ones, only
    the first are kept, as many as take the same memory.

    >>> [_at_scale(torch.zeros(8, 3, 96, 160), factor).shape for factor in (0.7, 1.43)]
    [torch.Size([8, 3, 64, 112]), torch.Size([3, 3, 144, 224])]
    """
    if factor == 1:
        return pixels
    height, width = (
        max(2, round(side * factor / _CELL_PX)) * _CELL_PX for side in pixels.shape[2:]
    )
    kept = pixels[:, 0].numel() // (height * width)
    return rescaled(pixels[: max(kept, 2)], (height, width))
