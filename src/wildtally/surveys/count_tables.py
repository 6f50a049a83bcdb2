"""Anyone's table of counts, read for scoring."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from wildtally.datasets.catalog import UNVERIFIED
from wildtally.errors import WildtallyError
from wildtally.labels.formats import TOOL_SUFFIXES, read_marks
from wildtally.labels.marks import TEXT_COLUMNS, Marks
from wildtally.labels.point_tables import POSITIONS, holds_marks, marks_in, retinanet_header
from wildtally.labels.vectors import VECTOR_SUFFIXES
from wildtally.storage.places import Place
from wildtally.storage.tables import Table, read_table

Side = Literal["truth", "predicted"]

# The first word of the count column's name, the most telling first.
_COUNT_NAMES = {
    "truth": ("truth", "true", "count", "label"),
    "predicted": ("predicted", "prediction", "predictions", "count", "label"),
}


@dataclass(frozen=True)
class Counts:
    path: Place
    rows: pd.DataFrame
    """image, and a count that is NaN where it is blank, unverified or failed."""
    from_points: bool
    """If so, an image with no animals may have no row."""
    on_map: bool = False


def read_counts(path: Place, side: Side, column: str | None = None) -> Counts:
    """A table of counts, or a file of points or boxes, whose rows are counted."""
    if path.suffix.lower() in VECTOR_SUFFIXES | TOOL_SUFFIXES or retinanet_header(path):
        return count_marks(read_marks(path))
    chosen = f"{side}_column"
    expected = (*TEXT_COLUMNS["image"], *POSITIONS, *_COUNT_NAMES[side], chosen)
    table = read_table(path, expected=expected, renames={column: chosen} if column else {})
    if column and chosen not in table.rows:
        table.require(column)
    if holds_marks(table.rows.columns) and column is None and "count" not in table.rows:
        return count_marks(marks_in(table))

    image = _column(table, TEXT_COLUMNS["image"], "images", "name it `image`")
    cure = f"choose one with `{chosen}` (--{side}-column)"
    column = _column(table, (chosen, *_COUNT_NAMES[side]), "counts", cure)
    count = table.numbers(column, whole_numbers=side == "truth")
    table.refuse(image, table.rows[image] == "", "is blank")
    if side == "truth":
        table.refuse(column, count < 0, "is negative")
        if "verified" in table.rows:
            count = count.mask(table.rows["verified"].str.lower().isin(UNVERIFIED))
    if "status" in table.rows:
        count = count.mask(table.rows["status"] == "failed")
    rows = pd.DataFrame({"image": table.rows[image], "count": count})
    known = rows.dropna().drop_duplicates()
    table.refuse(image, known["image"].duplicated(), "stands twice, with different counts")
    return Counts(path, rows, from_points=False)


def count_marks(marks: Marks) -> Counts:
    marks.require_one_observer()
    rows = marks.rows.groupby("image")["x"].count().rename("count").reset_index()
    return Counts(marks.path, rows, from_points=True, on_map=marks.space == "map")


def _column(table: Table, beginnings: tuple[str, ...], holding: str, cure: str) -> str:
    names = list(table.rows.columns)
    for beginning in beginnings:
        found = [name for name in names if name == beginning]
        found = found or [name for name in names if name.startswith(f"{beginning}_")]
        if len(found) == 1:
            return str(found[0])
        if found:
            names = found
            break
    raise WildtallyError(
        f"{table.path}: cannot tell which of {', '.join(map(repr, names))} holds the {holding}; "
        f"{cure}"
    )
