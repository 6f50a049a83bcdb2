"""A detector's examples: crops of tiles, with a target painted on each point."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from wildtally.datasets.chips import PreparedChips
from wildtally.imagery.geo import Window
from wildtally.models.augment import rescaled, scale_factor
from wildtally.models.density import paint_density
from wildtally.tasks.training import Example

if TYPE_CHECKING:
    from wildtally.models.bundle import DetectionCard
    from wildtally.tasks.detection.tiles import Marks

_SQUARE_REACH_PX = 1
# On sparse ground, crops are steered until about this share of them holds an animal.
_OCCUPIED_SHARE = 0.5


def paint_targets(
    marks: Marks, cells: int, *, classes: int, stride: int, sigma_px: float | None
) -> NDArray[np.float32]:
    """A KHW map with a Gaussian on each mark, or without `sigma_px` the paper's 3×3 square.

    Where two marks overlap, the higher takes the cell. A mark with no class is shared among all.
    """
    targets, highest = np.zeros((classes, cells, cells), np.float32), np.zeros((cells, cells))
    reach = math.ceil((3 * sigma_px if sigma_px else _SQUARE_REACH_PX) / stride)
    near = ((marks[:, :2] > -reach * stride) & (marks[:, :2] < (cells + reach) * stride)).all(1)
    for x, y, kind, share in marks[near].tolist():
        spans, profiles = [], []
        for centre in (y, x):
            cell = math.floor(centre / stride)
            span = slice(max(0, cell - reach), min(cells, cell + reach + 1))
            offsets = (np.arange(span.start, span.stop) + 0.5) * stride - centre
            spans.append(span)
            profiles.append(np.exp(-0.5 * (offsets / (sigma_px or math.inf)) ** 2))
        rows, cols = spans
        patch = share * np.outer(*profiles)
        wins = patch > highest[rows, cols]
        split = np.eye(classes)[int(kind)] if kind >= 0 else np.full(classes, 1 / classes)
        np.copyto(targets[:, rows, cols], split[:, None, None] * patch, where=wins)
        np.copyto(highest[rows, cols], patch, where=wins)
    return targets


def padded(chips: PreparedChips, index: int, window: Window) -> Example:
    """Stored values, and where they are valid and scored: nowhere outside the tile."""
    height, width = chips.shapes[index]
    tile = Window(0, 0, width, height)
    inside = window.intersection(tile)
    chip = chips.read(index, *inside.within(tile))
    shape, stored = (window.height, window.width), chip.pixels.values
    values = np.zeros((*shape, stored.shape[2]), stored.dtype)
    valid, scored = np.zeros((2, *shape), bool)
    values[inside.within(window)] = stored
    valid[inside.within(window)] = chip.pixels.valid_mask
    scored[inside.within(window)] = chip.scored
    return values, valid, scored


def _resized(crop: Example, side_px: int) -> Example:
    values, *masks = crop
    if len(values) == side_px:
        return crop
    planes = torch.from_numpy(values.astype(np.float32)).permute(2, 0, 1)[None]
    resized = rescaled(planes, (side_px, side_px))[0].permute(1, 2, 0).numpy()
    if values.dtype.kind != "f":
        resized = resized.round().clip(np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
    nearest = ((np.arange(side_px) + 0.5) * len(values) / side_px).astype(int)
    return resized.astype(values.dtype, order="C"), *(mask[nearest][:, nearest] for mask in masks)


def _by_cell(crop: Example, card: DetectionCard) -> Example:
    values, valid, scored = crop
    middle = card.output_stride // 2
    return values, valid, scored[middle :: card.output_stride, middle :: card.output_stride]


@dataclass(frozen=True)
class Crops:
    chips: PreparedChips
    label_sets: list[list[Marks]]
    card: DetectionCard
    crop_px: int
    border_px: int
    sigma_px: float | None
    in_an_epoch: int | None
    """Without it, an epoch is the paper's: one crop of each tile, wherever it falls."""
    scale_change: float = 0
    density_sigma_px: float | None = None
    """With it, a density follows the classes' targets."""

    def __len__(self) -> int:
        return self.in_an_epoch or len(self.chips)

    def draw(self, index: int, random: np.random.Generator) -> Example:
        tile, steered = index, False
        if self.in_an_epoch:
            steered = random.random() < self._steered_share
            ends = self._animal_ends if steered else self._area_ends
            tile = int(np.searchsorted(ends, random.random() * ends[-1], side="right"))
        choices = self.label_sets[tile]
        marks = choices[random.integers(len(choices))]

        factor = scale_factor(self.scale_change, random.random()) if self.scale_change else 1
        side_px, border_px = round(self.crop_px / factor), round(self.border_px / factor)
        size = np.array(self.chips.shapes[tile][::-1])
        # Drawing past the edges and clipping shows a tile's rim as often as its middle.
        corner = random.uniform(-side_px / 4, np.maximum(size - side_px * 3 / 4, 0))
        if steered and len(marks):
            inner = random.uniform(border_px, side_px - border_px, 2)
            corner = marks[random.integers(len(marks)), :2] - inner
        last = np.maximum(size - side_px, 0) + border_px
        col, row = np.clip(corner, -border_px, last).astype(int).tolist()

        card = self.card
        crop = padded(self.chips, tile, Window(col, row, side_px, side_px))
        *pixels, scored = _by_cell(_resized(crop, self.crop_px), card)
        zoom = np.array([*[self.crop_px / side_px] * 2, 1, 1], np.float32)
        marks = (marks - np.array([col, row, 0, 0], np.float32)) * zoom
        targets = paint_targets(
            marks,
            len(scored),
            classes=len(card.classes),
            stride=card.output_stride,
            sigma_px=self.sigma_px,
        )
        if sigma_px := self.density_sigma_px:
            density = paint_density(marks, scored, stride=card.output_stride, sigma_px=sigma_px)
            targets = np.concatenate([targets, density[None]])
        return *pixels, targets, scored[None]

    @cached_property
    def _area_ends(self) -> NDArray[np.int64]:
        return np.cumsum([height * width for height, width in self.chips.shapes])

    @cached_property
    def _animal_ends(self) -> NDArray[np.int64]:
        return np.cumsum([max(map(len, choices)) for choices in self.label_sets])

    @cached_property
    def _steered_share(self) -> float:
        occupied = sum(
            len(np.unique(np.concatenate(choices)[:, :2] // self.crop_px, axis=0))
            for choices in self.label_sets
        )
        return max(0.0, _OCCUPIED_SHARE - float(occupied * self.crop_px**2 / self._area_ends[-1]))


@dataclass(frozen=True)
class WholeTiles:
    chips: PreparedChips
    marks: list[Marks]
    card: DetectionCard

    def __len__(self) -> int:
        return len(self.chips)

    def draw(self, index: int, random: np.random.Generator) -> Example:
        step = self.card.alignment_px
        height, width = (math.ceil(side / step) * step for side in self.chips.shapes[index])
        *pixels, scored = _by_cell(
            padded(self.chips, index, Window(0, 0, width, height)), self.card
        )
        return *pixels, scored, self.marks[index][:, :2]
