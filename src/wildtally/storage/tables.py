"""Tables as people and spreadsheets save them. Every cell is text until a number is asked for."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from wildtally.errors import WildtallyError
from wildtally.storage.files import whole
from wildtally.storage.numbers import parse_numbers
from wildtally.storage.places import Place
from wildtally.storage.sheets import FORMULA, Sheet, open_sheets

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import NDArray

MAX_CELLS = 30_000_000
_HEADER_SEARCH_ROWS = 30
# A write costs as much as some hundreds of rows, so smaller parts are gathered.
_WORTH_A_WRITE = 500


class ColumnError(WildtallyError):
    """A table does not name the columns that it should have."""


@dataclass(frozen=True)
class Table:
    path: Place
    rows: pd.DataFrame
    """Stripped text under lower-case names, indexed by line number."""

    def require(self, *columns: str) -> None:
        if missing := [column for column in columns if column not in self.rows]:
            raise ColumnError(
                f"{self.path} has no column {', '.join(map(repr, missing))}; "
                f"its columns are {', '.join(map(repr, self.rows.columns))}"
            )

    def numbers(self, column: str, *, whole_numbers: bool = False) -> pd.Series:
        """A column's values, NaN where blank."""
        self.require(column)
        values, faults = parse_numbers(self.rows[column], whole_numbers=whole_numbers)
        for reason, wrong in faults.items():
            self.refuse(column, wrong, reason)
        return values

    def refuse(self, column: str, wrong: pd.Series, reason: str) -> None:
        """Stop at the first row where `wrong` holds."""
        if wrong.any():
            line = wrong.idxmax()
            value = self.rows[column][line]
            raise WildtallyError(f"{self.path}, row {line}: {column} {value!r} {reason}")


def read_table(
    path: Place,
    *,
    expected: Collection[str],
    header: Sequence[str] | None = None,
    renames: Mapping[str, str] = MappingProxyType({}),
) -> Table:
    """Read from the first row that names an `expected` column, or all rows given a `header`.

    `renames` maps the file's own column names to ours.
    """
    import pandas as pd

    renames = {column_name(theirs): ours for theirs, ours in renames.items()}

    def names_in(cells: Sequence[str]) -> list[str]:
        names = [column_name(cell) for cell in cells]
        replaced = {renames[name] for name in names if name in renames}
        return [renames.get(name, "" if name in replaced else name) for name in names]

    def fit(cells: list[str]) -> int:
        return len(cells) >= len(header) if header else len(set(names_in(cells)) & set(expected))

    with open_sheets(path) as sheets:
        sheet, header_line, cells = _best_row(path, sheets, fit)
        if not fit(cells):
            named = f"a row that names some of the columns {', '.join(expected)}"
            wanted = f"{len(header)} columns" if header else named
            raise ColumnError(f"{path} should have {wanted}; it begins {str(cells)[:200]}")
        names = names_in(header or cells)
        if twice := [name for name, n in Counter(names).items() if name and n > 1]:
            raise WildtallyError(f"{path} has more than one column named {twice[0]!r}")

        most_rows = MAX_CELLS // len(names) + header_line
        too_large = WildtallyError(f"{path} has more than the limit of {MAX_CELLS:,} cells")
        # Counted first, since to hold so many cells takes gigabytes. Lines may be empty.
        if sheet.lines > most_rows and next(islice(sheet.rows(), most_rows, None), None):
            raise too_large
        rows: dict[int, list[str]] = {}
        for line, cells in sheet.rows():
            if any(cells[len(names) :]) and line > header_line and not sheet.name:
                raise WildtallyError(
                    f"{path}, row {line}: {len(cells)} cells under {len(names)} columns; "
                    "put quotes around a value that holds the delimiter"
                )
            if len(rows) * len(names) > MAX_CELLS:
                raise too_large
            if header or line > header_line:
                rows[line] = (cells + [""] * len(names))[: len(names)]
    frame = pd.DataFrame(list(rows.values()), index=list(rows), columns=names, dtype="str")
    return Table(path, frame[[name for name in names if name]])


def first_row(path: Place) -> list[str]:
    """The first cells of a table that has no header to tell its delimiter by."""
    with open_sheets(path) as sheets:
        return max((cells for sheet in sheets for _, cells in _top(sheet)[:1]), key=len, default=[])


def column_name(text: str) -> str:
    """
    >>> column_name(" Labelled area "), column_name("Verified?")
    ('labelled_area', 'verified')
    """
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFC", text).lower().strip("#?: \ufeff"))


def _best_row(
    path: Place, sheets: Sequence[Sheet], fit: Callable[[list[str]], int]
) -> tuple[Sheet, int, list[str]]:
    """The row that is most like a header, which also settles the delimiter or the sheet."""
    rows = [(sheet, line, cells) for sheet in sheets for line, cells in _top(sheet)]
    if not rows:
        next(sheets[0].rows(), None)  # Raises whatever is wrong with the first row.
        raise WildtallyError(f"{path} is empty")
    best = max(rows, key=lambda row: (fit(row[2]), -row[1] * (not fit(row[2])), len(row[2])))
    enough = min(fit(best[2]), 2) or 1
    if len(names := sorted({sheet.name for sheet, _, cells in rows if fit(cells) >= enough})) > 1:
        raise WildtallyError(
            f"{path} has a table on each of the sheets {', '.join(names)}: join them in one "
            "sheet, or hide those that are not wanted"
        )
    return best


def _top(sheet: Sheet) -> list[tuple[int, list[str]]]:
    rows: list[tuple[int, list[str]]] = []
    with suppress(WildtallyError):  # Quotation marks make no sense under the wrong delimiter.
        rows.extend(islice(sheet.rows(), _HEADER_SEARCH_ROWS))
    return rows


@contextmanager
def table_writer(
    path: Place, columns: Sequence[str]
) -> Iterator[Callable[[Iterable[Iterable[object]]], None]]:
    """Write rows as they come. Text that a spreadsheet would run as a formula stays text."""
    with whole(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_cell, columns))
        yield lambda rows: writer.writerows(map(_cell, row) for row in rows)


@contextmanager
def column_writer(
    path: Place, names: Sequence[str]
) -> Iterator[Callable[[Sequence[NDArray[Any]]], None]]:
    """For millions of rows under plain names. They come as columns, of numbers or of objects."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    def cells(column: NDArray[Any]) -> Any:
        if column.dtype != object:
            return pa.array(column, from_pandas=True)
        coded = pa.array(column, pa.string()).dictionary_encode()
        return pa.array(map(_cell, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)

    def flush() -> None:
        columns = [cells(np.concatenate(parts)) for parts in zip(*waiting, strict=True)]
        options = pyarrow.csv.WriteOptions(include_header=False)
        pyarrow.csv.write_csv(pa.table(columns, list(names)), file, options)
        waiting.clear()

    def write(columns: Sequence[NDArray[Any]]) -> None:
        waiting.append(columns)
        if max(len(waiting), len(columns[0])) >= _WORTH_A_WRITE:
            flush()

    waiting: list[Sequence[NDArray[Any]]] = []
    with whole(path) as draft, draft.open("wb") as file:
        file.write(f"{','.join(names)}\n".encode())
        yield write
        if waiting:
            flush()


def write_table(path: Place, frame: pd.DataFrame) -> None:
    with table_writer(path, list(frame.columns)) as write:
        write(frame.itertuples(index=False))


def _cell(value: object) -> object:
    if isinstance(value, str) and FORMULA.match(value):
        return f"'{value}"
    return "" if value != value else value
