"""recount.csv: the one file of an audit that people edit. No count in it is ever dropped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import pandas as pd

from wildtally.counting.folder import AUDIT, count_columns
from wildtally.errors import WildtallyError
from wildtally.labels.placement import UNKNOWN, ImageNames
from wildtally.recounts.sampling import Values
from wildtally.storage.digests import file_digest
from wildtally.storage.files import copy_file
from wildtally.storage.listing import resolve
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import Table, read_table, write_table

SHEET, SECOND_SHEET = "recount.csv", "second-recount.csv"
_MOST_ANIMALS = 1e9


class UnfinishedAuditError(WildtallyError):
    """These images have no audit yet, or it lacks recounts."""


@dataclass(frozen=True)
class RecountSheet:
    table: Table
    columns: list[str]
    """`count`, then a column for each class."""
    names: pd.Series
    """The plan's name for each row, or "" for a row that is not in the plan."""

    @classmethod
    def read(cls, path: AnyPath, planned: Sequence[str], classes: tuple[str, ...]) -> Self:
        columns = count_columns(classes)
        table = Table(path, pd.DataFrame(columns=["image", "count"], dtype="str"))
        if path.is_file():
            table = read_table(path, expected=["image", "count"], renames={c: c for c in columns})
            table.require("image", "count")
        absent = {column: "" for column in columns if column not in table.rows}
        table = Table(path, table.rows.assign(**absent))
        typed = [name for name in table.rows["image"].unique() if name]
        found = ImageNames([resolve(name, path.parent) for name in planned]).find(typed, path)
        meant = {name: planned[i] for name, i in zip(typed, found, strict=True) if i != UNKNOWN}
        return cls(table, columns, table.rows["image"].map(lambda name: meant.get(name, "")))

    @property
    def written_in(self) -> pd.Series:
        """Which rows hold anything of a person's, if only a remark."""
        return (self.table.rows.drop(columns="image") != "").any(axis=1)

    @property
    def filled(self) -> set[str]:
        """The names of the rows that have a count."""
        return set(self.names[(self.table.rows[self.columns] != "").any(axis=1)])

    @cached_property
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

    def recounts_of(self, wanted: Sequence[str], planning: str) -> Values:
        """A row for each name. `planning` is the command that writes the sheet."""
        recounts = self.recounts
        if blank := sorted(set(wanted) - set(recounts.index)):
            lost = sorted(set(blank) - set(self.names))
            cure = (
                f"It has no row for {lost[0]}: {planning} puts rows back"
                if lost
                else f"Fill in every row, with 0 where there is no animal, starting with {blank[0]}"
            )
            raise UnfinishedAuditError(
                f"{self.table.path} lacks {len(blank)} of its {len(wanted)} recounts. {cure}"
            )
        values: Values = recounts.loc[list(wanted)].to_numpy(float)
        return values

    def left_out(self, wanted: Sequence[str]) -> list[str]:
        """A note, if people wrote in other rows than these."""
        spare = int((self.written_in & ~self.names.isin(wanted)).sum())
        name = self.table.path.name
        return [f"{name} has rows that are not in the sample and are left out: {spare}"] * (
            spare > 0
        )

    def write(self, wanted: Sequence[str]) -> None:
        """Keep what people wrote, and give each other `wanted` name a blank row after it."""
        kept = self.written_in | self.names.isin(wanted)
        # In order of name, because the order of drawing would hint at the predictions.
        new = pd.DataFrame({"image": sorted(set(wanted) - set(self.names))}, dtype="str")
        if new.empty and kept.all():
            return
        if (path := self.table.path).is_file() and not self._is_as_written():
            # A title, or remarks under no heading, would not survive the rewriting.
            copy_file(path, path.parent / AUDIT / f"earlier-{file_digest(path)[:6]}-{SHEET}")
        write_table(path, pd.concat([self.table.rows[kept], new]))

    def fill(self, cells: Mapping[str, Mapping[str, str]], *, keep_copy: bool = False) -> None:
        """Put text in the rows of these names, by column. All else that people wrote stays."""
        lost = pd.DataFrame({"image": sorted(cells.keys() - set(self.names))}, dtype="str")
        rows = pd.concat([self.table.rows, lost], ignore_index=True)
        names = pd.concat([self.names, lost["image"]], ignore_index=True)
        for name, own in cells.items():
            for column, text in own.items():
                rows[column] = rows.get(column, pd.Series("", rows.index)).mask(names == name, text)
        if (path := self.table.path).is_file() and (keep_copy or not self._holds_only_rows()):
            copy_file(path, path.parent / f".earlier-{file_digest(path)[:6]}" / SHEET)
        write_table(path, rows)

    def _is_as_written(self) -> bool:
        """Whether the file holds a blank row for each name, and not a byte more."""
        return not self.written_in.any() and self._holds_only_rows()

    def _holds_only_rows(self) -> bool:
        with TemporaryDirectory() as scratch:
            write_table(blank := Path(scratch, SHEET), self.table.rows)
            return blank.read_bytes() == self.table.path.read_bytes()
