"""Where and when a file says that it was taken: by a grid, control points, RPCs or sidecars."""

import re
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import numpy as np

from wildtally.errors import ImageError
from wildtally.imagery.geo import Georeference, Points, Transform, georeference
from wildtally.storage.listing import beside
from wildtally.storage.paths import AnyPath, as_path
from wildtally.storage.prefetch import at_hand

_PHOTO_DRIVERS = ["JPEG", "PNG", "WEBP", "BMP", "GTiff"]
# Control points that a grid meets this closely are that grid. Others tell of tilt or relief.
_MAX_MISFIT_PX = 2

_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_:./]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])(?:\d{4}|\d{6})?(?!\d)"
)
# The first that a file has counts. The last is often the day on which it was processed.
_DATE_TAGS = ("acqui|capture|sensing|collect|datetimeoriginal|idatim", "date")


class Location(NamedTuple):
    """As the fields of `ImageFacts`. At most one of them is known."""

    georeference: Georeference | None = None
    rough_place: Georeference | None = None


def locate(dataset: Any, path: str) -> Location:
    """The place of an open rasterio dataset."""
    size = {"width": dataset.width, "height": dataset.height, "path": path}
    if not dataset.transform.is_identity:
        crs, transform, is_exact = dataset.crs, dataset.transform[:6], True
    elif dataset.gcps[0]:
        points, crs = dataset.gcps
        transform, misfit_px = _fit(np.array([(p.col, p.row, p.x, p.y) for p in points]), path)
        is_exact = misfit_px <= _MAX_MISFIT_PX
    elif dataset.rpcs:
        # Without the height of the ground, these can be tens of metres out.
        return Location(rough_place=georeference("EPSG:4326", _by_rpcs(dataset, path), **size))
    else:
        return Location()
    if not (wkt := crs.to_wkt() if crs else _prj(path)):
        return Location(rough_place=Georeference("", transform, resolution_m=0))
    place = georeference(wkt, transform, **size)
    return Location(georeference=place) if is_exact else Location(rough_place=place)


def may_be_placed(photo: AnyPath) -> bool:
    """Whether a world file or an .aux.xml lies beside a photo."""
    suffix = photo.suffix.lower()
    world_file = _sidecar(photo, f".{suffix[1:2]}{suffix[-1:]}w", f"{suffix}w", ".wld")
    return bool(world_file or beside(photo, [f"{photo.name}.aux.xml"]))


def locate_photo(path: str) -> Location:
    if not may_be_placed(photo := as_path(path)):
        return Location()
    from wildtally.imagery.gdal import open_source

    with ExitStack() as held:
        return open_source(photo, held, _PHOTO_DRIVERS).use(lambda dataset: locate(dataset, path))


def dates_in(text: str) -> set[str]:
    """
    >>> dates_in("2024-11-03/DJI_20241104101500_0001.tif") == {"2024-11-03", "2024-11-04"}
    True
    """
    return {f"{year}-{month}-{day}" for year, _, month, day in _DATE.findall(text)}


def tagged_dates(path: str) -> set[str]:
    """The days that a scene's own tags give."""
    from wildtally.imagery.gdal import DRIVERS, open_source

    with suppress(ImageError), ExitStack() as held:
        source = open_source(as_path(path), held, [*DRIVERS, *_PHOTO_DRIVERS])
        tags = source.use(lambda dataset: dataset.tags() | dataset.tags(ns="IMAGERY"))
        for pattern in _DATE_TAGS:
            texts = (text for key, text in tags.items() if re.search(pattern, key.lower()))
            if dates := dates_in(" ".join(texts)):
                return dates
    return set()


def _by_rpcs(dataset: Any, path: str) -> Transform:
    from rasterio.transform import RPCTransformer

    cols, rows = (np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * (dataset.width, dataset.height)).T
    with RPCTransformer(dataset.rpcs) as camera:
        longitudes, latitudes = camera.xy(rows, cols, dataset.rpcs.height_off, offset="ul")
    return _fit(np.column_stack([cols, rows, longitudes, latitudes]), path)[0]


def _fit(points: Points, path: str) -> tuple[Transform, float]:
    """The grid that best meets rows of (column, row, x, y), and its worst miss in pixels."""
    pixels, ground = points[:, :2], points[:, 2:]
    if not np.isfinite(points).all() or any(
        np.linalg.matrix_rank(xy - xy[0]) < 2 for xy in (pixels, ground)
    ):
        raise ImageError(
            f"{path} has control points or RPCs that do not fix its place: give it three or more "
            "that are not in a line, or remove them with `gdal_translate -nogcp`"
        )
    design = np.column_stack([pixels, np.ones(len(pixels))])
    (a, d), (b, e), (c, f) = np.linalg.lstsq(design, ground - ground[0])[0].tolist()
    transform = (a, b, c + float(ground[0, 0]), d, e, f + float(ground[0, 1]))
    misses = Georeference("", transform, 0).to_pixels(ground) - pixels
    return transform, float(np.linalg.norm(misses, axis=1).max())


def _prj(path: str) -> str:
    from rasterio.crs import CRS
    from rasterio.errors import CRSError

    if not (prj := _sidecar(as_path(path), ".prj")):
        return ""
    try:
        with at_hand(prj) as file:
            return str(CRS.from_wkt(file.read_text("utf-8-sig", errors="replace")).to_wkt())
    except CRSError as error:
        raise ImageError(f"{path} has a world file or .prj that cannot be read: {error}") from error


def _sidecar(file: AnyPath, *suffixes: str) -> AnyPath | None:
    names = [file.stem + case(suffix) for suffix in suffixes for case in (str.lower, str.upper)]
    return next(iter(beside(file, names)), None)
