"""Pictures of what a person has to recount. They show nothing of the model's."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from wildtally.counting.folder import Counted, open_counted
from wildtally.imagery.formats import BROWSER_SUFFIXES
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Pixels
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


@dataclass(frozen=True)
class Cut:
    counted: Counted
    row: int
    unit: Unit

    @property
    def source(self) -> AnyPath:
        return as_path(self.counted.images["image"][self.row])

    @property
    def is_whole_image(self) -> bool:
        return self.unit.tile is None and not self.counted.inspections[self.row].area

    @property
    def is_copy(self) -> bool:
        facts = self.counted.inspections[self.row].facts
        is_photo = self.source.suffix.lower() in BROWSER_SUFFIXES
        return self.is_whole_image and is_photo and facts is not None and facts.dtype == "uint8"

    @property
    def file_name(self) -> str:
        corner = f"-x{tile.col}-y{tile.row}" if (tile := self.unit.tile) else ""
        suffix = self.source.suffix if self.is_copy else ".png"
        stem = self.source.stem.encode()[:150].decode(errors="ignore")
        return f"{stem}{corner}-{digest_of(self.unit.key)[:6]}{suffix}"


def write_cut_outs(cuts: Sequence[tuple[Cut, AnyPath]]) -> None:
    by_image = groupby(sorted(cuts, key=lambda pair: pair[0].row), lambda pair: pair[0].row)
    groups = [list(group) for _, group in by_image]
    for group in track(groups, "Cutting out", total=len(groups)):
        first, path = group[0]
        if first.is_copy:
            with at_hand(first.source) as photo:
                copy_file(photo, path)
        else:
            _draw(group)


def _draw(cuts: Sequence[tuple[Cut, AnyPath]]) -> None:
    """Cut-outs of one image."""
    counted, row = cuts[0][0].counted, cuts[0][0].row
    area = shapely.from_wkt(counted.inspections[row].area or None)
    with open_counted(counted, row) as image:
        extent = image.facts.extent
        for start in range(0, len(cuts), _STRETCHED_TOGETHER):
            batch = cuts[start : start + _STRETCHED_TOGETHER]
            tiles = [cut.unit.tile or extent for cut, _ in batch]
            windows = [tile.grown(CONTEXT_PX).intersection(extent) for tile in tiles]
            pictures = _as_rgb([image.read(window) for window in windows], image.facts.bands)
            for (_, path), tile, window, rgb in zip(batch, tiles, windows, pictures, strict=True):
                with whole(path) as draft:
                    Image.fromarray(outlined(rgb, window, tile, area)).save(draft)


def _as_rgb(pieces: Sequence[Pixels], bands: Sequence[str]) -> list[NDArray[np.uint8]]:
    values = np.concatenate([piece.values.reshape(-1, 1, len(bands)) for piece in pieces])
    valid = np.concatenate([piece.valid_mask.reshape(-1, 1) for piece in pieces])
    ends = np.cumsum([piece.valid_mask.size for piece in pieces])[:-1]
    parts = np.split(to_rgb(Pixels(values, valid), bands), ends)
    return [
        part.reshape(*piece.valid_mask.shape, 3) for part, piece in zip(parts, pieces, strict=True)
    ]


def outlined(rgb: NDArray[np.uint8], window: Window, tile: Window, area: Any) -> NDArray[np.uint8]:
    inside = np.zeros(rgb.shape[:2], bool)
    inside[tile.within(window)] = True if area is None else area_mask(area, tile)
    grown = Image.fromarray(inside.astype(np.uint8)).filter(ImageFilter.MaxFilter(3))
    rgb[~inside] = rgb[~inside] * _DIMMED
    rgb[np.asarray(grown, bool) & ~inside] = _OUTLINE
    return rgb
