"""Where pixels are, in their image and on the map, and their true size on the ground."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from wildtally.errors import ImageError

if TYPE_CHECKING:
    from pyproj import CRS, Transformer

Points = NDArray[np.float64]
Transform = tuple[float, float, float, float, float, float]


@dataclass(frozen=True)
class Window:
    """A rectangle of whole pixels.

    >>> Window(0, 0, 10, 10).grown(2).intersection(Window(5, 0, 20, 5))
    Window(col=5, row=0, width=7, height=5)
    """

    col: int
    row: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.col + self.width

    @property
    def bottom(self) -> int:
        return self.row + self.height

    @property
    def is_empty(self) -> bool:
        return self.width == 0 or self.height == 0

    def intersection(self, other: "Window") -> "Window":
        col, row = max(self.col, other.col), max(self.row, other.row)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Window(col, row, max(right - col, 0), max(bottom - row, 0))

    def grown(self, by: int) -> "Window":
        return Window(self.col - by, self.row - by, self.width + 2 * by, self.height + 2 * by)

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """The rows and columns that this takes up in an array that holds `outer`."""
        return (
            slice(self.row - outer.row, self.bottom - outer.row),
            slice(self.col - outer.col, self.right - outer.col),
        )

    def tiles(self, width: int, height: int) -> Iterator["Window"]:
        """Pieces of at most this size that cover the window, row by row."""
        for row in range(self.row, self.bottom, height):
            for col in range(self.col, self.right, width):
                yield self.intersection(Window(col, row, width, height))


@dataclass(frozen=True)
class Georeference:
    """An image's place on the map.

    With `transform` (a, b, c, d, e, f), the pixel position (x, y) lies at
    (ax + by + c, dx + ey + f) in `crs`, which is WKT. `resolution_m` is in metres on the ground,
    whatever the unit of the CRS: the side of a square of a pixel's area. `aspect` is a pixel's
    width on the ground over its height.
    """

    crs: str
    transform: Transform
    resolution_m: float
    aspect: float = 1.0

    def to_map(self, xy: Points) -> Points:
        a, b, c, d, e, f = self.transform
        x, y = np.asarray(xy, dtype=np.float64).T
        return np.stack([a * x + b * y + c, d * x + e * y + f], axis=-1)

    def to_pixels(self, xy: Points) -> Points:
        a, b, c, d, e, f = self.transform
        x, y = (np.asarray(xy, dtype=np.float64) - (c, f)).T
        area = a * e - b * d
        return np.stack([(e * x - b * y) / area, (a * y - d * x) / area], axis=-1)

    def coarsened(self, step_x: float, step_y: float) -> "Georeference":
        """The same place, on a grid whose pixels are this many of the present ones across."""
        a, b, c, d, e, f = self.transform
        transform = (a * step_x, b * step_y, c, d * step_x, e * step_y, f)
        resolution_m = self.resolution_m * (step_x * step_y) ** 0.5
        return Georeference(self.crs, transform, resolution_m, self.aspect * step_x / step_y)


# A projection that is this true to scale is taken at its word, so that the tiles of one
# product share one resolution and are not resampled for nothing.
_SCALE_TOLERANCE = 0.01


def georeference(
    crs: str, transform: Transform, *, width: int, height: int, path: str
) -> Georeference:
    x, y = width / 2, height / 2
    corners = Georeference(crs, transform, math.nan).to_map(
        np.array([[x, y], [x + 1, y], [x, y + 1]])
    )
    resolution_m, aspect = _pixel_shape(crs, transform, corners)
    if not 0 < resolution_m < math.inf:
        raise ImageError(
            f"{path} has coordinates that are impossible in its CRS, {_parsed(crs).name}: "
            "give it the right one with `gdal_edit -a_srs`"
        )
    return Georeference(crs, transform, resolution_m, aspect)


def utm_zone(longitude: float, latitude: float) -> str:
    """
    >>> utm_zone(5.1, 52.1)
    'EPSG:32631'
    """
    return f"EPSG:{(32601 if latitude >= 0 else 32701) + int((longitude + 180) % 360 // 6)}"


def reproject(xy: Points, *, source: str, target: str) -> Points:
    """Map coordinates, easting or longitude first, in another CRS."""
    if source == target:
        return xy
    return np.column_stack(_transformer(source, target).transform(xy[:, 0], xy[:, 1]))


def _pixel_shape(wkt: str, transform: Transform, corners: Points) -> tuple[float, float]:
    """The resolution and aspect of the pixel that three `corners` belong to."""
    crs = _parsed(wkt)
    a, b, _, d, e, _ = transform
    nominal = math.sqrt(abs(a * e - b * d)) * crs.axis_info[0].unit_conversion_factor
    if crs.geodetic_crs is None or (ellipsoid := crs.get_geod()) is None:
        return nominal, math.hypot(a, d) / (math.hypot(b, e) or math.nan)
    degrees = math.degrees(crs.geodetic_crs.axis_info[0].unit_conversion_factor)
    lon, lat = reproject(corners, source=wkt, target=crs.geodetic_crs.to_wkt()).T * degrees
    bearings, _, lengths = ellipsoid.inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])
    true = math.sqrt(lengths.prod() * abs(math.sin(math.radians(bearings[1] - bearings[0]))))
    faithful = crs.is_projected and math.isclose(nominal, true, rel_tol=_SCALE_TOLERANCE)
    aspect = float(lengths[0]) / (float(lengths[1]) or math.nan)
    return (
        float(f"{nominal:.9g}") if faithful else true,
        1.0 if math.isclose(aspect, 1, rel_tol=_SCALE_TOLERANCE) else aspect,
    )


@lru_cache(maxsize=64)
def _parsed(crs: str) -> "CRS":
    from pyproj import CRS

    return CRS.from_user_input(crs).to_2d()


@lru_cache(maxsize=64)
def _transformer(source: str, target: str) -> "Transformer":
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    try:
        return Transformer.from_crs(_parsed(source), _parsed(target), always_xy=True)
    except ProjError:
        raise ImageError(
            f"coordinates in {_parsed(source).name} cannot be converted to {_parsed(target).name}"
        ) from None
