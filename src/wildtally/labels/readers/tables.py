"""Tables of points, boxes or shapes. A row with none says "looked, and found none"."""

import re
from collections.abc import Container
from dataclasses import replace

import pandas as pd
import shapely

from wildtally.imagery.formats import IMAGE_SUFFIXES
from wildtally.labels.marks import (
    CHECKED_AREA,
    EITHER,
    SPLIT_NAMES,
    TEXT_COLUMNS,
    Marks,
    NotLabelsError,
    ambiguous,
    mark_rows,
)
from wildtally.labels.readers.base import LabelFile, Reader, centres
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import (
    EXCEL_SUFFIXES,
    OTHER_SPREADSHEETS,
    ColumnError,
    Table,
    first_row,
    read_table,
)
from wildtally.study.settings import LabelSource

POINT = ("x", "y")
BOX = ("xmin", "ymin", "xmax", "ymax")
GEOMETRY = "geometry"
_HERDNET_BOX = ("x_min", "y_min", "x_max", "y_max")
POSITIONS = (*POINT, *BOX, *_HERDNET_BOX, GEOMETRY)
MAPPABLE = (*TEXT_COLUMNS, *POINT, *BOX, GEOMETRY, "score")
_RETINANET = ("image", *BOX, "class")
# Of TensorFlow's object detection, which Roboflow exports. The size is the image's.
_TENSORFLOW = ["filename", "width", "height", "class", *BOX]
_IMAGEJ_RESULTS = {"area", "mean"}

_IMAGE_COLUMN = re.compile(
    r"(source_?|base_?)?(image|img|photo|photograph|pic|picture|frame|tile|scene|file|path)s?"
    r"_?(id|name|file|filename|path|no|nr|num|number)?"
)
_IMAGE_NAME = rf"(?i).+({'|'.join(map(re.escape, IMAGE_SUFFIXES))})(:.*)?"
_CAMERA_NAME = r"\S*[A-Za-z][_-]?\d{4,}\S*"


class NoPositionsError(ColumnError, NotLabelsError):
    """A table has no columns of coordinates."""


def label_table(path: AnyPath, source: LabelSource) -> Table:
    """Under our names for the columns that the user has mapped."""
    renames = {theirs: ours for ours, theirs in source.columns.items()}
    try:
        table = read_table(path, expected=POSITIONS, header=source.header, renames=renames)
    except ColumnError as error:
        if source.header or not (header := retinanet_header(path)):
            raise _no_positions(error) from None
        table = read_table(path, expected=BOX, header=header)
    table.require(*renames.values())
    return table


def retinanet_header(path: AnyPath) -> list[str] | None:
    """keras-retinanet's table has no header, and people add columns of their own."""
    cells = first_row(path)
    known = len(_RETINANET)
    if len(cells) >= known and re.fullmatch(
        r".+\.[a-zA-Z]\w{1,3}(\n[\d.,-]*){4}", "\n".join(cells[:5])
    ):
        return [*_RETINANET, *(f"column_{n + 1}" for n in range(known, len(cells)))]
    return None


def holds_marks(columns: Container[str]) -> bool:
    """A table of counts may have a geometry too, so that tells only in DeepForest's layout."""
    is_deepforest = GEOMETRY in columns and "image_path" in columns and "count" not in columns
    layouts = (POINT, BOX, _HERDNET_BOX)
    return is_deepforest or any(all(name in columns for name in names) for names in layouts)


