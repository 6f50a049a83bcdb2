"""Shapefiles, GeoJSON and GeoPackages."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyogrio
import shapely
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS
from pyproj.exceptions import CRSError

from wildtally.errors import WildtallyError
from wildtally.labels.marks import PIXELS, TEXT_COLUMNS, Marks, ambiguous, mark_rows
from wildtally.labels.readers.base import LabelFile, Reader, centres
from wildtally.storage.listing import beside
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import ColumnError

_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg", ".qpj", ".qix", ".qmd", ".sbn", ".sbx")
_WANTED = {"score", *(name for names in TEXT_COLUMNS.values() for name in names)}


@dataclass(frozen=True)
class Layer:
    features: NDArray[np.object_]
    fields: dict[str, NDArray[np.generic]]
    crs: str | None


def layer_names(file: LabelFile) -> list[str]:
    """Those that hold features, or the one that the user has chosen."""
    with _reading(file):
        names = [name for name, kind in pyogrio.list_layers(file.local) if kind]
    if (chosen := file.source.layer) and chosen not in names:
        raise ColumnError(f"{file.path} has no layer {chosen!r}; it has {', '.join(names)}")
    return [chosen] if chosen else names


def read_layer(file: LabelFile, name: str) -> Layer:
    with _reading(file):
        meta, _, wkb, fields = pyogrio.raw.read(file.local, layer=name, force_2d=True)
    named = {name.lower(): values for name, values in zip(meta["fields"], fields, strict=True)}
    return Layer(shapely.from_wkb(wkb, on_invalid="fix"), named, meta["crs"])


def layer_rows(file: LabelFile, layer: Layer) -> pd.DataFrame:
    """Rows are features, from 1."""
    feature, numbers = centres(layer.features)
    named = dict(layer.fields)
    for ours, theirs in file.source.columns.items():
        if len(feature) and theirs.lower() not in named:
            raise ColumnError(f"{file.path} has no attribute {theirs!r}; it has {', '.join(named)}")
        named[ours] = named.get(theirs.lower(), np.empty(0))
    attributes = pd.DataFrame(
        {name: _as_text(values[feature]) for name, values in named.items() if name in _WANTED},
        index=feature + 1,
        dtype="str",
    )
    if "score" in attributes:
        numbers["score"] = pd.to_numeric(attributes["score"], errors="coerce")
    return mark_rows(file.path, numbers, attributes)


def parse_crs(crs: str) -> CRS:
    try:
        return CRS(crs)
    except CRSError:
        raise WildtallyError(f"{crs!r} is not a CRS: give a code such as EPSG:32724") from None


def can_hold(crs: str, rows: pd.DataFrame) -> bool:
    """GeoJSON that states no CRS is given longitude and latitude, even if it holds metres."""
    if (system := parse_crs(crs)).is_geographic:
        return not ((rows["x"].abs() > 360) | (rows["y"].abs() > 90)).any()
    return system.is_projected


def _read(file: LabelFile) -> Marks:
    names, given = layer_names(file), None if file.source.crs == PIXELS else file.source.crs
    # `count` maps drift beside its points, which people correct and hand back as labels.
    names = ["detections"] if set(names) == {"detections", "drift"} else names
    if not names:
        raise WildtallyError(f"{file.path} has no layer of points or polygons")
    if len(names) > 1:
        raise ambiguous(
            f"{file.path} has {len(names)} layers ({', '.join(names)})",
            {f"layer={names[0]}": "or the name of whichever holds the labels"},
        )
    layer = read_layer(file, names[0])
    rows = layer_rows(file, layer)
    stated = layer.crs if layer.crs and can_hold(layer.crs, rows) else None
    if stated is None and given is not None and not can_hold(given, rows):
        raise WildtallyError(
            f"the coordinates in {file.path} cannot be in {given}: name its own CRS"
        )
    return Marks(file.path, rows, "map", stated or given)


@contextmanager
def _reading(file: LabelFile) -> Iterator[None]:
    try:
        yield
    except (DataSourceError, DataLayerError) as error:
        raise WildtallyError(f"cannot read {file.path} as a vector file: {error}") from None


def _as_text(values: NDArray[np.generic]) -> list[str]:
    # A column of whole numbers arrives as floats if it has a blank, and 2020.0 is no season.
    return [
        "" if pd.isna(value) else f"{value:.15g}" if type(value) is float else str(value).strip()
        for value in values.tolist()
    ]


def _parts(path: AnyPath) -> list[AnyPath]:
    parts = _SHAPEFILE_PARTS if path.suffix.lower() == ".shp" else ()
    return beside(path, [path.stem + spelt for part in parts for spelt in (part, part.upper())])


READER = Reader(
    "GeoJSON",
    [".shp", ".geojson", ".json", ".gpkg"],
    lambda file: file.path.suffix.lower() != ".json" or file.has_keys("type"),
    _read,
    companions=_parts,
    is_companion=lambda name: name.endswith((*_SHAPEFILE_PARTS, ".shp.xml")),
)
