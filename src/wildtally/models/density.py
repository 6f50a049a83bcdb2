"""A detector's density: one more map, whose sum over any ground is the number of animals there.

Peaks merge where animals overlap, and a sum does not. The map comes after the classes' logits,
from the same last layer, so any detector can have one.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from wildtally.models.files import ANIMALS_PER_UNIT
from wildtally.models.network import Detector, Network

_PRIOR_LOGIT = -4.0


class _WithDensity(nn.Module):
    """The classes' weights keep their names, so that a network without a density can take them."""

    def __init__(self, plain: nn.Conv2d, classes: int) -> None:
        super().__init__()
        assert plain.bias is not None
        self.weight, self.bias, self.padding = plain.weight, plain.bias, plain.padding
        # A layer that answers for several cells at once has as many filters for each map.
        filters = slice(plain.out_channels // classes)
        self.density_weight = nn.Parameter(torch.zeros_like(plain.weight[filters]))
        self.density_bias = nn.Parameter(torch.full_like(plain.bias[filters], _PRIOR_LOGIT))

    def forward(self, features: Tensor) -> Tensor:
        weight = torch.cat([self.weight, self.density_weight])
        bias = torch.cat([self.bias, self.density_bias])
        return functional.conv2d(features, weight, bias, padding=self.padding)


def add_density(network: Network, *, classes: int) -> None:
    assert isinstance(network, Detector)
    assert isinstance(network.logits, nn.Conv2d)
    network.logits = _WithDensity(network.logits, classes)


def has_density(network: Network) -> bool:
    return isinstance(network, Detector) and isinstance(network.logits, _WithDensity)


def paint_density(
    marks: NDArray[np.float32], scored: NDArray[np.bool_], *, stride: int, sigma_px: float
) -> NDArray[np.float32]:
    """Animals in each cell. A mark on a `scored` cell gives all of its share to such cells, so
    that one at an image's edge still counts whole.

    >>> marks = np.array([[0.5, 3, 0, 1], [4, 4, 0, 0.5], [-1, 4, 0, 1]], np.float32)
    >>> round(float(paint_density(marks, np.ones((4, 4), bool), stride=2, sigma_px=2).sum()), 4)
    1.5
    """
    xy = marks[:, :2] / np.float32(stride)
    inside = np.flatnonzero(((xy >= 0) & (xy < scored.shape[::-1])).all(axis=1))
    inside = inside[scored[tuple(xy[inside, ::-1].astype(int).T)]]

    def profiles(axis: int) -> NDArray[np.float32]:
        offsets = np.arange(scored.shape[1 - axis]) + 0.5 - xy[inside, axis, None]
        exponents = -0.5 * (offsets * stride / sigma_px) ** 2
        # Denormal numbers would slow the products down.
        return np.where(exponents > -12, np.exp(exponents), 0).astype(np.float32)

    across, down = profiles(0), profiles(1)
    sums = ((down @ scored.astype(np.float32)) * across).sum(axis=1)
    density: NDArray[np.float32] = (down.T * (marks[inside, 3] / sums)) @ across * scored
    return density


# Against the focal loss: of the errors of cells, and of patches, four of which hold each cell.
_CELL_WEIGHT, _PATCH_WEIGHT = 16, 0.5
_PATCH_CELLS = 8


def density_loss(logits: Tensor, targets: Tensor, scored: Tensor) -> Tensor:
    """The mean over scored cells, for Nhw maps.

    Squared errors are least for the expected number, so their sum is unbiased. Those of small
    patches matter most: they do not mind where exactly in a heap each animal lies.
    """
    errors = ((functional.softplus(logits) * ANIMALS_PER_UNIT - targets) * scored)[:, None]
    side = _PATCH_CELLS
    patches = functional.avg_pool2d(errors, side, side // 2, side // 2, divisor_override=1)
    total = _CELL_WEIGHT * errors.square().sum() + _PATCH_WEIGHT * patches.square().sum()
    return total / scored.sum().clamp(min=1)
