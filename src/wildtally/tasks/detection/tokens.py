"""Examples for a head over a frozen transformer, whose tokens are worked out once and kept on disk.

The transformer costs fifty times what the head does. So each tile is shown to it in a few
fixed views, which all epochs, folds and later trainings share.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wildtally.datasets.chips import PreparedChips
from wildtally.imagery.geo import Window
from wildtally.models.augment import rescaled, standardise
from wildtally.models.backbones import backbone_named
from wildtally.models.backbones.dinov2 import TOKEN_PX
from wildtally.models.bundle import DetectionCard
from wildtally.progress import track
from wildtally.storage.cache import cached
from wildtally.storage.digests import digest_of
from wildtally.study.settings import Augmentation
from wildtally.tasks.detection.crops import padded, paint_targets
from wildtally.tasks.detection.tiles import Marks
from wildtally.tasks.devices import autocast, device
from wildtally.tasks.training import Example
from wildtally.versions import FIT_VERSION

# At least this share of the examples holds an animal.
_OCCUPIED_SHARE = 0.5
# Of all views together: a few minutes of one core, and about a gigabyte on disk.
_ENOUGH_TOKENS = 600_000


@dataclass(frozen=True)
class Pose:
    """How a tile is shown: resized, then mirrored, then with rows and columns swapped."""

    zoom: float = 1
    mirrored_axes: tuple[int, ...] = ()
    is_transposed: bool = False

    def size(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """The height and width after resizing, in whole tokens."""
        height, width = (max(2, round(side * self.zoom / TOKEN_PX)) for side in shape[:2])
        return height * TOKEN_PX, width * TOKEN_PX

    def of_planes(self, planes: Tensor) -> Tensor:
        if (size := self.size(planes.shape[2:])) != planes.shape[2:]:
            planes = rescaled(planes, size)
        planes = planes.flip([2 + axis for axis in self.mirrored_axes])
        return planes.transpose(2, 3) if self.is_transposed else planes

    def of_marks(self, marks: Marks, shape: tuple[int, ...]) -> Marks:
        """
        >>> Pose(2, (0,), True).of_marks(np.array([[1, 2, 0, 1]], np.float32), (32, 48)).tolist()
        [[60.0, 2.0, 0.0, 1.0]]
        """
        size = np.array(self.size(shape))
        yx = marks[:, 1::-1] * size / shape[:2]
        for axis in self.mirrored_axes:
            yx[:, axis] = size[axis] - yx[:, axis]
        xy = yx if self.is_transposed else yx[:, ::-1]
        return np.column_stack([xy, marks[:, 2:]]).astype(np.float32)


def poses_for(augmentation: Augmentation) -> list[Pose]:
    """The most useful come first."""
    smaller = 1 - augmentation.scale
    turned = [Pose(), Pose(smaller, (1,), True), Pose(smaller**-0.5, (0, 1)), Pose(1, (0,), True)]
    turned += [Pose(smaller**0.5, (1,)), Pose(1, (0, 1), True)]
    turned += [Pose(smaller, (0,)), Pose(smaller**0.5, (), True)]
    allowed = {"none": (), "horizontal": (1,), "all": (0, 1)}[augmentation.flips]
    poses = (
        replace(
            pose,
            mirrored_axes=tuple(axis for axis in pose.mirrored_axes if axis in allowed),
            is_transposed=pose.is_transposed and augmentation.flips == "all",
        )
        for pose in turned
    )
    return list(dict.fromkeys(poses))


@dataclass(frozen=True)
class _View:
    file: Path
    """Its tokens, as HWC."""
    scored: NDArray[np.bool_]
    """By cell of the output."""
    label_sets: list[Marks]


@dataclass(frozen=True)
class TokenCrops:
    views: list[_View]
    card: DetectionCard
    sigma_px: float | None
    in_an_epoch: int
    side: int
    """In tokens. Whole tiles teach more than crops of them, so this is the size of one."""

    def __len__(self) -> int:
        return self.in_an_epoch

    def draw(self, index: int, random: np.random.Generator) -> Example:
        choices = self._occupied if random.random() < _OCCUPIED_SHARE else self.views
        view, side = choices[random.integers(len(choices))], self.side
        marks = view.label_sets[random.integers(len(view.label_sets))]
        stored = np.load(view.file, mmap_mode="r")
        row, col = (int(random.integers(1 + max(0, n - side))) for n in stored.shape[:2])

        stride = self.card.output_stride
        cells = TOKEN_PX // stride
        targets = paint_targets(
            marks - np.array([col, row, 0, 0], np.float32) * TOKEN_PX,
            side * cells,
            classes=len(self.card.classes),
            stride=stride,
            sigma_px=self.sigma_px,
        )
        scored = _square(view.scored, row * cells, col * cells, side * cells)
        return _square(stored, row, col, side), targets, scored[None]

    @cached_property
    def _occupied(self) -> list[_View]:
        return [view for view in self.views if any(map(len, view.label_sets))]


def _square(values: NDArray[np.generic], row: int, col: int, side: int) -> NDArray[np.generic]:
    square = np.zeros((side, side, *values.shape[2:]), values.dtype)
    part = values[row : row + side, col : col + side]
    square[: part.shape[0], : part.shape[1]] = part
    return square


def view_tiles(
    chips: PreparedChips,
    label_sets: list[list[Marks]],
    card: DetectionCard,
    augmentation: Augmentation,
) -> list[_View]:
    @cache
    def encoder() -> nn.Module:
        # A fold's own network is given its weights only later.
        built: nn.Module = backbone_named(card.encoder).build(
            bands=len(card.imagery.bands), strides=[TOKEN_PX], pretrained=True
        )
        return built.to(device()).eval()

    tokens = sum(map(math.prod, chips.shapes)) / TOKEN_PX**2
    poses = poses_for(augmentation)[: max(1, round(_ENOUGH_TOKENS / tokens))]
    # Building the encoder draws random numbers, and only where the cache has no answer.
    with torch.random.fork_rng([]):
        return [
            view
            for tile in track(range(len(chips)), "Describing tiles", total=len(chips))
            for view in _views_of(chips, tile, label_sets[tile], poses, card, encoder)
        ]


def _views_of(
    chips: PreparedChips,
    tile: int,
    label_sets: list[Marks],
    poses: list[Pose],
    card: DetectionCard,
    encoder: Callable[[], nn.Module],
) -> list[_View]:
    # As a scan pads it.
    height, width = (math.ceil(side / TOKEN_PX) * TOKEN_PX for side in chips.shapes[tile])
    values, valid, scored = map(torch.from_numpy, padded(chips, tile, Window(0, 0, width, height)))
    pixels = standardise(values[None], valid[None], card.scaling)
    middle = slice(card.output_stride // 2, None, card.output_stride)

    def view(pose: Pose) -> _View:
        counted = pose.of_planes(scored[None, None].float())[0, 0, middle, middle] > 0.5
        marks = [pose.of_marks(marks, (height, width)) for marks in label_sets]
        return _View(kept_tokens(pixels, pose, card, encoder), counted.numpy(), marks)

    return list(map(view, poses))


def kept_tokens(
    pixels: Tensor, pose: Pose, card: DetectionCard, encoder: Callable[[], nn.Module]
) -> Path:
    """The file with the tokens of one tile, from its standardised NCHW pixels."""

    def write(folder: Path) -> None:
        with autocast():
            tokens = encoder()(pose.of_planes(pixels).to(device()))[-1]
        np.save(folder / "tokens.npy", tokens[0].permute(1, 2, 0).half().contiguous().cpu())

    content = sha256(pixels.numpy().tobytes()).hexdigest(), pixels.shape
    name = digest_of(content, repr(pose), card.encoder, FIT_VERSION)
    return cached("tokens", name, write) / "tokens.npy"
