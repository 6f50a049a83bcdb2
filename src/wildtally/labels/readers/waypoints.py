"""Google Earth's placemarks and a GPS receiver's waypoints, among the paths that lie with them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from wildtally.labels.marks import Marks, NotLabelsError
from wildtally.labels.readers.base import LabelFile, Reader
from wildtally.labels.readers.vectors import Layer, layer_names, layer_rows, read_layer

_CRS = "EPSG:4326"


def _read_kml(file: LabelFile) -> Marks:
    """Every folder is read. Paths, overlays and outlines around placemarks are not animals."""
    layers = [read_layer(file, name) for name in layer_names(file)]
    features = np.concatenate([np.empty(0, object), *(layer.features for layer in layers)])
    points = shapely.STRtree(features[shapely.get_dimensions(features) == 0])
    parts = []
    for entry, layer in enumerate(layers):
        dimensions = shapely.get_dimensions(layer.features)
        is_animal = (dimensions == 0) | (dimensions == 2)
        around = points.query(layer.features, "contains")[0]
        is_animal[around[dimensions[around] == 2]] = False
        if "icon" in layer.fields:
            is_animal &= pd.isna(layer.fields["icon"]) | (dimensions == 0)
        if is_animal.any():
            fields = {name: values[is_animal] for name, values in layer.fields.items()}
            animals = replace(layer, features=layer.features[is_animal], fields=fields)
            parts.append(layer_rows(file, animals).assign(entry=float(entry)))
    if not parts and len(features):
        raise NotLabelsError(f"{file.path} holds only paths or overlays, and no placemark")
    nothing = Layer(features, {}, _CRS)
    rows = pd.concat(parts or [layer_rows(file, nothing)], ignore_index=True)
    return Marks(file.path, rows, "map", _CRS)


def _read_gpx(file: LabelFile) -> Marks:
    """Tracks and routes say where the observer went."""
    layer = read_layer(file, "waypoints")
    if not len(layer.features) and any(
        len(read_layer(file, name).features) for name in ("tracks", "routes")
    ):
        raise NotLabelsError(f"{file.path} holds only tracks or routes, and no waypoint")
    return Marks(file.path, layer_rows(file, layer), "map", _CRS)


KML_READER = Reader("KML", [".kml", ".kmz"], lambda _: True, _read_kml)
GPX_READER = Reader("GPX", [".gpx"], lambda _: True, _read_gpx)
