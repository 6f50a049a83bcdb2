"""Whether a count's map of detections has been edited, where no digest of it was kept."""

import numpy as np
import pandas as pd
import pyogrio.raw
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from wildtally.counting.duplicates import without_copies
from wildtally.imagery.geo import reproject
from wildtally.inference.counter import POINT_COLUMNS
from wildtally.storage.paths import AnyPath
from wildtally.storage.transfers import on_disk


def has_corrections(geopackage: AnyPath, detections: AnyPath, counts: AnyPath) -> bool:
    """The table was written from the same points. What cannot be compared counts as edited."""
    try:
        with on_disk(geopackage) as file:
            about, _, shapes, fields = pyogrio.raw.read(file, layer="detections")
        table, images = _read(detections), without_copies(_read(counts))["image"]
        table = table[(table["map_x"] != "") & table["image"].isin(images)]
        if tuple(about["fields"]) != POINT_COLUMNS or list(fields[-1]) != table["class"].tolist():
            return True
        points = shapely.get_coordinates(shapely.from_wkb(shapes))
        is_in_place = _agree(points, table[["map_x", "map_y"]])
        if not is_in_place.all() and (table["longitude"] != "").all():
            # Scenes in another CRS than the first were reprojected for the map.
            degrees = reproject(points, source=about["crs"], target="EPSG:4326")
            is_in_place |= _agree(degrees, table[["longitude", "latitude"]])
        return not is_in_place.all()
    except (DataSourceError, DataLayerError, FileNotFoundError, KeyError, ValueError):
        return True


def _read(table: AnyPath) -> pd.DataFrame:
    with on_disk(table) as file:
        return pd.read_csv(file, dtype="str", keep_default_na=False)


def _agree(points: np.typing.NDArray[np.float64], written: pd.DataFrame) -> pd.Series:
    return ((written.astype(float) - points).abs() < 1e-7).all(axis=1)
