"""Points, boxes and polygons as marks. A polygon stands for the point at its centre."""

import numpy as np
import shapely
from numpy.typing import NDArray


def centres(
    features: NDArray[np.object_],
) -> tuple[NDArray[np.intp], dict[str, NDArray[np.float64]]]:
    """Each mark's feature, and its x, y, width and height. A multipoint is several marks."""
    several = shapely.get_type_id(features) == shapely.GeometryType.MULTIPOINT
    parts, part_of = shapely.get_parts(features[several], return_index=True)
    feature = np.concatenate([np.flatnonzero(~several), np.flatnonzero(several)[part_of]])
    shapes = np.concatenate([features[~several], parts])

    x, y = shapely.bounds(shapely.centroid(shapes))[:, :2].T
    left, bottom, right, top = shapely.bounds(shapes).T
    width, height = np.where(shapely.area(shapes) > 0, [right - left, top - bottom], np.nan)
    return feature, {"x": x, "y": y, "width": width, "height": height}
