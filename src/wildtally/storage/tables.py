"""Tables as people and spreadsheets save them. Every cell is text until a number is asked for."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from wildtally.errors import WildtallyError
from wildtally.storage.files import MAX_TEXT_BYTES, read_text, whole
from wildtally.storage.paths import AnyPath
from wildtally.storage.transfers import on_disk

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import NDArray

# What R, pandas and spreadsheets write for a blank.
BLANKS = ("", "na", "n/a", "#n/a", "nan", "null")
_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?"
_FIRST_GROUP = r"[+-]?[1-9][0-9]{0,2}"
# Thousands marks that cannot be anything else: 1 234, 1'234, 1,234.5 and 1.234,5.
_THOUSANDS = {"[ '\u2019\u00a0\u202f]": "(?:[.,][0-9]+)?", ",": r"\.[0-9]+", r"\.": ",[0-9]+"}


def parse_numbers(
    text: pd.Series, *, whole_numbers: bool
) -> tuple[pd.Series, dict[str, pd.Series]]:
    """The values, NaN where blank, and for each possible fault the rows that have it.

    "1,234" is a decimal only if other values in the column show that its commas are. So is
    "1.234" unless they do. In a column of `whole_numbers` both may as well be thousands.

    >>> import pandas as pd
    >>> parse_numbers(pd.Series(["1 234", "2,5", "1,250", "NA"]), whole_numbers=False)[0].tolist()
    [1234.0, 2.5, 1.25, nan]
    """
    text = text.str.replace("\u2212", "-", regex=False)
    doubtful = text.str.fullmatch(f"{_FIRST_GROUP}[.,][0-9]{{3}}")
    for mark, decimals in _THOUSANDS.items():
        grouped = text.str.fullmatch(f"{_FIRST_GROUP}(?:{mark}[0-9]{{3}})+{decimals}")
        text = text.mask(grouped, text[grouped].str.replace(mark, "", regex=True))
    if not whole_numbers:
        with_comma = text.str.contains(",", regex=False)
        doubtful &= with_comma != (with_comma & ~doubtful).any()
    plain = text.str.replace(",", ".", regex=False)
    is_number = plain.str.fullmatch(_NUMBER)
    return plain.where(is_number, "nan").astype("float64"), {
        "is not a number": ~is_number & ~text.str.lower().isin(BLANKS),
        "could be thousands or decimals: write it without a separator": doubtful,
    }


EXCEL_SUFFIXES = (".xlsx", ".xlsm")
OTHER_SPREADSHEETS = (".xls", ".ods", ".numbers")
MAX_ROWS = 2_000_000
# A spreadsheet would run such text, unless an apostrophe stands before it.
FORMULA = re.compile(r"'*[=+\-@\t\r]")
_DELIMITERS = ",;\t|"

Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Worksheet:
    """A sheet of a workbook, or a text file as it reads with one of the usual delimiters."""

    name: str
    """Blank for a text file."""
    rows: Callable[[], Rows]
    """The number and stripped cells of each row that is not empty."""
    lines: int = 0
    """No fewer than its rows. 0 where that is not known without reading them."""


@contextmanager
def open_sheets(path: AnyPath) -> Iterator[list[Worksheet]]:
    if path.suffix.lower() in OTHER_SPREADSHEETS:
        raise WildtallyError(f"{path} cannot be read: save it as .xlsx or as 'CSV UTF-8'")
    if path.suffix.lower() in EXCEL_SUFFIXES:
        with _workbook(path) as book:
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            yield [Worksheet(sheet.title, partial(_excel_rows, path, sheet)) for sheet in visible]
        return
    text = read_text(path)
    if (lines := text.count("\n")) > MAX_ROWS:
        raise WildtallyError(f"{path} has more than the {MAX_ROWS:,} rows that a table may have")
    yield [Worksheet("", partial(_text_rows, path, text, mark), lines) for mark in _DELIMITERS]


def _text_rows(path: AnyPath, text: str, delimiter: str) -> Rows:
    # Unless it is strict, a stray quotation mark swallows the rows after it without a word.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cleaned := _cleaned(cells)):
                yield line, cleaned
            line = reader.line_num + 1
    except csv.Error as error:
        raise WildtallyError(f"{path}, row {line}: check its quotation marks ({error})") from None


def _cleaned(cells: Iterable[str]) -> list[str]:
    return [(c[1:] if c[:1] == "'" and FORMULA.match(c) else c).strip() for c in cells]


@contextmanager
def _workbook(path: AnyPath) -> Iterator[Any]:
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # About styles, which are not read.
    with ExitStack() as opened:
        with _reading_excel(path):
            file = opened.enter_context(on_disk(path))
            with zipfile.ZipFile(file) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_TEXT_BYTES:
                    raise WildtallyError(f"{path} is too large a workbook: save its table as CSV")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        opened.callback(book.close)
        yield book


def _excel_rows(path: AnyPath, sheet: Any) -> Rows:
    with _reading_excel(path):
        sheet.reset_dimensions()  # Some programs state too few rows.
        for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
            if line > MAX_ROWS:
                raise ValueError("it has more rows than Excel allows")
            if any(cells := _cleaned(map(_excel_text, values))):
                yield line, cells


@contextmanager
def _reading_excel(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except (OSError, zipfile.BadZipFile, LookupError, ValueError, SyntaxError) as error:
        raise WildtallyError(f"cannot read {path} as an Excel workbook: {error}") from None


def _excel_text(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


MAX_CELLS = 30_000_000
_HEADER_SEARCH_ROWS = 30
# A write costs as much as some hundreds of rows, so smaller parts are gathered.
_WORTH_A_WRITE = 500


class ColumnError(WildtallyError):
    """A table does not name the columns that it should have."""


@dataclass(frozen=True)
class Table:
    path: AnyPath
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
    path: AnyPath,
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


def first_row(path: AnyPath) -> list[str]:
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
    path: AnyPath, sheets: Sequence[Worksheet], fit: Callable[[list[str]], int]
) -> tuple[Worksheet, int, list[str]]:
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


def _top(sheet: Worksheet) -> list[tuple[int, list[str]]]:
    rows: list[tuple[int, list[str]]] = []
    with suppress(WildtallyError):  # Quotation marks make no sense under the wrong delimiter.
        rows.extend(islice(sheet.rows(), _HEADER_SEARCH_ROWS))
    return rows


@contextmanager
def table_writer(
    path: AnyPath, columns: Sequence[str]
) -> Iterator[Callable[[Iterable[Iterable[object]]], None]]:
    """Write rows as they come. Text that a spreadsheet would run as a formula stays text."""
    with whole(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_cell, columns))
        yield lambda rows: writer.writerows(map(_cell, row) for row in rows)


@contextmanager
def column_writer(
    path: AnyPath, names: Sequence[str]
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
        waiting.clear()
        if writing:
            writing.pop().result()
        # Numbers become text on another core, while the caller prepares more.
        writing.append(
            pool.submit(pyarrow.csv.write_csv, pa.table(columns, list(names)), file, options)
        )

    def write(columns: Sequence[NDArray[Any]]) -> None:
        waiting.append(columns)
        if max(len(waiting), len(columns[0])) >= _WORTH_A_WRITE:
            flush()

    waiting: list[Sequence[NDArray[Any]]] = []
    writing: list[Future[None]] = []
    with whole(path) as draft, draft.open("wb") as file, ThreadPoolExecutor(1) as pool:
        file.write(f"{','.join(names)}\n".encode())
        yield write
        if waiting:
            flush()
        if writing:
            writing.pop().result()


def write_table(path: AnyPath, frame: pd.DataFrame) -> None:
    with table_writer(path, list(frame.columns)) as write:
        write(frame.itertuples(index=False))


def _cell(value: object) -> object:
    if isinstance(value, str) and FORMULA.match(value):
        return f"'{value}"
    return "" if value != value else value
