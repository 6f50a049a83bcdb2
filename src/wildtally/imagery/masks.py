"""Polygons on an image: the ground that it covers, and the areas to count or that were seen."""

from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from wildtally.errors import ImageError
from wildtally.imagery.geo import Window, reproject
from wildtally.imagery.image import PIECE_PX, Image, ImageFacts
from wildtally.storage.listing import find
from wildtally.storage.prefetch import at_hand

_SUFFIXES = (".shp", ".geojson", ".json", ".gpkg")
# A straight edge bends in another CRS, so it is reprojected in pieces.
_PIECES_AROUND = 1000


def read_area(path: str, facts: ImageFacts) -> Any:
    """The file's polygons as one shapely geometry, in the image's pixel coordinates."""
    if not (file := find(path)) or file.suffix.lower() not in _SUFFIXES:
        raise ImageError(f"{path} is not an existing file of polygons ({', '.join(_SUFFIXES)})")
    with at_hand(path) as copy:
        area, crs = _read_polygons(str(copy), copy.stat().st_mtime_ns)
    place = facts.georeference
    if place is None:
        if area.intersection(shapely.box(0, 0, facts.width, facts.height)).area < 1:
            raise ImageError(
                f"{path} covers no pixel of an image that is not georeferenced: give its "
                "polygons in pixels from the top left, with y downwards"
            )
        return area
    if crs is None:
        raise ImageError(f"{path} has no CRS: put its .prj beside it, or save it with one")
    area = shapely.transform(
        shapely.segmentize(area, area.length / _PIECES_AROUND),
        lambda xy: place.to_pixels(reproject(xy, source=crs, target=place.crs)),
    )
    if not np.isfinite(shapely.get_coordinates(area)).all():
        raise ImageError(
            f"{path} has coordinates that cannot be placed on the image: check its CRS "
            "(GeoJSON that names none is in longitude and latitude)"
        )
    return _union(area)


def area_mask(
    area: Any, window: Window, *, scale: tuple[float, float] = (1.0, 1.0)
) -> NDArray[np.bool_]:
    """Which pixels have their centre in `area`, on a grid `scale` times as fine as the area's."""
    shape = (window.height, window.width)
    corners = np.array([[window.col, window.row], [window.right, window.bottom]]) / scale
    frame = shapely.box(*corners.ravel())
    parts = shapely.get_parts(area)
    # Where two polygons only touch, their intersection is a line, which would be drawn too.
    parts = parts[shapely.intersects(parts, frame) & (shapely.area(parts) > 0)]
    if parts.size == 0 or shapely.covers(parts, frame).any():
        return np.full(shape, parts.size > 0)
    from rasterio import Affine
    from rasterio.features import geometry_mask

    scaled = shapely.transform(parts, lambda xy: xy * scale)
    origin = Affine.translation(window.col, window.row)
    mask: NDArray[np.bool_] = geometry_mask(scaled, shape, origin, invert=True)
    return mask


@lru_cache(maxsize=8)
def _read_polygons(path: str, _modified_ns: int) -> tuple[Any, str | None]:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        layers = [name for name, geometry_type in pyogrio.list_layers(path) if geometry_type]
        if len(layers) != 1:
            raise ImageError(f"{path} has the layers {layers}: save the area as a file's only one")
        facts, _, shapes, _ = pyogrio.raw.read(path, layer=layers[0], columns=[], force_2d=True)
    except (DataSourceError, DataLayerError) as error:
        raise ImageError(f"{path} cannot be read as polygons: {error}") from error
    area = _union(shapely.from_wkb(shapes, on_invalid="fix"))
    if area.is_empty:
        raise ImageError(f"{path} holds no polygons: an area cannot be points or lines")
    return area, facts["crs"]


def _union(shapes: Any) -> Any:
    """The polygons among `shapes`, mended where an outline crosses itself."""
    parts = shapely.get_parts(shapely.make_valid(shapes, method="structure"))
    return shapely.union_all(parts[shapely.area(parts) > 0])


# A straight edge bends in another CRS, so it is reprojected in pieces.
_STRAIGHT_PX = 1000
# Smaller holes are black shadows and the like, not ground that the image lacks.
_LEAST_HOLE_PX = 64


def footprint(facts: ImageFacts, crs: str) -> Any:
    """The image's outline in `crs`; None if it is not georeferenced, or out of that CRS's reach."""
    if not (place := facts.georeference):
        return None
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * [facts.width, facts.height]
    ring = reproject(place.to_map(corners), source=place.crs, target=crs)
    return shapely.make_valid(shapely.Polygon(ring)) if np.isfinite(ring).all() else None


def carry_over(area: Any, source: ImageFacts, target: ImageFacts) -> Any:
    """An area in the pixels of one georeferenced image, in those of another."""
    here, there = source.georeference, target.georeference
    assert here
    assert there
    moved = shapely.transform(
        shapely.segmentize(area, _STRAIGHT_PX),
        lambda xy: there.to_pixels(reproject(here.to_map(xy), source=here.crs, target=there.crs)),
    )
    return shapely.make_valid(moved, method="structure", keep_collapsed=False)


def valid_area(image: Image, within: Any) -> Any:
    """Where an image holds data, in its pixels. Only the pieces that meet `within` are read."""
    from rasterio import Affine
    from rasterio.features import shapes, sieve

    left, top, right, bottom = map(round, within.bounds)
    window = Window(left, top, right - left, bottom - top).intersection(image.facts.extent)
    parts = []
    for piece in window.tiles(PIECE_PX, PIECE_PX):
        frame = shapely.box(piece.col, piece.row, piece.right, piece.bottom)
        if not frame.intersects(within):
            continue
        if (valid := image.read(piece).valid) is None:
            parts.append(frame)
            continue
        flags = valid.astype(np.uint8)
        flags = sieve(flags, _LEAST_HOLE_PX) if flags.size > _LEAST_HOLE_PX else flags
        outlines = shapes(flags, flags > 0, transform=Affine.translation(piece.col, piece.row))
        parts += [shapely.geometry.shape(outline) for outline, _ in outlines]
    return shapely.union_all(shapely.make_valid(parts))
