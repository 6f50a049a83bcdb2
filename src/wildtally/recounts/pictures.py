"""Pictures of what a person has to recount. They show nothing of the model's."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import jinja2
import numpy as np
import PIL.Image
import shapely
from numpy.typing import NDArray
from PIL import ImageFilter

from wildtally.counting.folder import Counted, open_counted
from wildtally.imagery.formats import BROWSER_SUFFIXES
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image, ImageFiles, Pixels
from wildtally.imagery.masks import area_mask
from wildtally.imagery.preview import to_rgb
from wildtally.progress import track
from wildtally.recounts.units import Unit
from wildtally.storage.digests import digest_of
from wildtally.storage.files import copy_file, whole
from wildtally.storage.paths import AnyPath, as_path
from wildtally.storage.prefetch import at_hand

# An animal on a tile's edge must be seen whole, to tell on which side its centre lies.
CONTEXT_PX = 48
_DIMMED = 0.5
_OUTLINE = (255, 220, 0)
# Stretched alone, an empty tile's noise would look like animals.
_STRETCHED_TOGETHER = 32


def page_template(name: str) -> jinja2.Template:
    """Of a page that shows a sheet's pictures under its instructions."""
    loader = jinja2.PackageLoader("wildtally.recounts", "")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template(name)


def is_shown_as_it_is(files: ImageFiles, dtype: str, area: str) -> bool:
    """Whether a whole image's own file will do: any viewer opens it, and nothing is left out."""
    is_photo = files.image.lower().endswith(BROWSER_SUFFIXES)
    return is_photo and dtype == "uint8" and not (area or files.pan)


def copy_photo(source: str, path: AnyPath) -> None:
    with at_hand(source) as photo:
        copy_file(photo, path)


def draw_pictures(image: Image, area: str, tiles: Sequence[tuple[Window, AnyPath]]) -> None:
    """Each tile of one image, pixel for pixel, with what lies outside it or the `area` dimmed."""
    extent, polygon = image.facts.extent, shapely.from_wkt(area or None)
    for start in range(0, len(tiles), _STRETCHED_TOGETHER):
        batch = tiles[start : start + _STRETCHED_TOGETHER]
        windows = [tile.grown(CONTEXT_PX).intersection(extent) for tile, _ in batch]
        pictures = _as_rgb([image.read(window) for window in windows], image.facts.bands)
        for (tile, path), window, rgb in zip(batch, windows, pictures, strict=True):
            with whole(path) as draft:
                PIL.Image.fromarray(_outlined(rgb, window, tile, polygon)).save(draft)


@dataclass(frozen=True)
class Cut:
    """An audit's unit, in the count that it was drawn from."""

    counted: Counted
    row: int
    unit: Unit

    @property
    def source(self) -> AnyPath:
        return as_path(self.counted.images["image"][self.row])

    @property
    def is_copy(self) -> bool:
        seen = self.counted.inspections[self.row]
        files = ImageFiles(str(self.source), self.counted.images["pan"][self.row] or None)
        dtype = seen.facts.dtype if seen.facts else ""
        return self.unit.tile is None and is_shown_as_it_is(files, dtype, seen.area)

    @property
    def file_names(self) -> tuple[str, str]:
        """The one to prefer, and one that no other unit has."""
        corner = f"-x{tile.col}-y{tile.row}" if (tile := self.unit.tile) else ""
        suffix = self.source.suffix if self.is_copy else ".png"
        stem = self.source.stem.encode()[:150].decode(errors="ignore")
        unique = f"{stem}{corner}-{digest_of(self.unit.key)[:6]}{suffix}"
        return unique if tile else f"{stem}{suffix}", unique


def write_cut_outs(cuts: Sequence[tuple[Cut, AnyPath]]) -> None:
    by_image = groupby(sorted(cuts, key=lambda pair: pair[0].row), lambda pair: pair[0].row)
    groups = [list(group) for _, group in by_image]
    for group in track(groups, "Cutting out", total=len(groups)):
        first, path = group[0]
        if first.is_copy:
            copy_photo(str(first.source), path)
            continue
        with open_counted(first.counted, first.row) as image:
            tiles = [(cut.unit.tile or image.facts.extent, path) for cut, path in group]
            draw_pictures(image, first.counted.inspections[first.row].area, tiles)


def _as_rgb(pieces: Sequence[Pixels], bands: Sequence[str]) -> list[NDArray[np.uint8]]:
    values = np.concatenate([piece.values.reshape(-1, 1, len(bands)) for piece in pieces])
    valid = np.concatenate([piece.valid_mask.reshape(-1, 1) for piece in pieces])
    ends = np.cumsum([piece.valid_mask.size for piece in pieces])[:-1]
    parts = np.split(to_rgb(Pixels(values, valid), bands), ends)
    return [
        part.reshape(*piece.valid_mask.shape, 3) for part, piece in zip(parts, pieces, strict=True)
    ]


def _outlined(rgb: NDArray[np.uint8], window: Window, tile: Window, area: Any) -> NDArray[np.uint8]:
    if area is None and tile == window:
        return rgb
    inside = np.zeros(rgb.shape[:2], bool)
    inside[tile.within(window)] = True if area is None else area_mask(area, tile)
    grown = PIL.Image.fromarray(inside.astype(np.uint8)).filter(ImageFilter.MaxFilter(3))
    rgb[~inside] = rgb[~inside] * _DIMMED
    rgb[np.asarray(grown, bool) & ~inside] = _OUTLINE
    return rgb
