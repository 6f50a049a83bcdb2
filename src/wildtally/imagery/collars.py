"""The black or white border around a scene's ground, where no nodata tag says that it is one."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image, Pixels
from wildtally.imagery.morphology import Mask, dilated, eroded
from wildtally.imagery.photo import Photo

Reader = Callable[[Window], Pixels]

# A collar fills squares this wide, or as much of one as the frame holds. No white animal does.
_WIDE_PX = 48
# Compression ruffles a collar this far from the ground, by this share of the step between them.
_FRINGE_PX, _FRINGE_SHARE = 24, 0.15
_SPECK_PX = 4
_CONTEXT_PX = _WIDE_PX + _FRINGE_PX + _SPECK_PX
# Far from the ground, compression still moves an 8-bit value by this much.
_ROUNDING = 2
# Glare on sand or surf falls off faster than shadow does.
_LEAST_STEP, _STEP_FROM_WHITE = 0.04, 0.2

_PATCH_PX, _RUN_PX, _PATCHES_ACROSS = 32, 16, 9
_SMALL_PX = 1024**2


@dataclass(frozen=True)
class Collar:
    fill: float
    fringe: float
    """How far from `fill` a value beside the ground may be."""

    def covers(self, pixels: Pixels) -> Mask:
        distance = _distance(pixels.values, self.fill)
        filled = (distance <= _rounding(pixels.values)) & pixels.valid_mask
        if not filled.any() or filled.all():
            return filled
        open_ = np.pad(filled | ~pixels.valid_mask, _WIDE_PX, constant_values=True)
        collar = dilated(eroded(open_, _WIDE_PX), _WIDE_PX) & filled
        near = filled | (distance <= self.fringe) & pixels.valid_mask
        for _ in range(_FRINGE_PX):
            collar = dilated(np.pad(collar, 1), 2) & near
        return eroded(dilated(np.pad(collar, _SPECK_PX), _SPECK_PX), _SPECK_PX)


class WithoutCollar(Image):
    """`source`, with any collar as nodata. It closes its source.

    Whether there is one is decided once, from fixed places, so no pixel depends on its window.
    """

    def __init__(self, source: Image) -> None:
        self.facts, self._source = source.facts, source
        self._collars: Sequence[Collar] | None = None
        self._lock = threading.Lock()

    def _read_inside(self, window: Window) -> Pixels:
        extent = self.facts.extent
        with self._lock:
            if self._collars is None and (window == extent or _is_small(extent)):
                whole = self._source.read(extent)
                self._collars = find_collars(lambda part: whole.part(part, extent), extent)
                return self._cleared(whole).part(window, extent)
            if self._collars is None:
                self._collars = find_collars(self._source.read, extent)
        if not self._collars:
            return self._source.read(window)
        seen = window.grown(_CONTEXT_PX).intersection(extent)
        return self._cleared(self._source.read(seen)).part(window, seen)

    def _cleared(self, pixels: Pixels) -> Pixels:
        for collar in self._collars or ():
            pixels = Pixels.masked(pixels.values, pixels.valid_mask & ~collar.covers(pixels))
        return pixels

    def resized(self, width: int, height: int, *, sharp: bool = False) -> Image:
        # A JPEG is decoded far quicker at the size that is wanted.
        if isinstance(self._source, Photo) and width < self.facts.width:
            return WithoutCollar(self._source.resized(width, height, sharp=sharp))
        return super().resized(width, height, sharp=sharp)

    def close(self) -> None:
        self._source.close()


def find_collars(read: Reader, extent: Window) -> list[Collar]:
    """A collar shows at the frame's edge. Only if something does are other places read."""
    runs = _edge_runs(read, extent)
    low, high = runs.min(axis=1), runs.max(axis=1)
    flat = low[high - low <= _rounding(runs)]
    if runs.dtype == np.uint8:
        fills = {fill for fill in (0, 255) if (_distance(flat[:, None], fill) <= _ROUNDING).any()}
    else:
        fills = {flat.min().item(), flat.max().item()} if flat.size else set()
    if not fills:
        return []
    patches = [read(window) for window in _patches(extent, _PATCHES_ACROSS)]
    values = np.array([patch.values for patch in patches])
    valid = np.array([patch.valid_mask for patch in patches])

    def collar_of(fill: float) -> Collar | None:
        """A scene that was warped twice has two, and neither is ground to the other."""
        others = [_distance(values, other) > _rounding(values) for other in fills - {fill}]
        return _as_collar(fill, values, reduce(np.logical_and, others, valid))

    return list(filter(None, map(collar_of, sorted(fills))))


