"""A heat map over its picture. It needs no Matplotlib, which is slow to import."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageEnhance

LEAST_PEAK = 0.05
"""An animal is spread over a few cells, so this keeps the noise of an empty image from glowing."""

_LEVELS = np.linspace(0, 1, 256)
_STOPS = [ImageColor.getrgb(it) for it in ("#6a176e", "#b03060", "#e55c30", "#fca50a", "#f1ef75")]
_COLOURS = np.column_stack(
    [np.interp(_LEVELS, np.linspace(0, 1, len(_STOPS)), band) for band in np.transpose(_STOPS)]
).astype(np.uint8)
_OPACITY = (255 * 0.8 * np.minimum(2.2 * _LEVELS, 1)).astype(np.uint8)


def positive_part(heat: NDArray[np.floating]) -> NDArray[np.float32]:
    """What adds to the count. Cells that were not surveyed (NaN) add nothing."""
    return np.where(np.isfinite(heat) & (heat > 0), heat, 0).astype(np.float32)


def heat_map_overlay(
    rgb: NDArray[np.uint8], heat: NDArray[np.floating], *, least_peak: float = 0.0
) -> NDArray[np.uint8]:
    """The image in grey, turning purple and then yellow where `heat` is high.

    `heat` covers the whole image, on a grid of any size. Its highest value is full yellow, unless
    that is under `least_peak`: this keeps the faint noise of an empty image from glowing.
    """
    positive = positive_part(heat)
    peak = max(float(positive.max()), least_peak) or 1.0
    photo = Image.fromarray(rgb)
    levels = Image.fromarray(np.rint(positive / peak * 255).astype(np.uint8))
    levels = levels.resize(photo.size, Image.Resampling.BILINEAR)
    opacity = levels.point(_OPACITY.tolist())
    levels.putpalette(_COLOURS.tobytes())
    ground = ImageEnhance.Brightness(photo.convert("L")).enhance(0.8).convert("RGB")
    return np.asarray(Image.composite(levels.convert("RGB"), ground, opacity))
