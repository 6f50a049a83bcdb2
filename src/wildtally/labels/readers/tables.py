"""Tables of points, boxes or shapes, in pixels. A row with none says "looked, and found none"."""

import re
from collections.abc import Container, Mapping, Sequence

import pandas as pd
import shapely

from wildtally.errors import WildtallyError
from wildtally.labels.marks import TEXT_COLUMNS, Marks, mark_rows
from wildtally.labels.readers.mark import centres
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import ColumnError, Table, first_row, read_table

POINT = ("x", "y")
BOX = ("xmin", "ymin", "xmax", "ymax")
GEOMETRY = "geometry"
POSITIONS = (*POINT, *BOX, GEOMETRY)
_RETINANET = ("image", *BOX, "class")


def read_point_table(
    path: AnyPath, *, header: Sequence[str] | None = None, columns: Mapping[str, str] | None = None
) -> Marks:
    renames = {theirs: ours for ours, theirs in (columns or {}).items()}
    try:
        table = read_table(path, expected=POSITIONS, header=header, renames=renames)
    except ColumnError as error:
        if header or not (header := retinanet_header(path)):
            raise ColumnError(
                f"{error}. In a study, give `columns` or `header` beside the labels' `path`"
            ) from None
        table = read_table(path, expected=BOX, header=header)
    table.require(*renames.values())
    return marks_in(table)


def retinanet_header(path: AnyPath) -> list[str] | None:
    """keras-retinanet's table has no header. Any further columns are passed over."""
    cells = first_row(path)
    extra = len(cells) - len(_RETINANET)
    if extra >= 0 and re.fullmatch(r".+\.[a-zA-Z]\w{1,3}(\n[\d.,-]*){4}", "\n".join(cells[:5])):
        return [*_RETINANET, *[""] * extra]
    return None


def holds_marks(columns: Container[str]) -> bool:
    """A table of counts may have a geometry too, so that tells only in DeepForest's layout."""
    is_deepforest = GEOMETRY in columns and "image_path" in columns and "count" not in columns
    return is_deepforest or any(all(name in columns for name in names) for names in (POINT, BOX))


def marks_in(table: Table) -> Marks:
    names_images = any(name in table.rows for name in TEXT_COLUMNS["image"])
    numbers = _shapes(table) if names_images and _needs_geometry(table) else _coordinates(table)
    has_any = numbers["x"].notna()
    if has_any.sum() > 2 and all(0 < numbers[name].abs().max() < 1 for name in POINT):
        raise WildtallyError(
            f"every coordinate in {table.path} is below 1: give pixels, not fractions of the image"
        )
    if "score" in table.rows:
        numbers["score"] = table.numbers("score").loc[numbers.index].to_numpy()
    rows = mark_rows(table.path, dict(numbers.items()), table.rows.loc[numbers.index])
    return Marks(table.path, rows if names_images else rows[has_any.to_numpy()], "pixels")


def _needs_geometry(table: Table) -> bool:
    """DeepForest writes a box both ways, and a polygon only as a geometry."""
    if GEOMETRY not in table.rows:
        return False
    given = table.rows.filter([*POINT, *BOX])
    return given.empty or bool(((given == "").all(axis=1) & (table.rows[GEOMETRY] != "")).any())


def _shapes(table: Table) -> pd.DataFrame:
    text = table.rows[GEOMETRY]
    has_coordinates = (table.rows.filter([*POINT, *BOX]) != "").any(axis=1)
    table.refuse(GEOMETRY, has_coordinates & (text == ""), "is blank, though other rows need it")
    # Collections are not parsed: they can be nested without end.
    known = text.str.match(r"(MULTI)?(POINT|LINESTRING|POLYGON)", case=False)
    features = shapely.from_wkt(text.where(known, "").to_numpy(object), on_invalid="fix")
    unread = (text != "") & shapely.is_missing(features)
    table.refuse(GEOMETRY, unread, "is not a point or a polygon in WKT, such as POINT (10 20)")
    features[(shapely.bounds(features) == 0).all(axis=1)] = None  # The box of an empty image.
    feature, numbers = centres(features)
    return pd.DataFrame(numbers, index=text.index[feature])


def _coordinates(table: Table) -> pd.DataFrame:
    is_boxes = all(name in table.rows for name in BOX) or (
        "x" not in table.rows and any(name in table.rows for name in BOX)
    )
    columns = BOX if is_boxes else POINT
    table.require(*columns)
    values = {name: table.numbers(name) for name in columns}
    if is_boxes:  # DeepForest writes an empty image as a box of four zeros.
        zeros = (pd.DataFrame(values) == 0).all(axis=1)
        values = {name: value.mask(zeros) for name, value in values.items()}
    has_any = pd.DataFrame(values).notna().any(axis=1)
    for name, value in values.items():
        table.refuse(name, has_any & value.isna(), "is blank, though the row has other coordinates")

    if not is_boxes:
        return pd.DataFrame(values)
    xmin, ymin, xmax, ymax = values.values()
    table.refuse("xmax", xmax < xmin, "is less than xmin: give corners, not a width")
    table.refuse("ymax", ymax < ymin, "is less than ymin: give corners, not a height")
    centre = {"x": (xmin + xmax) / 2, "y": (ymin + ymax) / 2}
    return pd.DataFrame({**centre, "width": xmax - xmin, "height": ymax - ymin})
