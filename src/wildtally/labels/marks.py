"""What a label file holds, in one shape whatever its format."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Literal
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wildtally.errors import WildtallyError
from wildtally.storage.paths import AnyPath

PLACE_COLUMNS = ["site", "season", "survey"]
# The names under which files give each of our columns, the most trusted first.
TEXT_COLUMNS = {
    "image": ("image", "image_path", "filename", "file_name", "file"),
    "observer": ("observer",),
    "class": ("class", "label"),
    **{name: (name,) for name in PLACE_COLUMNS},
}
_OPTIONAL = ("width", "height", "score", "frame_width", "frame_height", "as_stored")


@dataclass(frozen=True)
class Marks:
    path: AnyPath
    rows: pd.DataFrame
    """`row` in the file, x, y, the _OPTIONAL numbers (NaN where absent) and the TEXT_COLUMNS."""
    space: Literal["pixels", "map"]
    crs: str | None = None
    lists_visits: bool = False
    """The file has a row for every image that an observer looked at, even if it was empty."""

    def known_crs(self) -> str:
        if self.crs is None:
            raise WildtallyError(
                f"{self.path} does not state its coordinate system: name it, as in "
                "`crs: EPSG:32724` beside a study's label `path` or `--crs` for `observers`, or "
                "give a shapefile its .prj file"
            )
        return self.crs

    def require_one_observer(self) -> None:
        if (self.rows.groupby("image")["observer"].nunique() > 1).any():
            raise WildtallyError(f"{self.path} holds several observers' points: give each a file")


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
