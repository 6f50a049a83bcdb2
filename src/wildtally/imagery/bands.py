"""An image's bands: their names, their order, the water index and a panchromatic band."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wildtally.errors import ImageError, WildtallyError
from wildtally.imagery.geo import Points, Window, reproject
from wildtally.imagery.image import Axis, Image, ImageFacts, ImageFiles, Pixels, Resampled
from wildtally.imagery.morphology import Mask, dilated, eroded

RGB = ("red", "green", "blue")
GREY, NIR, PAN = "grey", "nir", "pan"

_SYNONYMS = {"gray": GREY, "panchromatic": PAN, "nearinfrared": NIR, "nearir": NIR, "nir1": NIR}
_PLACEHOLDER = re.compile(r"(?:band|layer|channel)(\d+)")


@dataclass(frozen=True)
class Band:
    """A band is `stated` if someone named it, unlike the tags that software adds by itself."""

    name: str
    stated: bool = False


def band_name(text: str) -> str:
    """
    >>> band_name("Near-Infrared"), band_name("Band 2"), band_name("Red Edge")
    ('nir', 'band2', 'rededge')
    """
    name = re.sub(r"[\s_-]", "", text.lower())
    return _SYNONYMS.get(name, name)


def listed_bands(text: str) -> tuple[str, ...]:
    """
    >>> listed_bands("blue green"), listed_bands("red, red edge")
    (('blue', 'green'), ('red', 'red edge'))
    """
    names = re.split("[,;]" if re.search("[,;]", text) else " ", text)
    return tuple(filter(None, map(str.strip, names)))


def placeholder(position: int) -> str:
    return f"band{position + 1}"


def is_placeholder(name: str) -> bool:
    return _PLACEHOLDER.fullmatch(name) is not None


def name_bands(found: Sequence[Band], declared: Sequence[str]) -> tuple[str, ...]:
    """The declared names, unless their number or what the file states speaks against them.

    A code such as "b4" contradicts nothing: explaining those is what a declaration is for.
    """
    fits = len(found) == len(declared) and not any(
        band.stated and band.name != name and (band.name in declared or band.name.isalpha())
        for band, name in zip(found, declared, strict=True)
    )
    return tuple(declared) if fits else tuple(band.name for band in found)


def band_order(found: Sequence[str], wanted: Sequence[str], *, path: str) -> list[int]:
    """Where each wanted band lies among those found.

    >>> band_order(["red", "green", "blue", "band4"], ["blue", "green", "red", "nir"], path="a")
    [2, 1, 0, 3]
    """
    if tuple(found) in ((GREY,), (PAN,)) and set(wanted) in ({GREY}, {PAN}, set(RGB)):
        return [0] * len(wanted)
    order = []
    for position, name in enumerate(wanted):
        if name in found and (set(found) == set(wanted) or not is_placeholder(name)):
            order.append(found.index(name))
        elif len(found) == len(wanted) and _may_stand_for(found[position], name):
            order.append(position)
    if len(set(order)) < len(wanted):
        raise ImageError(
            f"{path} has the bands [{', '.join(found)}], but [{', '.join(wanted)}] are needed. "
            "Use imagery with those bands; if the file has them under other names, correct its "
            "band descriptions or the study's `bands:`"
        )
    return order


def _may_stand_for(found: str, wanted: str) -> bool:
    return is_placeholder(found) or is_placeholder(wanted)


class Rebanded(Image):
    """The bands of `source` at the positions `order`, under new names. It closes its source."""

    def __init__(
        self, source: Image, order: Sequence[int], names: Sequence[str], assumed: Sequence[str] = ()
    ) -> None:
        self.facts = replace(source.facts, bands=tuple(names), assumed_bands=tuple(assumed))
        self._source, self._order = source, list(order)
        self.may_hold_nodata = source.may_hold_nodata

    def _read_inside(self, window: Window) -> Pixels:
        pixels = self._source.read(window)
        if self._order == list(range(len(self._source.facts.bands))):
            return pixels
        return Pixels(pixels.values.take(self._order, axis=2), pixels.valid)

    def resized(self, width: int, height: int, *, sharp: bool = False) -> Image:
        view = self._source.resized(width, height, sharp=sharp)
        return Rebanded(view, self._order, self.facts.bands, self.facts.assumed_bands)

    def overview(self, factor: int) -> Image | None:
        view = self._source.overview(factor)
        return view and Rebanded(view, self._order, self.facts.bands, self.facts.assumed_bands)

    def close(self) -> None:
        self._source.close()


# How far away a pixel can bear on the answer. Water must fill a square one pixel wider than this.
WATER_REACH_PX = 16


def is_water(values: NDArray[Any], bands: Sequence[str], *, threshold: float) -> Mask:
    """Where (green − nir) / (green + nir) is above `threshold` over more than an animal's size.

    White plumage is often brighter in green than in near infrared, so by the index alone every
    bird would be a pond.
    """
    if "green" not in bands or NIR not in bands:
        raise WildtallyError(
            f"a water mask needs the bands green and nir, but the imagery has "
            f"[{', '.join(bands)}]: name them with `bands:`, or mask with polygons"
        )
    green, nir = (values[..., bands.index(name)].astype(np.float32) for name in ("green", NIR))
    wet = green - nir > threshold * (green + nir)
    padded = np.pad(wet, WATER_REACH_PX, mode="edge")
    return dilated(eroded(padded, WATER_REACH_PX), WATER_REACH_PX)


_MAX_MISFIT_PX = 0.25


class WithPan(Image):
    """The multispectral bands, upsampled bilinearly to the pan file's grid, and then its band."""

    def __init__(self, colour: Image, pan: Image, files: ImageFiles) -> None:
        if len(pan.facts.bands) != 1:
            raise ImageError(
                f"{files.pan} has {len(pan.facts.bands)} bands, but a pan file has one: "
                "are `image` and `pan` the wrong way round?"
            )
        across, down = _axes(colour.facts, pan.facts, files)
        on_pan_grid = replace(pan.facts, bands=colour.facts.bands, dtype=colour.facts.dtype)
        self._upsampled = Resampled(colour, on_pan_grid, across=across, down=down)
        self._colour, self._pan, self._files = colour, pan, files
        self.facts = replace(
            pan.facts,
            bands=(*colour.facts.bands, PAN),
            dtype=np.result_type(colour.facts.dtype, pan.facts.dtype).name,
        )

    def _read_inside(self, window: Window) -> Pixels:
        colour, pan = self._upsampled.read(window), self._pan.read(window)
        values = np.concatenate([colour.values, pan.values], axis=2)
        return Pixels.masked(values, colour.valid_mask & pan.valid_mask)

    def overview(self, factor: int) -> Image | None:
        rest = factor * self._colour.facts.width // self._pan.facts.width
        colour = self._colour.overview(rest) if rest > 1 else self._colour
        pan = self._pan.overview(factor)
        return colour and pan and WithPan(colour, pan, self._files)

    def close(self) -> None:
        self._colour.close()
        self._pan.close()


