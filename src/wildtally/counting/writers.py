"""What a count writes beside its table: detections, heat maps and drifted regions."""

import math
import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from wildtally.counting.folder import DETECTIONS, DISTINCT, DRIFT, GEOPACKAGE
from wildtally.errors import ImageError
from wildtally.imagery.geo import Georeference, Points, Window, reproject
from wildtally.imagery.image import ImageFiles
from wildtally.imagery.preview import thumbnail
from wildtally.inference.counter import POINT_COLUMNS, Tally
from wildtally.inference.drift import signs_of, unlike
from wildtally.inference.peaks import Detections
from wildtally.models.bundle import Imagery
from wildtally.reports.heat import LEAST_PEAK, heat_map_overlay
from wildtally.storage.files import whole
from wildtally.storage.tables import column_writer, table_writer


class Place(Protocol):
    """A scene's georeference, or a photo's camera."""

    @property
    def crs(self) -> str: ...

    def to_map(self, xy: Points) -> Points: ...


DetectionWriter = Callable[[str, Place, Detections, Sequence[str]], None]

_BATCH_POINTS = 20_000
_WKB_POINT = np.dtype([("is_little_endian", "u1"), ("kind", "<u4"), ("xy", "<f8", 2)])


@contextmanager
def geopackage_writer(path: Path) -> Iterator[DetectionWriter]:
    """Gathers points in one layer, in the CRS of the first scene. x and y are in pixels."""
    with ExitStack() as stack:
        layer: _Layer | None = None

        def write(
            image: str, georeference: Place, detections: Detections, names: Sequence[str]
        ) -> None:
            nonlocal layer
            layer = layer or _Layer(stack.enter_context(_spool(path)), georeference.crs)
            layer.add(image, georeference, detections, names)

        yield write
        if layer:
            with whole(path) as draft:
                layer.save(draft)


def _spool(path: Path) -> IO[bytes]:
    """Beside the results, since the system's temporary folder may be held in memory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return TemporaryFile(dir=path.parent)


class _Layer:
    """Points wait in a file and are written in one go. GDAL then builds their spatial index in
    bulk, where an append adds to it a point at a time."""

    def __init__(self, spool: IO[bytes], crs: str) -> None:
        import pyarrow as pa

        types = [pa.binary(), pa.string(), pa.float64(), pa.float64(), pa.float32(), pa.string()]
        self._schema = pa.schema(zip(["geom", *POINT_COLUMNS], types, strict=True))
        self._spool, self._crs = spool, crs
        self._batches = pa.ipc.new_stream(spool, self._schema)
        self._waiting: list[tuple[NDArray[Any], ...]] = []
        self._waiting_points = 0

    def add(
        self, image: str, georeference: Place, detections: Detections, names: Sequence[str]
    ) -> None:
        if len(detections) == 0:
            return
        on_map = georeference.to_map(detections.xy)
        self._waiting.append(
            (
                reproject(on_map, source=georeference.crs, target=self._crs),
                _repeated(image, len(detections)),
                *detections.xy.T,
                detections.scores,
                np.array(names or [""], dtype=object)[detections.classes],
            )
        )
        self._waiting_points += len(detections)
        if self._waiting_points >= _BATCH_POINTS:
            self._flush()

    def save(self, path: Path) -> None:
        import pyarrow as pa
        import pyogrio

        self._flush()
        self._batches.close()
        self._spool.seek(0)
        pyogrio.write_arrow(
            pa.ipc.open_stream(self._spool),
            path,
            layer="detections",
            driver="GPKG",
            geometry_name="geom",
            geometry_type="Point",
            crs=self._crs,
            dataset_options={"VERSION": "1.2"},  # Older QGIS warns of the later versions.
        )

    def _flush(self) -> None:
        import pyarrow as pa

        if self._waiting:
            xy, *fields = (np.concatenate(column) for column in zip(*self._waiting, strict=True))
            self._batches.write(pa.record_batch([_as_wkb(xy), *fields], self._schema))
        self._waiting, self._waiting_points = [], 0


def _repeated(text: str, times: int) -> NDArray[np.object_]:
    """`np.full` would make a new string for each."""
    return np.array([text], object).repeat(times)


def _as_wkb(xy: NDArray[np.float64]) -> Any:
    """Shapely would first make a geometry of each, which takes as long as writing them."""
    import pyarrow as pa

    points = np.ones(len(xy), _WKB_POINT)
    points["xy"] = xy
    return pa.array(points.view(f"S{points.itemsize}"), pa.binary(points.itemsize)).cast("binary")


_COLUMNS = [*POINT_COLUMNS, "map_x", "map_y", "longitude", "latitude"]
# A row takes ten times the memory of its point, and a scene can hold millions.
_AT_A_TIME = 20_000


class PointWriter(Protocol):
    def __call__(self, tally: Tally, place: Place | None, is_distinct: ArrayLike, /) -> None:
        """`is_distinct` is for all of the image's points, or for each."""


