"""Working out an image's place on the map, and the true size of its pixels."""

import math
from contextlib import ExitStack
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from wildtally.errors import ImageError
from wildtally.imagery.geometry import Georeference, Points, Transform
from wildtally.storage.fetching import at_hand
from wildtally.storage.listings import beside
from wildtally.storage.places import Place, place

if TYPE_CHECKING:
    from pyproj import CRS, Transformer

# A projection that is this true to scale is taken at its word, so that the tiles of one
# product share one resolution and are not resampled for nothing.
_SCALE_TOLERANCE = 0.01
_DRIVERS = ["JPEG", "PNG", "WEBP", "BMP", "GTiff"]


def georeference(
    crs: str, transform: Transform, *, width: int, height: int, path: str
) -> Georeference:
    x, y = width / 2, height / 2
    corners = Georeference(crs, transform, math.nan).to_map(
        np.array([[x, y], [x + 1, y], [x, y + 1]])
    )
    resolution_m = _resolution_m(crs, transform, corners)
    if not 0 < resolution_m < math.inf:
        raise ImageError(
            f"{path} has coordinates that are impossible in its CRS, {_parsed(crs).name}: "
            "give it the right one with `gdal_edit -a_srs`"
        )
    return Georeference(crs, transform, resolution_m)


def has_world_file(photo: Place) -> bool:
    suffix = photo.suffix.lower()
    return bool(_sidecar(photo, f".{suffix[1:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"))


def world_file_georeference(path: str, width: int, height: int) -> Georeference | None:
    """A photo's place, if it has a world file and a .prj or .aux.xml that gives the CRS."""
    if not has_world_file(photo := place(path)):
        return None
    from rasterio.crs import CRS
    from rasterio.errors import CRSError

    from wildtally.imagery.sources import open_source

    try:
        with ExitStack() as held:
            source = open_source(photo, held, _DRIVERS)
            crs, transform = source.use(lambda dataset: (dataset.crs, dataset.transform))
        if prj := _sidecar(photo, ".prj"):
            with at_hand(prj) as file:
                crs = CRS.from_wkt(file.read_text(encoding="utf-8-sig", errors="replace"))
    except (CRSError, ImageError) as error:
        raise ImageError(f"{path} has a world file or .prj that cannot be read: {error}") from error
    if not crs or transform.is_identity:
        return None
    return georeference(crs.to_wkt(), transform[:6], width=width, height=height, path=path)


def reproject(xy: Points, *, source: str, target: str) -> Points:
    """Map coordinates, easting or longitude first, in another CRS."""
    if source == target:
        return xy
    return np.column_stack(_transformer(source, target).transform(xy[:, 0], xy[:, 1]))


def _sidecar(photo: Place, *suffixes: str) -> Place | None:
    stem = photo.stem
    names = [stem + case(suffix) for suffix in suffixes for case in (str.lower, str.upper)]
    return next(iter(beside(photo, names)), None)


def _resolution_m(wkt: str, transform: Transform, corners: Points) -> float:
    """The side of a square with the area of the pixel that three `corners` belong to."""
    crs = _parsed(wkt)
    a, b, _, d, e, _ = transform
    nominal = math.sqrt(abs(a * e - b * d)) * crs.axis_info[0].unit_conversion_factor
    if crs.geodetic_crs is None or (ellipsoid := crs.get_geod()) is None:
        return nominal
    degrees = math.degrees(crs.geodetic_crs.axis_info[0].unit_conversion_factor)
    lon, lat = reproject(corners, source=wkt, target=crs.geodetic_crs.to_wkt()).T * degrees
    bearings, _, lengths = ellipsoid.inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])
    true = math.sqrt(lengths.prod() * abs(math.sin(math.radians(bearings[1] - bearings[0]))))
    faithful = crs.is_projected and math.isclose(nominal, true, rel_tol=_SCALE_TOLERANCE)
    return float(f"{nominal:.9g}") if faithful else true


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
