"""Standardising whole batches of pixels, and changing them at random, on the network's device."""

from __future__ import annotations

from functools import cache, reduce
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from wildtally.imagery.image import Scaling

if TYPE_CHECKING:
    from wildtally.study.settings import Augmentation

_CLOUD_CELLS = (3, 6, 12)
_CLOUD_BRIGHTNESS_STD = 3.0
_THICKEST_CLOUD = 0.7
_FLIPS: dict[str, list[list[int]]] = {
    "none": [[]],
    "horizontal": [[], [3]],
    "all": [[], [2], [3], [2, 3]],
}
_SCALE_STEPS = (1, 0.5, 0, 0, 0, 0, -0.5, -1)


def standardise(values: Tensor, valid: Tensor | None, scaling: Scaling) -> Tensor:
    """As `Scaling.apply`, from NHWC values as they are stored to NCHW pixels."""
    # Whole rows at a time, because a CPU is slow over an axis as short as the bands.
    mean, std = _constant((scaling.mean, scaling.std), values.device).repeat(1, values.shape[2])
    pixels = values.flatten(2).to(torch.float32, copy=True).sub_(mean).div_(std).view(values.shape)
    # Asking a GPU whether all are valid would mean waiting for it.
    if valid is not None and (valid.is_cuda or not valid.all()):
        pixels.masked_fill_(~valid[..., None], 0)
    return pixels.permute(0, 3, 1, 2)


@cache
def _constant(values: tuple[object, ...], device: torch.device) -> Tensor:
    """Sending it to a GPU at every step would wait for all the work that is queued there."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float32, device=device)


def scale_factor(strength: float, draw: float) -> float:
    """From a uniform `draw`. Half of the examples keep their size, and the others take one of a
    few, since a GPU's work is laid out anew for each.

    >>> [round(scale_factor(0.3, draw), 2) for draw in (0, 0.2, 0.3, 0.7, 0.8, 0.99)]
    [0.7, 0.84, 1.0, 1.0, 1.2, 1.43]
    """
    return float((1 - strength) ** _SCALE_STEPS[int(draw * len(_SCALE_STEPS))])


def augment(
    pixels: Tensor, *maps: Tensor, settings: Augmentation, scaling: Scaling
) -> list[Tensor]:
    """`maps` are flipped and turned with the pixels. With maps there is no warp or zoom."""
    if settings.lighting or settings.haze:
        # Nodata is exactly 0 in every band, and must stay so.
        valid = reduce(torch.logical_or, pixels.split(1, dim=1), _constant((0,), pixels.device))
        if settings.lighting:
            pixels = _relight(pixels, settings.lighting, scaling)
        if settings.haze:
            pixels = _add_haze(pixels, settings.haze)
        pixels = pixels * valid
    if (settings.warp or settings.zoom) and not maps:
        pixels = _warp(pixels, settings.warp, settings.zoom, scaling)
    pixels, *turned = _reorient([pixels, *maps], settings.flips)
    return [pixels.contiguous(memory_format=torch.channels_last), *turned]


def rescaled(pixels: Tensor, size: tuple[int, int]) -> Tensor:
    """NCHW pixels with this height and width, as sharp as they were."""
    return functional.interpolate(pixels, size, mode="bicubic", antialias=True)


def _uniform(like: Tensor, columns: int = 1) -> Tensor:
    """Values from −1 to 1, for each example."""
    return torch.rand(len(like), columns, 1, 1, device=like.device) * 2 - 1


def _black(pixels: Tensor, scaling: Scaling) -> Tensor:
    levels = tuple(-mean / std for mean, std in zip(scaling.mean, scaling.std, strict=True))
    return _constant(levels, pixels.device).view(1, -1, 1, 1)


def _relight(pixels: Tensor, strength: float, scaling: Scaling) -> Tensor:
    brightness, contrast = (1 + strength * _uniform(pixels) for _ in range(2))
    mean, black = pixels.mean((1, 2, 3), keepdim=True), _black(pixels, scaling)
    gain = brightness * contrast
    return torch.addcmul((mean - black) * brightness + black - mean * gain, pixels, gain)


def _add_haze(pixels: Tensor, share: float) -> Tensor:
    """Blend towards a bright, smooth, fractal veil."""
    octaves = [
        functional.interpolate(
            torch.rand(len(pixels), 1, cells, cells, device=pixels.device) / 2**octave,
            pixels.shape[2:],
            mode="bicubic",
        )
        for octave, cells in enumerate(_CLOUD_CELLS)
    ]
    cover = (torch.stack(octaves).sum(0) - 0.4).clamp(0, 1) * _THICKEST_CLOUD
    cover = cover * (_uniform(pixels).abs() < share)
    return pixels + cover * (_CLOUD_BRIGHTNESS_STD - pixels)


def _warp(pixels: Tensor, warp: float, zoom: float, scaling: Scaling) -> Tensor:
    """A perspective tilt and a slight zoom, padded with black."""
    tilt_x, tilt_y = (warp * _uniform(pixels, 2)).unbind(1)
    y, x = torch.meshgrid(
        *(
            (torch.arange(side, device=pixels.device) + 0.5) * 2 / side - 1
            for side in pixels.shape[2:]
        ),
        indexing="ij",
    )
    # The near side keeps its size and the far side shrinks, so the tilt cuts off no animal.
    depth = 1 + tilt_x * x + tilt_y * y
    reach = (1 + tilt_x.abs() + tilt_y.abs()) / (1 + zoom * _uniform(pixels)[:, 0].abs())
    grid = torch.stack([x * reach / depth, y * reach / depth], -1)
    black = _black(pixels, scaling)
    return functional.grid_sample(pixels - black, grid, align_corners=False) + black


def _reorient(tensors: list[Tensor], flips: str) -> list[Tensor]:
    # A batch is in random order, so each way of flipping can take one run of it.
    ways = [_FLIPS[flips][index] for index in torch.randperm(len(_FLIPS[flips])).tolist()]
    if len(ways) > 1:
        tensors = [
            torch.cat(list(map(torch.flip, it.tensor_split(len(ways)), ways))) for it in tensors
        ]
    # One draw for the batch, because it swaps height and width.
    if flips == "all" and torch.rand(()) < 0.5:
        tensors = [tensor.transpose(2, 3) for tensor in tensors]
    return tensors
