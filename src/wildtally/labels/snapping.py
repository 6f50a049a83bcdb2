"""Moves clicks to the centre of what they are on, by matching a template learnt from the clicks."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image

Floats = NDArray[np.float64]

_MAX_EXAMPLES = 300
_MIN_CORRELATION = 0.6
# Of the typical animal's contrast: correlation alone would accept a faint ripple in the ground.
_MIN_CONTRAST = 0.35
# How much more the mean patch must show than the mean of as many unrelated patches would.
_MIN_COHERENCE = 3.0


@dataclass(frozen=True)
class _Template:
    band_weights: Floats
    shape: Floats
    """Square, with mean 0 and norm 1."""


def snap(image: Image, xy: Floats, *, radius_px: float) -> Floats:
    """Each click on the nearest clear match within `radius_px`, or else where it was.

    Nothing moves unless the clicks have a look in common, which takes about ten of them.
    """
    if not len(xy):
        return xy.copy()
    half = math.ceil(radius_px) + 2
    examples = xy[np.linspace(0, len(xy) - 1, min(len(xy), _MAX_EXAMPLES)).astype(int)]
    template = _learn(np.stack([_patch(image, point, half) for point in examples]))
    if template is None:
        return xy.copy()

    moved, contrast = xy.copy(), np.full(len(xy), np.nan)
    for index in np.argsort(xy[:, 1]):  # From the top down, as a striped file is stored.
        patch = _patch(image, xy[index], 2 * half) @ template.band_weights
        if found := _nearest_match(patch, template.shape, xy[index] % 1 - 0.5, radius_px):
            shift, contrast[index] = found
            moved[index] += shift
    if np.isnan(contrast).all():
        return moved
    inside = ((moved >= 0) & (moved < (image.facts.width, image.facts.height))).all(axis=1)
    clear = inside & (contrast >= _MIN_CONTRAST * np.nanmedian(contrast))
    return np.where(clear[:, None], moved, xy)


def _patch(image: Image, point: Floats, half: int) -> Floats:
    """The pixels around a point less their mean, and 0 where there is no data."""
    col, row = (math.floor(value) - half for value in point)
    pixels = image.read(Window(col, row, 2 * half + 1, 2 * half + 1))
    valid, patch = pixels.valid_mask, np.zeros(pixels.values.shape)
    if valid.any():
        patch[valid] = pixels.values[valid] - pixels.values[valid].mean(axis=0)
    return patch


def _learn(patches: Floats) -> _Template | None:
    """The mean patch, in the mix of bands that shows it best and made round.

    A round template suits an animal that faces any way, and its centre is the animal's even if
    every click is off to the same side.
    """
    spread = patches.std(axis=(0, 1, 2))
    spread[spread == 0] = 1
    mean = patches.mean(axis=0) / spread
    band_weights = np.linalg.svd(mean.reshape(-1, len(spread)), full_matrices=False)[2][0] / spread
    grey = patches @ band_weights
    typical = grey.mean(axis=0)
    if len(grey) * np.mean(typical**2) <= _MIN_COHERENCE * np.mean(grey**2):
        return None

    grid = np.indices(typical.shape)
    centre = np.array(ndimage.center_of_mass((typical - np.median(typical)) ** 4))
    ring = np.rint(np.hypot(*(grid - centre[:, None, None]))).astype(int)
    rings = np.unique(ring)
    profile = ndimage.mean(typical, ring, rings)
    shape = np.interp(np.hypot(*(grid - len(typical) // 2)), rings, profile)
    shape -= shape.mean()
    return _Template(band_weights, shape / np.linalg.norm(shape))


def _nearest_match(
    patch: Floats, shape: Floats, click: Floats, radius_px: float
) -> tuple[Floats, float] | None:
    """The shift from `click`, given from the patch's centre, to a match, and its contrast."""
    half = len(shape) // 2
    response = signal.correlate(patch, shape, mode="valid")
    mean, mean_square = (
        ndimage.uniform_filter(values, len(shape))[half:-half, half:-half]
        for values in (patch, patch**2)
    )
    norm = np.sqrt(np.maximum(mean_square - mean**2, 0) * shape.size)
    is_peak = response == ndimage.maximum_filter(response, 3)
    is_peak &= response > _MIN_CORRELATION * norm

    matches = []
    for row, col in np.argwhere(is_peak[1:-1, 1:-1]) + 1:
        across, down = response[row, col - 1 : col + 2], response[row - 1 : row + 2, col]
        shift = np.array([col + _vertex(across), row + _vertex(down)]) - half - click
        if np.hypot(*shift) <= radius_px:
            matches.append((shift, float(response[row, col])))
    return min(matches, key=lambda found: np.hypot(*found[0]), default=None)


def _vertex(values: Floats) -> float:
    """Where the parabola through three values peaks, from the middle one."""
    before, peak, after = values
    bend = before - 2 * peak + after
    return float((before - after) / (2 * bend)) if bend < 0 else 0.0
