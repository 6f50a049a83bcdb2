"""A picture in 256 numbers, by which its likes are found among many without reading it again."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.bands import RGB
from wildtally.imagery.geo import Window
from wildtally.imagery.image import ImageFacts

Sketch = NDArray[np.float32]
"""Brightness on a coarse grid, whatever the picture's size. Those of its parts add up to it."""

SIDE = 16
BLANK: Sketch = np.zeros((SIDE, SIDE), np.float32)
_LUMA = dict(zip(RGB, (0.299, 0.587, 0.114), strict=True))
# More pixels along a side than this would cost time and change little.
_SAMPLES = 512
_GROUPS = 96
# Heavy compression and a crude reduction move a sketch by less than this, in levels of 255 and
# as a share of its contrast.
_LEVELS, _SHARE = 2.0, 0.25
_TABLES, _BITS, _REACH, _NEAREST = 12, 24, 4, 2


def brightness_weights(bands: Sequence[str]) -> NDArray[np.float32]:
    """As JPEG weighs colours, so that a grey copy is as bright as its original."""
    if set(RGB) <= set(bands):
        return np.array([_LUMA.get(band, 0) for band in bands], np.float32)
    shown = np.arange(len(bands)) < len(RGB)
    return np.array(shown / shown.sum(), np.float32)


def sketch_part(values: NDArray[Any], window: Window, facts: ImageFacts) -> Sketch:
    """What `values`, which begin where `window` does, add to its sketch."""
    values = values[: facts.height - window.row, : facts.width - window.col]
    rows, down = _group(values, window.row, facts.height)
    cells, across = _group(rows.transpose(1, 0, 2), window.col, facts.width)
    # Not `@`, whose threads would compete with the network's.
    bright = np.einsum("xyb,b->xy", cells, brightness_weights(facts.bands))
    part: Sketch = np.einsum("iy,jy->ij", down, np.einsum("jx,xy->jy", across, bright))
    return part


def _group(
    values: NDArray[Any], start: int, size: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Sums of neighbouring rows, and the weight of each sum in each row of the sketch."""
    step = max(size // _SAMPLES, 1)
    sampled = np.arange(-start % step, len(values), step)
    firsts = np.arange(0, len(sampled), max(size // (step * _GROUPS), 1))
    sums = np.zeros((len(firsts), *values.shape[1:]), np.float32)
    lengths = np.diff(firsts, append=len(sampled))
    for offset in range(lengths.max(initial=0)):
        rows = sampled[offset :: lengths[0]]
        sums[: len(rows)] += values[rows[0] :: step * lengths[0]]
    centres = (start + sampled[firsts] + (lengths - 1) * step / 2 + 0.5) / size * (SIDE - 1)
    # Triangles change smoothly with a shift of part of a pixel, as boxes would not.
    weights = (1 - abs(centres - np.arange(SIDE)[:, None])).clip(0) * (step * (SIDE - 1) / size)
    weights[[0, -1]] *= 2
    return sums, weights.astype(np.float32)


def likely_pairs(
    sketches: Sequence[Sketch], names: Sequence[str]
) -> Iterator[tuple[int, list[int]]]:
    """For each sketch, the few earlier ones that are nearest to it, and near enough for a copy.

    Comparing all pairs would take too long, so the sketches are sorted in several ways that put
    likes together, and only neighbours are compared. Names tell apart the frames of a fixed camera.
    """
    flat = np.reshape(sketches, (len(sketches), SIDE**2))
    allowed = _LEVELS + _SHARE * flat.std(axis=1)
    found: dict[int, dict[int, float]] = {}
    orders = [np.argsort(np.array(names, object), kind="stable"), *_hashed_orders(flat)]
    for order in orders:
        ordered = flat[order]
        for gap in range(1, _REACH + 1):
            apart = np.sqrt(np.square(ordered[gap:] - ordered[:-gap]).mean(axis=1))
            for place in np.flatnonzero(apart <= allowed[order[gap:]]).tolist():
                earlier, later = sorted(order[[place, place + gap]].tolist())
                found.setdefault(later, {})[earlier] = apart[place]
    for later, near in sorted(found.items()):
        nearest = sorted(near, key=lambda earlier: (near[earlier], earlier))
        namesakes = [earlier for earlier in nearest if names[later].startswith(names[earlier])]
        yield later, list(dict.fromkeys([*namesakes[:_NEAREST], *nearest[:_NEAREST]]))


def _hashed_orders(flat: Sketch) -> Iterator[NDArray[np.intp]]:
    """By the side of some random planes that each lies on (Charikar's hash), then by a distance."""
    centred = flat - flat.mean(axis=1, keepdims=True)
    for planes in np.random.default_rng(0).normal(size=(_TABLES, SIDE**2, _BITS)):
        sides = centred @ planes.astype(np.float32)
        yield np.lexsort([sides[:, 0], *np.packbits(sides > 0, axis=1).T[::-1]])
