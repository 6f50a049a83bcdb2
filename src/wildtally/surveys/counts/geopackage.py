"""Detections as a GeoPackage, for a GIS."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.geometry import Georeference
from wildtally.imagery.georeferencing import reproject
from wildtally.inference.peaks import Detections
from wildtally.storage.files import whole

DetectionWriter = Callable[[str, Georeference, Detections, Sequence[str]], None]

_FIELDS = ("image", "x", "y", "score", "class")
# Each append reopens the file, and adds to its spatial index a point at a time.
_BATCH_POINTS = 200_000
_WKB_POINT = np.dtype([("is_little_endian", "u1"), ("kind", "<u4"), ("xy", "<f8", 2)])


@contextmanager
def geopackage_writer(path: Path) -> Iterator[DetectionWriter]:
    """Gathers points in one layer, in the CRS of the first scene. x and y are in pixels."""
    with ExitStack() as stack:
        layer: _Layer | None = None

        def write(
            image: str, georeference: Georeference, detections: Detections, names: Sequence[str]
        ) -> None:
            nonlocal layer
            layer = layer or _Layer(stack.enter_context(whole(path)), georeference.crs)
            layer.add(image, georeference, detections, names)

        yield write
        if layer:
            layer.flush()


class _Layer:
    def __init__(self, path: Path, crs: str) -> None:
        self._path, self._crs = path, crs
        self._waiting: list[tuple[NDArray[Any], ...]] = []
        self._waiting_points = 0

    def add(
        self, image: str, georeference: Georeference, detections: Detections, names: Sequence[str]
    ) -> None:
        if self._waiting and len(detections) == 0:
            return
        on_map = georeference.to_map(detections.xy)
        self._waiting.append(
            (
                reproject(on_map, source=georeference.crs, target=self._crs),
                np.full(len(detections), image, dtype=object),
                *detections.xy.T,
                detections.scores,
                np.array(names or [""], dtype=object)[detections.classes],
            )
        )
        self._waiting_points += len(detections)
        if self._waiting_points >= _BATCH_POINTS:
            self.flush()

    def flush(self) -> None:
        import pyogrio.raw

        if not self._waiting:
            return
        xy, *fields = (np.concatenate(column) for column in zip(*self._waiting, strict=True))
        pyogrio.raw.write(
            self._path,
            _as_wkb(xy),
            fields,
            _FIELDS,
            layer="detections",
            driver="GPKG",
            geometry_type="Point",
            crs=self._crs,
            append=self._path.exists(),
            dataset_options={"VERSION": "1.2"},  # Older QGIS warns of the later versions.
        )
        self._waiting, self._waiting_points = [], 0


def _as_wkb(xy: NDArray[np.float64]) -> NDArray[np.object_]:
    """Shapely would first make a geometry of each, which takes as long as writing them."""
    points = np.ones(len(xy), _WKB_POINT)
    points["xy"] = xy
    return points.view(f"V{_WKB_POINT.itemsize}").astype(object)
