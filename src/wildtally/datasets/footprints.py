"""The ground under georeferenced samples, as squares of a grid that is fixed to the map.

Squares tell whether two samples show the same place, whatever their season, study or pixels.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from statistics import median
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from wildtally.errors import ImageError
from wildtally.imagery.files import is_known_to_be_plain, read_facts
from wildtally.imagery.geo import Georeference, reproject, utm_zone
from wildtally.imagery.image import ImageFiles
from wildtally.storage.threads import map_ahead

if TYPE_CHECKING:
    from wildtally.datasets.dataset import Sample

_WANTED_SQUARES, _LEAST_SIDE_PX = 5000, 16
# Along a side of one footprint, for a scene that is far larger than the squares were meant for.
_MOST_ACROSS = 300


@dataclass(frozen=True)
class Footprint:
    zone: str
    outline: Any
    """In the metres of that UTM zone."""
    resolution_m: float

    def squares(self, side_m: float) -> list[str]:
        """Those whose centre it holds, so that neighbours have none in common."""
        left, bottom, right, top = np.floor(np.divide(self.outline.bounds, side_m)).astype(int)
        axes = [
            range(first, last + 1, 1 + (last - first) // _MOST_ACROSS)
            for first, last in [(left, right), (bottom, top)]
        ]
        places = np.array(list(product(*axes)))
        inside = shapely.contains_xy(self.outline, *((places + 0.5) * side_m).T)
        return [self._name(*place) for place in places[inside]]

    def middle_square(self, side_m: float) -> str:
        middle = self.outline.representative_point()
        return self._name(math.floor(middle.x / side_m), math.floor(middle.y / side_m))

    def _name(self, east: int, north: int) -> str:
        return f"{self.zone}:{east}:{north}"


def choose_side_m(footprints: Sequence[Footprint]) -> float:
    """Few enough squares to keep with a model, and still several under most samples."""
    areas = [one.outline.area for one in footprints]
    side_m = min(math.sqrt(sum(areas) / _WANTED_SQUARES), math.sqrt(median(areas)) / 3)
    least_m = _LEAST_SIDE_PX * median(one.resolution_m for one in footprints)
    # Rounded, since it is stored in the open, and the exact area might tell which site this is.
    return float(2.0 ** round(math.log2(max(side_m, least_m))))


def footprints_of(samples: Sequence["Sample"]) -> list[Footprint | None]:
    """None for a sample with no place on the earth."""
    files = list({sample.files for sample in samples if sample.resolution_m})
    places = dict(zip(files, map_ahead(_place, files), strict=True))
    return [_footprint(it, place) if (place := places.get(it.files)) else None for it in samples]


def _place(files: ImageFiles) -> Georeference | None:
    return None if is_known_to_be_plain(files.image) else read_facts(files).georeference


def _footprint(sample: "Sample", place: Georeference) -> Footprint | None:
    frame = shapely.box(0, 0, sample.width, sample.height)
    on_map = shapely.transform(frame if sample.area is None else sample.area, place.to_map)
    # A site's own grid cannot be converted.
    with suppress(ImageError):
        centre = shapely.get_coordinates(on_map.centroid)
        zone = utm_zone(*reproject(centre, source=place.crs, target="EPSG:4326")[0])
        outline = shapely.transform(on_map, lambda xy: reproject(xy, source=place.crs, target=zone))
        return Footprint(zone, outline, place.resolution_m)
    return None
