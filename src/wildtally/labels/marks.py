"""What a label file holds, in one shape whatever its format."""

import shlex
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Literal
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wildtally.errors import WildtallyError
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import BLANKS

PLACE_COLUMNS = ["site", "season", "survey"]
# The names under which files give each of our columns, the most trusted first.
TEXT_COLUMNS = {
    "image": ("image", "image_path", "filename", "file_name", "file", "images"),
    "observer": ("observer",),
    "class": ("class", "label"),
    **{name: (name,) for name in PLACE_COLUMNS},
}
# A table's column for the ground that a row's observer labelled, as WKT in pixels.
CHECKED_AREA = "checked_area"
SPLIT_NAMES = {
    **dict.fromkeys(BLANKS, ""),
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_OPTIONAL = ("width", "height", "score", "frame_width", "frame_height", "shown")

# How a tool shows a photo that EXIF says to turn. EITHER: its versions differ.
UPRIGHT, AS_STORED, EITHER = 0.0, 1.0, 2.0
# The frame of a file that gives positions as fractions of its image.
FRACTIONS = (1.0, 1.0)
# As a `crs`, it says that a table is not on the map.
PIXELS = "pixels"


@dataclass(frozen=True)
class Marks:
    path: AnyPath
    rows: pd.DataFrame
    """`row` in the file, x, y, the _OPTIONAL numbers (NaN where absent), the TEXT_COLUMNS, and
    `entry`, which tells apart the parts of a file that each speak for all of one image. A table
    may also give a CHECKED_AREA and its `split`."""
    space: Literal["pixels", "map", "unstated"]
    """A table does not state it. It is in pixels unless its numbers show otherwise."""
    crs: str | None = None
    lists_visits: bool = False
    """The file has a row for every image that an observer looked at, even if it was empty."""


class NotLabelsError(WildtallyError):
    """A file is sound, as far as we can tell, but holds no labels."""


class AmbiguousError(WildtallyError):
    """Labels can be read in more than one way, and a setting says which is meant."""

    likeliest: tuple[str, str] = ("", "")
    """A setting and its value."""


def ambiguous(problem: str, choices: Mapping[str, str], *, otherwise: str = "") -> AmbiguousError:
    """`choices` gives each KEY=VALUE that would settle it, the likeliest first, and when it holds.

    >>> print(ambiguous("a.csv has two sides", {"columns.x=left": "if x is left"}))
    ... # doctest: +NORMALIZE_WHITESPACE
    a.csv has two sides. Give `columns: {x: left}` if x is left. A setting stands beside the
    labels' `path` in a study, and `score` and `observers` take it as --set columns.x=left,
    or with FILE: before it for one file
    """

    def in_a_study(choice: str) -> str:
        key, _, value = choice.partition("=")
        section, _, inner = key.partition(".")
        return f"`{section}: {{{inner}: {value}}}`" if inner else f"`{key}: {value}`"

    first = next(iter(choices))
    ways = ", or ".join(f"{in_a_study(choice)} {when}" for choice, when in choices.items())
    error = AmbiguousError(
        f"{problem}. Give {ways}{otherwise and f'. Otherwise, {otherwise}'}. A setting stands "
        "beside the labels' `path` in a study, and `score` and `observers` take it as "
        f"--set {shlex.quote(first)}, or with FILE: before it for one file"
    )
    key, _, value = first.partition("=")
    error.likeliest = key, value
    return error


def where(mark: pd.Series) -> str:
    return f"{mark['file']}, row {mark['row']}"


def places_in(columns: Container[str]) -> list[str]:
    """Those of the PLACE_COLUMNS that a table or a row has."""
    return [column for column in PLACE_COLUMNS if column in columns]


def tidy_names(names: pd.Series) -> pd.Series:
    """Names that look alike are alike, however their accents and spaces were typed.

    >>> tidy_names(pd.Series(["I\\u0302le\\u00a0 Nord"])).tolist() == ["Île Nord"]
    True
    """
    return names.map(
        {name: " ".join(normalize("NFC", name).split()) for name in names.unique()}
    ).astype("str")


def mark_rows(
    path: AnyPath, numbers: Mapping[str, ArrayLike], attributes: pd.DataFrame
) -> pd.DataFrame:
    """The rows of `Marks`, from a file's text `attributes`, which are indexed by row number."""
    rows = pd.DataFrame(
        {
            "row": attributes.index.to_numpy(),
            **dict.fromkeys(_OPTIONAL, np.nan),
            "entry": 0.0,
            CHECKED_AREA: "",
            "split": "",
            **{name: np.asarray(values, np.float64) for name, values in numbers.items()},
            **{
                ours: next((attributes[name].array for name in names if name in attributes), "")
                for ours, names in TEXT_COLUMNS.items()
            },
        }
    )
    for column in ("image", "observer"):
        blank = (rows[column] == "").to_numpy()
        if blank.any() and not blank.all():
            raise WildtallyError(
                f"{path}, row {rows['row'][blank.argmax()]}: the {column} is blank, though other "
                "rows have one; fill it in or remove the row"
            )
    return rows
