"""Checked clicks as an ordinary table of points."""

from collections.abc import Iterable, Iterator, Mapping

from wildtally.labels.marks import CHECKED_AREA
from wildtally.review.clicks import ClickStore, Item, Square
from wildtally.storage.listing import seen_from
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import table_writer

COLUMNS = ["image", "x", "y", "class", "observer", CHECKED_AREA, "split"]


def write_labels(
    path: AnyPath,
    clicks: ClickStore,
    items: Iterable[Item],
    *,
    splits: Mapping[Item, str] = {},
    folder: AnyPath | None = None,
) -> None:
    """Only checked squares are written. A row with no point says which ground each one is.

    Images are named as seen from `folder`, where the table is to lie if `path` is only a draft.
    """
    with table_writer(path, COLUMNS) as write:
        for item in sorted(items, key=lambda item: item.files.image):
            if checked := [
                square for square in clicks.squares(item) if square.verdict == "checked"
            ]:
                image = seen_from(item.files.image, folder or path.parent.absolute())
                write(_rows(image, checked, splits.get(item, "")))


def _rows(image: str, squares: list[Square], split: str) -> Iterator[list[object]]:
    for square in sorted(squares, key=lambda square: (square.window.row, square.window.col)):
        area = "" if square.is_whole_image else square.area
        yield [image, "", "", "", square.observer, area, split]
        yield from ([image, x, y, kind, square.observer, "", ""] for x, y, kind in square.points)