@contextmanager
def detection_writer(
    folder: Path, classes: Sequence[str], *, photos_overlap: bool = False
) -> Iterator[PointWriter]:
    """The table is by image, and has every sighting. The map has each animal once."""
    columns = [*_COLUMNS, *[DISTINCT] * photos_overlap]
    with (
        column_writer(folder / DETECTIONS, columns) as write_columns,
        geopackage_writer(folder / GEOPACKAGE) as write_layer,
    ):

        def write(tally: Tally, place: Place | None, is_distinct: ArrayLike) -> None:
            assert tally.detections is not None
            rows = np.arange(len(tally.detections))
            is_kept = np.broadcast_to(np.asarray(is_distinct, bool), rows.shape)
            for part in np.array_split(rows, 1 + len(rows) // _AT_A_TIME):
                write_part(tally.target.files.image, place, tally.detections[part], is_kept[part])

        def write_part(
            image: str, place: Place | None, found: Detections, is_kept: NDArray[np.bool_]
        ) -> None:
            placed = np.full((len(found), 4), math.nan)
            if place:
                write_layer(image, place, found[is_kept], classes)
                placed[:, :2] = (on_map := place.to_map(found.xy)).round(8)
                with suppress(ImageError):  # A site's own grid has no longitudes.
                    placed[:, 2:] = reproject(on_map, source=place.crs, target="EPSG:4326").round(8)
            scored = np.column_stack([found.xy.round(2), found.scores.astype(float).round(4)])
            images, names = _repeated(image, len(found)), np.array(classes, object)
            flags = [is_kept.astype(int)] * photos_overlap
            write_columns([images, *scored.T, names[found.classes], *placed.T, *flags])

        yield write


_LONGEST_PX = 1600


def heat_map_paths(images: Sequence[str], folder: Path, suffix: str) -> list[Path]:
    """
    >>> list(map(str, heat_map_paths(["/a/x.png", "/a/x.jpg", "/a/b/x.png"], Path(), ".tif")))
    ['x.heat.tif', 'x.heat-2.tif', 'b/x.heat.tif']
    """
    root = os.path.commonpath([Path(image).parent for image in images])
    seen, paths = Counter[Path](), []
    for image in images:
        stem = Path(image).relative_to(root).with_suffix("")
        seen[stem] += 1
        number = f"-{seen[stem]}" if seen[stem] > 1 else ""
        paths.append(folder / f"{stem}.heat{number}{suffix}")
    return paths


def write_overlay(tally: Tally, imagery: Imagery) -> None:
    """Paint a regressor's heat over its image. A detector has written its own map."""
    if tally.heat is None or not (path := tally.target.map_path):
        return
    with imagery.open(tally.target.files) as image:
        rgb = thumbnail(image, _LONGEST_PX)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(heat_map_overlay(rgb, tally.heat, least_peak=LEAST_PEAK)).save(path, quality=90)


@dataclass(frozen=True)
class Drifted:
    files: ImageFiles
    georeference: Georeference | None
    window: Window
    signs: str
    score: float
    count: float
    """How much of the total comes from here."""


def drifted_regions(tally: Tally) -> list[Drifted]:
    def count_in(window: Window) -> float:
        if tally.detections is not None:
            x, y = tally.detections.xy.T  # Ordered by y.
            x = x[bisect_left(y, window.row) : bisect_left(y, window.bottom)]
            return int(((x >= window.col) & (x < window.right)).sum())
        return round(tally.region_counts[window], 4)

    return [
        Drifted(
            tally.target.files,
            tally.facts.georeference,
            region.window,
            signs_of([region]),
            round(float(region.values.max()), 2),
            count_in(region.window),
        )
        for region in unlike(tally.regions)
    ]


def write_drifted(folder: Path, regions: Sequence[Drifted]) -> None:
    """Call it once the detections are written: the layer joins theirs."""
    columns = ["image", "x", "y", "width", "height", "drift", "score", "count"]
    with table_writer(folder / DRIFT, columns) as write:
        write(
            [r.files.image, *asdict(r.window).values(), r.signs, r.score, r.count] for r in regions
        )
    placed = [region for region in regions if region.georeference]
    if placed and (folder / GEOPACKAGE).exists():
        _add_layer(folder / GEOPACKAGE, placed)


def _add_layer(path: Path, regions: Sequence[Drifted]) -> None:
    import shapely

    def outline(region: Drifted) -> tuple[Any, str]:
        place, box = region.georeference, region.window
        assert place is not None
        frame = shapely.box(box.col, box.row, box.right, box.bottom)
        return shapely.transform(frame, place.to_map), place.crs

    fields = {
        "image": np.array([region.files.image for region in regions], object),
        "drift": np.array([region.signs for region in regions], object),
        "score": np.array([region.score for region in regions]),
        "count": np.array([region.count for region in regions]),
    }
    write_polygons(path, "drift", list(map(outline, regions)), fields)


def write_polygons(
    path: Path, layer: str, shapes: Sequence[tuple[Any, str]], fields: Mapping[str, NDArray[Any]]
) -> None:
    """A further layer of shapes, each with its CRS, in that of the layers which are there."""
    if not shapes:
        return
    import pyogrio.raw
    import shapely

    crs = pyogrio.read_info(path, layer=0)["crs"] if path.exists() else shapes[0][1]
    outlines = [
        shapely.transform(shape, partial(reproject, source=own, target=crs))
        for shape, own in shapes
    ]
    is_multiple = any(shape.geom_type != "Polygon" for shape in outlines)
    with _without_syncing():
        pyogrio.raw.write(
            path,
            shapely.to_wkb(outlines),
            list(fields.values()),
            list(fields),
            layer=layer,
            driver="GPKG",
            geometry_type="MultiPolygon" if is_multiple else "Polygon",
            promote_to_multi=is_multiple,
            crs=crs,
            dataset_options={"VERSION": "1.2"},
        )


@contextmanager
def _without_syncing() -> Iterator[None]:
    """Or else adding to a draft would wait until all of its points are on the disk."""
    import pyogrio

    before = pyogrio.get_gdal_config_option(option := "OGR_SQLITE_SYNCHRONOUS")
    pyogrio.set_gdal_config_options({option: False})
    try:
        yield
    finally:
        pyogrio.set_gdal_config_options({option: before})
