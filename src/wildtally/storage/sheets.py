"""The cells of a CSV or Excel file, before anything is known about its columns."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from wildtally.errors import WildtallyError
from wildtally.storage.files import MAX_TEXT_BYTES, read_text
from wildtally.storage.places import Place
from wildtally.storage.transfers import on_disk

EXCEL_SUFFIXES = (".xlsx", ".xlsm")
OTHER_SPREADSHEETS = (".xls", ".ods", ".numbers")
MAX_ROWS = 2_000_000
# A spreadsheet would run such text, unless an apostrophe stands before it.
FORMULA = re.compile(r"'*[=+\-@\t\r]")
_DELIMITERS = ",;\t|"

Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Sheet:
    """A sheet of a workbook, or a text file as it reads with one of the usual delimiters."""

    name: str
    """Blank for a text file."""
    rows: Callable[[], Rows]
    """The number and stripped cells of each row that is not empty."""
    lines: int = 0
    """No fewer than its rows. 0 where that is not known without reading them."""


@contextmanager
def open_sheets(path: Place) -> Iterator[list[Sheet]]:
    if path.suffix.lower() in OTHER_SPREADSHEETS:
        raise WildtallyError(f"{path} cannot be read: save it as .xlsx or as 'CSV UTF-8'")
    if path.suffix.lower() in EXCEL_SUFFIXES:
        with _workbook(path) as book:
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            yield [Sheet(sheet.title, partial(_excel_rows, path, sheet)) for sheet in visible]
        return
    text = read_text(path)
    if (lines := text.count("\n")) > MAX_ROWS:
        raise WildtallyError(f"{path} has more than the {MAX_ROWS:,} rows that a table may have")
    yield [Sheet("", partial(_text_rows, path, text, mark), lines) for mark in _DELIMITERS]


def _text_rows(path: Place, text: str, delimiter: str) -> Rows:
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
def _workbook(path: Place) -> Iterator[Any]:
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


def _excel_rows(path: Place, sheet: Any) -> Rows:
    with _reading_excel(path):
        sheet.reset_dimensions()  # Some programs state too few rows.
        for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
            if line > MAX_ROWS:
                raise ValueError("it has more rows than Excel allows")
            if any(cells := _cleaned(map(_excel_text, values))):
                yield line, cells


@contextmanager
def _reading_excel(path: Place) -> Iterator[None]:
    try:
        yield
    except (OSError, zipfile.BadZipFile, LookupError, ValueError, SyntaxError) as error:
        raise WildtallyError(f"cannot read {path} as an Excel workbook: {error}") from None


def _excel_text(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
