"""Tables of points or boxes, in pixels. A row without coordinates says "looked, and found none"."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from wildtally.errors import WildtallyError
from wildtally.labels.marks import TEXT_COLUMNS, Marks, mark_rows
from wildtally.storage.places import Place
from wildtally.storage.tables import ColumnError, Table, first_row, read_table

POINT = ("x", "y")
BOX = ("xmin", "ymin", "xmax", "ymax")
_RETINANET = ("image", *BOX, "class")


def read_point_table(
    path: Place, *, header: Sequence[str] | None = None, columns: Mapping[str, str] | None = None
) -> Marks:
    renames = {theirs: ours for ours, theirs in (columns or {}).items()}
    try:
        table = read_table(path, expected=(*POINT, *BOX), header=header, renames=renames)
    except ColumnError as error:
        if header or not (header := retinanet_header(path)):
            raise ColumnError(
                f"{error}. In a study, give `columns` or `header` beside the labels' `path`"
            ) from None
        table = read_table(path, expected=BOX, header=header)
    table.require(*renames.values())
    return marks_in(table)


def retinanet_header(path: Place) -> list[str] | None:
    """keras-retinanet's table has no header. Any further columns are passed over."""
    cells = first_row(path)
    extra = len(cells) - len(_RETINANET)
    if extra >= 0 and re.fullmatch(r".+\.[a-zA-Z]\w{1,3}(\n[\d.,-]*){4}", "\n".join(cells[:5])):
        return [*_RETINANET, *[""] * extra]
    return None


def marks_in(table: Table) -> Marks:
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

    numbers = values
    if is_boxes:
        xmin, ymin, xmax, ymax = values.values()
        table.refuse("xmax", xmax < xmin, "is less than xmin: give corners, not a width")
        table.refuse("ymax", ymax < ymin, "is less than ymin: give corners, not a height")
        numbers = {"x": (xmin + xmax) / 2, "y": (ymin + ymax) / 2}
        numbers |= {"width": xmax - xmin, "height": ymax - ymin}
    if has_any.sum() > 2 and all(0 < numbers[name].abs().max() < 1 for name in POINT):
        raise WildtallyError(
            f"every coordinate in {table.path} is below 1: give pixels, not fractions of the image"
        )
    if "score" in table.rows:
        numbers["score"] = table.numbers("score")

    rows = mark_rows(table.path, numbers, table.rows)
    if not any(name in table.rows for name in TEXT_COLUMNS["image"]):
        rows = rows[has_any.to_numpy()]
    return Marks(table.path, rows, "pixels")