def _read(file: LabelFile) -> Marks:
    table = label_table(file.local, file.source)
    is_herdnet = {"images", "labels"} <= set(table.rows)
    # These programs may have ignored EXIF. Any other table is upright, as our own are.
    is_from_tool = is_herdnet or set(table.rows) >= _IMAGEJ_RESULTS
    table = _in_our_names(table, is_herdnet=is_herdnet)
    names_images = any(name in table.rows for name in TEXT_COLUMNS["image"])
    numbers = _shapes(table) if names_images and _needs_geometry(table) else _coordinates(table)
    for name in table.rows.columns.intersection(TEXT_COLUMNS["image"]):
        is_sum = table.rows[name].str.fullmatch(r"(?i)(grand )?totals?:?|sum")
        table.refuse(name, is_sum, "is a row of sums: remove it")
    if not names_images and not file.source.image:
        _require_no_image_column(table)
    if is_herdnet:  # Its class 0 is the background.
        numbers = numbers.mask(
            (numbers["x"] == 0) & (numbers["y"] == 0) & (table.rows["labels"] == "0")
        )
    extras = {"score": "score"} if "score" in table.rows else {}
    if list(table.rows) == _TENSORFLOW:
        extras |= {"frame_width": "width", "frame_height": "height"}
    for ours, theirs in extras.items():
        numbers[ours] = table.numbers(theirs).loc[numbers.index].to_numpy()
    if is_from_tool:
        numbers["shown"] = EITHER
    rows = mark_rows(table.path, dict(numbers.items()), table.rows.loc[numbers.index])
    if CHECKED_AREA in table.rows:
        table.require("image")
        rows = rows.assign(**{k: v[numbers.index].array for k, v in _checked_ground(table).items()})
        return Marks(file.path, rows, "pixels", lists_visits=True)
    return Marks(file.path, rows if names_images else rows[rows["x"].notna()], "unstated")


def _checked_ground(table: Table) -> dict[str, pd.Series]:
    """Only here is `split` read. Other programs' tables may have one that is not meant for us."""
    text = table.rows[CHECKED_AREA]
    polygons = text.where(text.str.match(r"(MULTI)?POLYGON", case=False), "").to_numpy(object)
    is_sound = shapely.is_valid(shapely.from_wkt(polygons, on_invalid="ignore"))
    table.refuse(CHECKED_AREA, (text != "") & ~is_sound, "is not a whole polygon in WKT")
    words = table.rows.reindex(columns=["split"], fill_value="")["split"].str.lower()
    if (is_unknown := ~words.isin(list(SPLIT_NAMES))).any():
        table.refuse("split", is_unknown, "should be train, val, test or blank")
    return {CHECKED_AREA: text, "split": words.map(SPLIT_NAMES)}


def _in_our_names(table: Table, *, is_herdnet: bool) -> Table:
    theirs = dict(zip(BOX, _HERDNET_BOX, strict=True))
    if is_herdnet:
        theirs |= {"score": "scores", "class": "species" if "species" in table.rows else "labels"}
    found = {
        ours: table.rows[name]
        for ours, name in theirs.items()
        if name in table.rows and ours not in table.rows
    }
    if "class" in found:  # Its numbers are written as 1.0 where some row has none.
        found["class"] = found["class"].str.removesuffix(".0")
    return replace(table, rows=table.rows.assign(**found)) if found else table


def _require_no_image_column(table: Table) -> None:
    """Were it passed over, the points of all images would be taken to lie on one."""
    for name in table.rows.columns.difference([*POSITIONS, "observer", "site"], sort=False):
        cells = table.rows[name][table.rows[name] != ""]
        values = cells.drop_duplicates()
        # The ids of animals look like the names that cameras give, but none stands twice.
        are_cameras = 1 < len(values) < len(cells) and values.str.fullmatch(_CAMERA_NAME).all()
        are_files = values.str.fullmatch(_IMAGE_NAME).any()
        if len(values) and (_IMAGE_COLUMN.fullmatch(name) or are_files or are_cameras):
            raise ambiguous(
                f"{table.path} has no column `image`, but its column {name!r} may name images, "
                f"such as {values.iloc[0]!r}",
                {
                    f"columns.image={name}": "if it does",
                    "image=NAME": "if all of the points are on one image",
                },
            )


def _no_positions(error: ColumnError) -> NoPositionsError:
    return NoPositionsError(
        f"{error}. In a study, give `columns` or `header` beside the labels' `path`. "
        "`score` and `observers` take them as in --set columns.x=NAME"
    )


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
    try:
        table.require(*columns)
    except ColumnError as error:
        raise _no_positions(error) from None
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


READER = Reader(
    "a table",
    [".csv", ".tsv", ".txt", *EXCEL_SUFFIXES, *OTHER_SPREADSHEETS],
    lambda _: True,
    _read,
)
