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
_GROUPS = 64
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
    down, across = (max(size // _SAMPLES, 1) for size in (facts.height, facts.width))
    rows = np.arange(window.row, min(window.bottom, facts.height))[-window.row % down :: down]
    cols = np.arange(window.col, min(window.right, facts.width))[-window.col % across :: across]
    sampled = values[-window.row % down :: down, -window.col % across :: across]
    sampled = sampled[: len(rows), : len(cols)]
    # Neighbouring rows weigh nearly the same, and adding them first is far quicker.
    group = max(facts.height // (down * _GROUPS), 1)
    sums = sampled[::group].astype(np.float32)
    for offset in range(1, group):
        more = sampled[offset::group]
        sums[: len(more)] += more
    middles = (rows[::group] + np.minimum(rows[::group] + (group - 1) * down, rows[-1:])) / 2
    # Not `@`, whose threads would compete with the network's.
    lines = np.einsum("iy,yxb->ixb", _weights(middles, down, facts.height), sums)
    bright = np.einsum("ixb,b->ix", lines, brightness_weights(facts.bands))
    part: Sketch = np.einsum("ix,jx->ij", bright, _weights(cols, across, facts.width))
    return part


def _weights(positions: NDArray[Any], step: int, size: int) -> NDArray[np.float32]:
    """Triangles, which change smoothly with a shift of part of a pixel, as boxes would not."""
    cells = (positions + 0.5) * (per_px := (SIDE - 1) / size)
    weights = (1 - abs(cells - np.arange(SIDE)[:, None])).clip(0) * (step * per_px)
    weights[[0, -1]] *= 2
    return np.array(weights, np.float32)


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