def _axes(colour: ImageFacts, pan: ImageFacts, files: ImageFiles) -> tuple[Axis, Axis]:
    (left, top), top_right, bottom_left, (right, bottom) = _pan_corners(colour, pan, files)
    misfit = np.abs([top_right - (right, top), bottom_left - (left, bottom)]).max()
    if not (misfit <= _MAX_MISFIT_PX and left < right and top < bottom):
        raise ImageError(
            f"{files.image} and {files.pan} are on grids that are turned against each other: "
            "put both in one CRS with `gdalwarp`"
        )
    if right <= 0 or bottom <= 0 or left >= colour.width or top >= colour.height:
        raise ImageError(f"{files.image} and {files.pan} do not overlap: check the `pan` column")
    return Axis((right - left) / pan.width, left), Axis((bottom - top) / pan.height, top)


def _pan_corners(colour: ImageFacts, pan: ImageFacts, files: ImageFiles) -> Points:
    """Where the corners of the pan file lie, in multispectral pixels."""
    unit_square = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
    if colour.georeference and pan.georeference:
        corners = pan.georeference.to_map(unit_square * (pan.width, pan.height))
        corners = reproject(corners, source=pan.georeference.crs, target=colour.georeference.crs)
        return colour.georeference.to_pixels(corners)
    if abs(pan.height * colour.width / pan.width - colour.height) > 2:
        raise ImageError(
            f"{files.image} and {files.pan} differ in shape and are not both georeferenced, "
            "so they cannot be laid over each other: crop them to the same ground"
        )
    return np.asarray(unit_square * (colour.width, colour.height))
