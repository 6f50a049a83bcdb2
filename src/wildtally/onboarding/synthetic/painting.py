"""Textures, brushes and scatter that both synthetic surveys are painted with."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft, special

Field = NDArray[np.floating[Any]]
Points = NDArray[np.float64]


def noise(
    rng: np.random.Generator, size_px: int, feature_px: float, *, falloff: float = 2
) -> Field:
    """A square of texture with mean 0 and deviation 1. A larger `falloff` is smoother."""
    frequency = np.hypot(fft.fftfreq(size_px)[:, None], fft.rfftfreq(size_px)).astype(np.float32)
    amplitude = (1 + (frequency * feature_px) ** 2) ** (-falloff / 2)
    amplitude[0, 0] = 0
    white = rng.standard_normal((size_px, size_px), dtype=np.float32)
    texture: Field = fft.irfft2(fft.rfft2(white) * amplitude, s=white.shape)
    texture /= texture.std()
    return texture


def grid(shape: tuple[int, ...]) -> tuple[Field, Field]:
    """The x and y of each pixel's centre."""
    y, x = (np.arange(side, dtype=np.float32) + 0.5 for side in shape[:2])
    x, y = np.meshgrid(x, y)
    return x, y


def step(values: Field, softness: float) -> Field:
    """Rises smoothly from 0 to 1 as `values` pass zero."""
    cover: Field = special.expit(values / softness)
    return cover


def paint(canvas: Field, colour: ArrayLike, cover: Field) -> None:
    """Lay a colour, or an image, over an HWC canvas in place; `cover` is its opacity."""
    canvas += (np.asarray(colour, dtype=np.float32) - canvas) * cover[..., None]


def patch(canvas: Field, centre: Points, reach_px: float) -> tuple[Field, Field, Field]:
    """A view of the canvas around a point, and its pixels' x and y offsets from that point."""
    left, top = np.maximum(centre - reach_px, 0).astype(int)
    right, bottom = np.ceil(centre + reach_px).astype(int)
    view = canvas[top:bottom, left:right]
    x, y = grid(view.shape)
    return view, x + float(left - centre[0]), y + float(top - centre[1])


def rotate(x: Field, y: Field, heading: float) -> tuple[Field, Field]:
    """Offsets along and across a heading in radians."""
    cos, sin = float(np.cos(heading)), float(np.sin(heading))
    return x * cos + y * sin, y * cos - x * sin


def scatter(rng: np.random.Generator, density: Field, n: int) -> Points:
    """Draw points as x, y, in proportion to a density."""
    weights = density.ravel().astype(np.float64)
    rows, cols = np.divmod(rng.choice(weights.size, n, p=weights / weights.sum()), density.shape[1])
    points: Points = np.column_stack([cols, rows]) + rng.random((n, 2))
    return points


def space_out(candidates: Iterable[Points], n: int, *, gap_px: float) -> Points:
    """The first `n` candidates that keep their distance, or as many as do.

    >>> space_out(np.array([[0, 0], [1, 0], [5, 0], [9, 0]]), 2, gap_px=2).tolist()
    [[0.0, 0.0], [5.0, 0.0]]
    """
    kept = np.empty((0, 2))
    for point in candidates:
        if len(kept) == n:
            break
        if (np.linalg.norm(kept - point, axis=1) >= gap_px).all():
            kept = np.vstack([kept, point])
    return kept
