"""Any imagery as a picture that people can look at."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.bands import PAN, RGB
from wildtally.imagery.image import Image, Pixels

# Animals are often the few brightest pixels, so little is clipped at the top.
_STRETCH_PERCENTILES = (1, 99.9)


def to_rgb(pixels: Pixels, bands: Sequence[str]) -> NDArray[np.uint8]:
    """8-bit values as they are and deeper ones stretched, sharpened by any pan band."""
    shown = pixels.values[..., _shown_bands(bands)].astype(np.float32)
    valid = pixels.valid_mask
    if not valid.any():
        return np.zeros(shown.shape, np.uint8)
    if PAN in bands:
        detail = pixels.values[..., bands.index(PAN)] - shown.mean(axis=2)
        shown += (detail - detail[valid].mean())[..., None]
    if pixels.values.dtype != np.uint8:
        low, high = np.percentile(shown[valid], _STRETCH_PERCENTILES)
        shown = (shown - low) * (255 / (high - low or 1))
    shown[~valid] = 0
    return shown.clip(0, 255).round().astype(np.uint8)


def _shown_bands(bands: Sequence[str]) -> list[int]:
    if set(RGB) <= set(bands):
        return [bands.index(name) for name in RGB]
    return [0, 1, 2] if len(bands) >= 3 else [0, 0, 0]


def thumbnail(image: Image, longest_px: int) -> NDArray[np.uint8]:
    facts = image.facts
    view = image.resized(*facts.scaled_size(min(1, longest_px / max(facts.width, facts.height))))
    return to_rgb(view.read(view.facts.extent), facts.bands)
