"""One animal, as a reader hands it over: a point, a box or an outline."""

import math
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

# In a file that we exported, this field leads from each picture back to the image that it shows.
SOURCE_FIELD = "wildtally_image"


class Shape(NamedTuple):
    x: float
    y: float
    width: float = math.nan
    height: float = math.nan


NOTHING_FOUND = Shape(math.nan, math.nan)


class Mark(NamedTuple):
    image: str
    shape: Shape
    kind: str = ""
    observer: str = ""
    frame: tuple[float, float] = (0, 0)
    """The width and height that the tool took the image to have, if it says."""
    as_stored: bool = False
    """The tool ignores a photo's EXIF rotation."""
    score: float = math.nan


def point(x: Any, y: Any) -> Shape:
    return Shape(number(x), number(y))


def box(*corners: Any) -> Shape:
    """
    >>> box("0", "2", "4", "8")
    Shape(x=2.0, y=5.0, width=4.0, height=6.0)
    """
    left, top, right, bottom = map(number, corners)
    return Shape((left + right) / 2, (top + bottom) / 2, abs(right - left), abs(bottom - top))


def outline(vertices: Any, *, closed: bool = True) -> Shape:
    """A polygon or a line stands for the point at its centre."""
    xy = np.array([point(x, y)[:2] for x, y in vertices]).reshape(-1, 2)
    width, height = np.ptp(xy, axis=0).tolist()
    if not width and not height:
        return Shape(*xy[0].tolist())
    figure = shapely.Polygon(xy) if closed and len(xy) > 2 else shapely.LineString(xy)
    centre = shapely.make_valid(figure).centroid
    return Shape(centre.x, centre.y, *((width, height) if closed else ()))


def number(value: Any) -> float:
    if not math.isfinite(result := float(value)):
        raise ValueError(f"{value!r} is not a number")
    return result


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
