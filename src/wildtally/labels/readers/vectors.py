"""Shapefiles, GeoJSON and GeoPackages."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import shapely
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS
from pyproj.exceptions import CRSError

from wildtally.errors import WildtallyError
from wildtally.labels.marks import TEXT_COLUMNS, Marks, mark_rows
from wildtally.labels.readers.mark import centres

VECTOR_SUFFIXES = {".shp", ".geojson", ".json", ".gpkg"}
SHAPEFILE_PARTS = {".shx", ".dbf", ".prj", ".cpg", ".qpj", ".qix", ".qmd", ".sbn", ".sbx"}
_WANTED = {"score", *(name for names in TEXT_COLUMNS.values() for name in names)}


def read_vectors(
    path: Path, *, crs: str | None = None, columns: Mapping[str, str] | None = None
) -> Marks:
    """Rows are features, from 1. `crs` serves if the file states none."""
    try:
        layers = [name for name, kind in pyogrio.list_layers(path) if kind]
        # `count` maps drift beside its points, which people correct and hand back as labels.
        layers = ["detections"] if set(layers) == {"detections", "drift"} else layers
        if len(layers) != 1:
            raise WildtallyError(
                f"{path} has {len(layers)} layers ({', '.join(layers)}): "
                "export the one with the labels to a file of its own"
            )
        meta, _, wkb, fields = pyogrio.raw.read(path, layer=layers[0], force_2d=True)
    except (DataSourceError, DataLayerError) as error:
        raise WildtallyError(f"cannot read {path} as a vector file: {error}") from None

    features = shapely.from_wkb(wkb, on_invalid="fix")
    feature, numbers = centres(features)
    named = {name.lower(): values for name, values in zip(meta["fields"], fields, strict=True)}
    for ours, theirs in (columns or {}).items():
        if len(features) and theirs.lower() not in named:
            raise WildtallyError(f"{path} has no attribute {theirs!r}; it has {', '.join(named)}")
        named[ours] = named.get(theirs.lower(), np.empty(0))
    attributes = pd.DataFrame(
        {name: _as_text(values[feature]) for name, values in named.items() if name in _WANTED},
        index=feature + 1,
        dtype="str",
    )
    x, y = numbers["x"], numbers["y"]
    if "score" in attributes:
        numbers["score"] = pd.to_numeric(attributes["score"], errors="coerce")
    stated = meta["crs"] if meta["crs"] and _can_hold(meta["crs"], x, y) else None
    if stated is None and crs is not None and not _can_hold(crs, x, y):
        raise WildtallyError(f"the coordinates in {path} cannot be in {crs}: name its own CRS")
    return Marks(path, mark_rows(path, numbers, attributes), "map", stated or crs)


def _can_hold(crs: str, x: NDArray[np.float64], y: NDArray[np.float64]) -> bool:
    """GeoJSON that states no CRS is given longitude and latitude, even if it holds metres."""
    try:
        system = CRS(crs)
    except CRSError:
        raise WildtallyError(f"{crs!r} is not a CRS: give a code such as EPSG:32724") from None
    if system.is_geographic:
        return not ((np.abs(x) > 360) | (np.abs(y) > 90)).any()
    return system.is_projected


def _as_text(values: NDArray[np.generic]) -> list[str]:
    # A column of whole numbers arrives as floats if it has a blank, and 2020.0 is no season.
    return [
        "" if pd.isna(value) else f"{value:.15g}" if type(value) is float else str(value).strip()
        for value in values.tolist()
    ]
