"""A detector's points, written as they come: a table for all, and a GeoPackage for scenes."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from wildtally.errors import ImageError
from wildtally.inference.counter import Tally
from wildtally.inference.peaks import Detections
from wildtally.storage.results import DETECTIONS, GEOPACKAGE
from wildtally.storage.tables import column_writer

_COLUMNS = ["image", "x", "y", "score", "class", "map_x", "map_y", "longitude", "latitude"]
# A row takes ten times the memory of its point, and a scene can hold millions.
_AT_A_TIME = 100_000


@contextmanager
def detection_writer(
    folder: Path, classes: Sequence[str]
) -> Iterator[Callable[[Tally, bool], None]]:
    """A copy's points are in the table, which is by image, but not on the map a second time."""
    from wildtally.surveys.counts.geopackage import geopackage_writer

    with (
        column_writer(folder / DETECTIONS, _COLUMNS) as write_columns,
        geopackage_writer(folder / GEOPACKAGE) as write_layer,
    ):

        def write(tally: Tally, is_copy: bool) -> None:
            assert tally.detections is not None
            rows = np.arange(len(tally.detections))
            for part in np.array_split(rows, 1 + len(rows) // _AT_A_TIME):
                write_part(tally, tally.detections[part], is_copy)

        def write_part(tally: Tally, found: Detections, is_copy: bool) -> None:
            image = tally.target.files.image
            placed = np.full((len(found), 4), math.nan)
            if place := tally.facts.georeference:
                from wildtally.imagery.georeferencing import reproject

                if not is_copy:
                    write_layer(image, place, found, classes)
                placed[:, :2] = (on_map := place.to_map(found.xy)).round(8)
                with suppress(ImageError):  # A site's own grid has no longitudes.
                    placed[:, 2:] = reproject(on_map, source=place.crs, target="EPSG:4326").round(8)
            scored = np.column_stack([found.xy.round(2), found.scores.astype(float).round(4)])
            images = np.full(len(found), image, object)
            write_columns([images, *scored.T, np.array(classes, object)[found.classes], *placed.T])

        yield write
