"""recount.csv: the one file of an audit that people edit. No count in it is ever dropped."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from wildtally.counting.folder import AUDIT, count_columns
from wildtally.labels.placement import UNKNOWN, ImageNames
from wildtally.storage.digests import file_digest
from wildtally.storage.files import copy_file
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import Table, read_table, write_table

SHEET = "recount.csv"
_MOST_ANIMALS = 1e9


@dataclass(frozen=True)
class RecountSheet:
    table: Table
    columns: list[str]
    """`count`, then a column for each class."""
    names: pd.Series
    """The plan's name for each row, or "" for a row that is not in the plan."""

    @classmethod
    def read(cls, folder: AnyPath, planned: Sequence[str], classes: tuple[str, ...]) -> Self:
        path, columns = folder / SHEET, count_columns(classes)
        table = Table(path, pd.DataFrame(columns=["image", "count"], dtype="str"))
        if path.is_file():
            table = read_table(path, expected=["image", "count"], renames={c: c for c in columns})
            table.require("image", "count")
        absent = {column: "" for column in columns if column not in table.rows}
        table = Table(path, table.rows.assign(**absent))
        typed = [name for name in table.rows["image"].unique() if name]
        found = ImageNames(planned).find(typed, path)
        meant = {name: planned[i] for name, i in zip(typed, found, strict=True) if i != UNKNOWN}
        return cls(table, columns, table.rows["image"].map(lambda name: meant.get(name, "")))

    @property
    def written_in(self) -> pd.Series:
        """Which rows hold anything of a person's, if only a remark."""
        return (self.table.rows.drop(columns="image") != "").any(axis=1)

    def recounts(self) -> pd.DataFrame:
        """By name, for the planned rows that have a count. Classes are NaN where not given."""
        table = Table(self.table.path, self.table.rows[self.names != ""])
        counts = pd.DataFrame({c: table.numbers(c, whole_numbers=True) for c in self.columns})
        for column, values in counts.items():
            wrong = (values < 0) | (values > _MOST_ANIMALS)
            table.refuse(column, wrong, "is not a number of animals")
        if classes := self.columns[1:]:
            by_class = counts[classes]
            counts["count"] = counts["count"].fillna(by_class.sum(axis=1, skipna=False))
            adds_up = np.isclose(by_class.sum(axis=1), counts["count"])
            wrong = by_class.notna().any(axis=1) & counts["count"].notna() & ~adds_up
            table.refuse("count", wrong, f"is not the sum of {', '.join(classes)}")
            counts.loc[adds_up] = counts[adds_up].fillna(0)
        counts = counts.assign(name=self.names).dropna(subset="count").drop_duplicates()
        table.refuse("image", counts["name"].duplicated(), "stands twice, with different counts")
        return counts.set_index("name")

    def write(self, wanted: Sequence[str]) -> None:
        """Keep what people wrote, and give each other `wanted` name a blank row after it."""
        kept = self.written_in | self.names.isin(wanted)
        # In order of name, because the order of drawing would hint at the predictions.
        new = pd.DataFrame({"image": sorted(set(wanted) - set(self.names))}, dtype="str")
        if new.empty and kept.all():
            return
        if (path := self.table.path).is_file() and self.written_in.any():
            # A title, or remarks under no heading, would not survive the rewriting.
            copy_file(path, path.parent / AUDIT / f"earlier-{file_digest(path)[:6]}-{SHEET}")
        write_table(path, pd.concat([self.table.rows[kept], new]))
