"""Any imagery as a picture that people can look at."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.bands import PAN, RGB
from wildtally.imagery.image import Image, Pixels

# Animals are often the few brightest pixels, so little is clipped at the top.
_STRETCH_PERCENTILES = (1, 99.9)


@dataclass(frozen=True)
class Stretch:
    """From values to colours. With one for all of a scene, its parts look alike."""

    bands: Sequence[str]
    pan_offset: float = 0
    low: float = 0
    high: float = 255

    @classmethod
    def measure(cls, pixels: Pixels, bands: Sequence[str]) -> Self:
        """8-bit values stay as they are."""
        is_deep = pixels.values.dtype != np.uint8
        if not (is_deep or PAN in bands) or not (valid := pixels.valid_mask).any():
            return cls(bands)
        values, stretch = pixels.values[valid], cls(bands)
        if PAN in bands:
            stretch = cls(bands, float(_detail(values, bands).mean()))
        if not is_deep:
            return stretch
        low, high = np.percentile(stretch._sharpened(values), _STRETCH_PERCENTILES).tolist()
        return replace(stretch, low=low, high=high)

    def apply(self, pixels: Pixels) -> NDArray[np.uint8]:
        """Nodata is black."""
        if pixels.values.dtype == np.uint8 and PAN not in self.bands:
            rgb: NDArray[np.uint8] = pixels.values.take(_shown_bands(self.bands), axis=-1)
        else:
            shown = self._sharpened(pixels.values) - self.low
            rgb = (shown * (255 / (self.high - self.low or 1))).clip(0, 255).round().astype("uint8")
        if pixels.valid is not None:
            rgb[~pixels.valid] = 0
        return rgb

    def _sharpened(self, values: NDArray[Any]) -> NDArray[np.float32]:
        shown = values[..., _shown_bands(self.bands)].astype(np.float32)
        if PAN in self.bands:
            shown += (_detail(values, self.bands) - self.pan_offset)[..., None]
        return shown


def _detail(values: NDArray[Any], bands: Sequence[str]) -> NDArray[Any]:
    colours = values[..., _shown_bands(bands)].mean(axis=-1, dtype=np.float32)
    return np.asarray(values[..., bands.index(PAN)] - colours)


def to_rgb(pixels: Pixels, bands: Sequence[str]) -> NDArray[np.uint8]:
    """8-bit values as they are and deeper ones stretched, sharpened by any pan band."""
    return Stretch.measure(pixels, bands).apply(pixels)


def _shown_bands(bands: Sequence[str]) -> list[int]:
    if set(RGB) <= set(bands):
        return [bands.index(name) for name in RGB]
    return [0, 1, 2] if len(bands) >= 3 else [0, 0, 0]


def thumbnail(image: Image, longest_px: int) -> NDArray[np.uint8]:
    facts = image.facts
    view = image.resized(*facts.scaled_size(min(1, longest_px / max(facts.width, facts.height))))
    return to_rgb(view.read(view.facts.extent), facts.bands)