def _as_collar(fill: float, values: NDArray[Any], valid: Mask) -> Collar | None:
    """Judged by patches from all over the scene."""
    distance = _distance(values, fill)
    ground = valid & (distance > _rounding(values))
    if not ground.any():
        is_limit = fill <= 0 or (values.dtype.kind != "f" and fill == np.iinfo(values.dtype).max)
        return Collar(fill, 0) if is_limit and not distance[valid].any() else None
    if 0 < fill < values[ground].max() - _rounding(values):
        return None
    shares = ground.mean(axis=(1, 2))
    # Animals on a plain background are specks all over it. Ground is a body, if only a sliver.
    if shares.max() < 0.5 and shares.reshape(_PATCHES_ACROSS, -1)[1:-1, 1:-1].any():
        return None
    filled = valid & ~ground
    is_mixed = (shares > 0.1) & (filled.mean(axis=(1, 2)) > 0.1)
    if is_mixed.any() and (fill > 0 or values.dtype == np.uint8):
        steps = distance[is_mixed] / (fill or 255)
        if _fades(steps, filled[is_mixed], ground[is_mixed], is_white=fill > 0):
            return None
    return Collar(fill, _FRINGE_SHARE * float(np.median(distance[ground])))


def _fades(steps: NDArray[Any], filled: Mask, ground: Mask, *, is_white: bool) -> bool:
    """Snow and shadow fade into the sensor's limit. A collar ends in a step: at its very edge or,
    where compression has blurred that, just beyond. `steps` are shares of the sensor's range.
    """
    touches = np.array([dilated(np.pad(patch, 1), 2) for patch in filled]) & ground
    at_edge = np.median(steps[touches]) if touches.any() else 1
    beyond = np.median(steps[ground])
    return bool(at_edge < _LEAST_STEP and beyond < (_STEP_FROM_WHITE if is_white else _LEAST_STEP))


def _edge_runs(read: Reader, extent: Window) -> NDArray[Any]:
    """The values of runs of valid pixels along the frame, a run to a row.

    Of a large scene, only the corners and the middles of the sides are read.
    """
    width, height = extent.width, extent.height
    sides = [
        *(Window(0, row, width, 1) for row in (0, height - 1)),
        *(Window(col, 0, 1, height) for col in (0, width - 1)),
    ]
    if not _is_small(extent):
        sides = [part for side in sides for part in dict.fromkeys(_patches(side, 3))]
    lines = [read(side) for side in sides]
    bands = lines[0].values.shape[-1]
    values = np.concatenate([line.values.reshape(-1, bands) for line in lines])
    valid = np.concatenate([line.valid_mask.ravel() for line in lines])
    whole = len(valid) - len(valid) % _RUN_PX
    runs = values[:whole].reshape(-1, _RUN_PX * bands)
    return np.asarray(runs[valid[:whole].reshape(-1, _RUN_PX).all(axis=1)])


def _patches(extent: Window, across: int) -> list[Window]:
    """Squares in a grid from corner to corner, row by row."""
    width, height = min(extent.width, _PATCH_PX), min(extent.height, _PATCH_PX)
    return [
        Window(int(col), int(row), width, height)
        for row in np.linspace(0, extent.height - height, across)
        for col in np.linspace(0, extent.width - width, across)
    ]


def _distance(values: NDArray[Any], fill: float) -> NDArray[np.float32]:
    """Of the band that is furthest from `fill`."""
    bands = list(np.moveaxis(values, -1, 0))
    low, high = (reduce(pick, bands).astype(np.float32) for pick in (np.minimum, np.maximum))
    return np.asarray(np.maximum(high - np.float32(fill), np.float32(fill) - low))


def _rounding(values: NDArray[Any]) -> int:
    return _ROUNDING if values.dtype == np.uint8 else 0


def _is_small(extent: Window) -> bool:
    return extent.width * extent.height <= _SMALL_PX
