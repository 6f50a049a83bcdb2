"""The image table, from a file, a folder or a glob."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple

import pandas as pd

from wildtally.errors import WildtallyError
from wildtally.imagery.bands import listed_bands
from wildtally.imagery.image import ImageFiles
from wildtally.imagery.inventory import Entry, take_inventory
from wildtally.labels.marks import PLACE_COLUMNS, SPLIT_NAMES, tidy_names
from wildtally.progress import note
from wildtally.results import PassedOver
from wildtally.storage.listing import resolve, snapshot
from wildtally.storage.paths import AnyPath, as_path
from wildtally.storage.tables import (
    BLANKS,
    EXCEL_SUFFIXES,
    OTHER_SPREADSHEETS,
    ColumnError,
    Table,
    read_table,
)
from wildtally.study.base import parse_resolution_m
from wildtally.study.inputs import PATH_COLUMNS

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *EXCEL_SUFFIXES, *OTHER_SPREADSHEETS)
_TEXT_COLUMNS = (*PLACE_COLUMNS, "group")
_ONLY_FOR_COUNTING = ("band_order", "value_scale", "animal_scale")
STATED_COLUMNS = (*_ONLY_FOR_COUNTING, "resolution_m")
"""How to read a file, where it does not say."""
COLUMNS = (*PATH_COLUMNS, *_TEXT_COLUMNS, *STATED_COLUMNS, "count", "verified", "split")

_MOST_RESCALED = 20

UNVERIFIED = ["false", "no", "n", "0", "0.0"]
_VERIFIED = {
    **dict.fromkeys(["", "true", "yes", "y", "1", "1.0"], True),
    **dict.fromkeys(UNVERIFIED, False),
}


class Listed(NamedTuple):
    images: pd.DataFrame
    """With absolute paths, `origin` to say where each was named, and any `refusal` of it."""
    passed_over: list[PassedOver]


def list_images(source: str, columns: Mapping[str, str] | None = None) -> pd.DataFrame:
    return list_source(source, columns).images


@snapshot()
def list_source(source: str, columns: Mapping[str, str] | None = None) -> Listed:
    if unknown := set(columns or {}) - set(COLUMNS):
        raise WildtallyError(f"`columns` maps {min(unknown)!r}; it can map {', '.join(COLUMNS)}")
    if not is_table(source):
        return list_files([source])
    table = _read_image_table(as_path(source), columns or {})
    if table.rows.empty:
        raise WildtallyError(f"there are no images in {source}")
    origins = [f"{table.path}, row {row}" for row in table.rows.index]
    return Listed(_tidied(table).assign(origin=origins, refusal=""), [])


@snapshot()
def list_files(sources: Sequence[str]) -> Listed:
    """The same for files, folders and globs, of which a shell may hand over thousands."""
    inventory = take_inventory(sources)
    return Listed(as_rows(inventory.imagery), inventory.passed_over)


def as_rows(found: Sequence[Entry]) -> pd.DataFrame:
    rows = pd.DataFrame([{**one.names, "image": str(one.path)} for one in found]).fillna("")
    refusals = [one.problem and f"{one.path} {one.problem}" for one in found]
    return _tidied(Table(found[0].path, rows)).assign(origin="", refusal=refusals)


def is_table(source: str) -> bool:
    return source.lower().endswith(TABLE_SUFFIXES)


def _tidied(table: Table) -> pd.DataFrame:
    listed = table.rows.reindex(columns=COLUMNS, fill_value="").astype("str")
    refuse = Table(table.path, listed).refuse
    refuse("image", listed["image"] == "", "is blank")
    for column in PATH_COLUMNS:
        on_drive = listed[column].str.match(r"[A-Za-z]:[\\/]|\\\\")
        refuse(column, on_drive, "is on a Windows drive: give it from the table's own folder")
        paths = listed[column].mask(
            listed[column].str.lower().isin(BLANKS) & (column != "image"), ""
        )
        listed[column] = [text and resolve(text, table.path.parent) for text in paths]
    for column in _TEXT_COLUMNS:
        listed[column] = tidy_names(listed[column])
    listed["band_order"] = listed["band_order"].mask(
        listed["band_order"].str.lower().isin(BLANKS), ""
    )
    for column, kind in [
        ("value_scale", "a factor"),
        ("animal_scale", "a factor"),
        ("resolution_m", "metres"),
    ]:
        if (listed[column] != "").any():
            numbers = Table(table.path, listed).numbers(column)
            refuse(column, numbers <= 0, f"should be {kind} above 0")
            listed[column] = as_cells(numbers)
            if column == "animal_scale":
                refuse(
                    column, numbers < 1 / _MOST_RESCALED, f"should be above {1 / _MOST_RESCALED}"
                )
    return listed


def as_cells(numbers: Iterable[float]) -> list[str]:
    return [repr(float(number)) if number > 0 else "" for number in numbers]


def with_stated(
    images: pd.DataFrame,
    *,
    band_order: str | Sequence[str] | None = None,
    value_scale: float | None = None,
    resolution: str | None = None,
    animal_scale: float | None = None,
) -> pd.DataFrame:
    """The image table with these in each row that does not state its own."""
    names = band_order if isinstance(band_order, str) else ",".join(band_order or ())
    scale = "" if value_scale is None else repr(_factor(value_scale))
    metres = "" if resolution is None else repr(parse_resolution_m(resolution))
    stated = {"band_order": names, "value_scale": scale, "resolution_m": metres}
    if animal_scale is not None:
        if not 1 / _MOST_RESCALED <= animal_scale <= _MOST_RESCALED:
            raise WildtallyError(
                f"the animal scale is a factor, such as 0.5 for animals that appear half as large "
                f"as in training: not {animal_scale:g}"
            )
        stated["animal_scale"] = repr(float(animal_scale))
    return images.replace({column: {"": text} for column, text in stated.items()})


def files_of_row(row: Any) -> ImageFiles:
    """From a row of an image table, whose cells are text."""
    return ImageFiles(
        row.image,
        row.pan or None,
        row.mask or None,
        band_order=listed_bands(row.band_order),
        value_scale=_factor(row.value_scale) if row.value_scale else None,
        resolution_m=float(row.resolution_m) if row.resolution_m else None,
        animal_scale=float(row.animal_scale) if row.animal_scale else None,
    )


def _factor(value: str | float) -> float:
    with suppress(ValueError):
        if 0 < float(value) < math.inf:
            return float(value)
    raise WildtallyError(f"the value scale should be a factor above 0, such as 10000: not {value}")


def read_catalog(source: str, columns: Mapping[str, str]) -> pd.DataFrame:
    """The image table with its counts, splits and flags read as such."""
    images = list_images(source, columns)
    if refusal := next(filter(None, images["refusal"]), ""):
        raise WildtallyError(refusal)
    return as_catalog(source, images)


def as_catalog(source: str, images: pd.DataFrame) -> pd.DataFrame:
    table = Table(as_path(source), images.drop(columns="refusal"))
    for column in _ONLY_FOR_COUNTING:
        if len(stated := table.rows[table.rows[column] != ""]):
            raise WildtallyError(
                f"{stated['origin'].iloc[0]} has a `{column}`, which only counting takes: to train "
                "on these images, convert them with `gdal_translate` and remove the column"
            )
    return table.rows.assign(
        count=table.numbers("count", whole_numbers=True),
        split=_choice(table, "split", SPLIT_NAMES, "should be train, val, test or blank"),
        verified=_choice(table, "verified", _VERIFIED, "should be true or false").astype(bool),
    ).reset_index(drop=True)


def _read_image_table(path: AnyPath, columns: Mapping[str, str]) -> Table:
    cure = "A study can map other names, as in `columns: {image: Filename, count: Label}`"
    renames = {theirs: ours for ours, theirs in columns.items()}
    try:
        table = read_table(path, expected=COLUMNS, renames=renames)
        table.require("image", *columns)
    except ColumnError as error:
        raise WildtallyError(f"{error}. {cure}") from None
    # Passing over a column called "groups" without a word would let a group straddle splits.
    absent = [name for name in COLUMNS if name not in table.rows]
    for name in table.rows.columns.difference(COLUMNS):
        if close := get_close_matches(name, absent, n=1, cutoff=0.87):
            note(f"{path}: the column {name!r} is not used; is it meant to be {close[0]!r}?")
    return table


def _choice(table: Table, column: str, meanings: Mapping[str, object], cure: str) -> pd.Series:
    words = table.rows[column].str.lower()
    table.refuse(column, ~words.isin(list(meanings)), cure)
    return words.map(meanings)
