"""Checked clicks as an ordinary table of points."""

from collections.abc import Iterable, Iterator

from wildtally.labels.readers.tables import CHECKED_AREA
from wildtally.review.clicks import ClickStore, Item, Square
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import table_writer

COLUMNS = ["image", "x", "y", "class", "observer", CHECKED_AREA]


def write_labels(path: AnyPath, clicks: ClickStore, items: Iterable[Item]) -> None:
    """Only checked squares are written. A row with no point says which ground each one is."""
    by_image: dict[str, list[Square]] = {}
    for item in items:
        if checked := [square for square in clicks.squares(item) if square.verdict == "checked"]:
            by_image.setdefault(item.files.image, []).extend(checked)
    with table_writer(path, COLUMNS) as write:
        for image, squares in sorted(by_image.items()):
            write(_rows(image, squares))


def _rows(image: str, squares: list[Square]) -> Iterator[list[object]]:
    # People who share an image's ground out are not observers who vote on it.
    observer = max(squares, key=lambda square: square.saved_at).observer
    for square in sorted(squares, key=lambda square: (square.window.row, square.window.col)):
        yield [image, "", "", "", observer, "" if square.is_whole_image else square.area]
        yield from ([image, x, y, kind, observer, ""] for x, y, kind in square.points)
