"""What people have clicked, saved as it happens.

The ground is cut into squares, and each that someone has touched is a file with all of its points.
From then on the square is that person's: no later proposal changes it. A change reads the file
and writes it back whole, so tabs and servers share a folder, on a disk or in S3.
"""

import getpass
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from wildtally.imagery.geo import Window
from wildtally.imagery.image import ImageFiles
from wildtally.storage.digests import digest_of
from wildtally.storage.files import write_text
from wildtally.storage.formats import Stored
from wildtally.storage.paths import AnyPath, as_path, read_range
from wildtally.storage.s3 import CONCURRENCY
from wildtally.storage.threads import map_ahead

# No label reader takes this suffix, so unchecked clicks are never found in a folder of labels.
_SUFFIX = ".clicks"
_SAMPLE_BYTES = 2**18

Point = tuple[float, float, str]
"""x and y in the pixels of the whole upright image, and the class."""
Verdict = Literal["open", "checked", "unusable"]


@dataclass(frozen=True)
class Item:
    """What the page shows at one time: an image, or a window of one with its surroundings."""

    files: ImageFiles
    name: str
    window: Window | None = None
    declared_bands: tuple[str, ...] | None = None
    square_px: int | None = field(default=None, compare=False)
    """If given, a scene is checked in squares of this side, and a large photo in larger ones."""

    @cached_property
    def file_name(self) -> str:
        return as_path(self.files.image).name

    @cached_property
    def key(self) -> str:
        """It follows the file when that moves. All of a scene would take too long to read."""
        file = as_path(self.files.image)
        size = file.stat().st_size
        starts = sorted({0, size // 2, max(size - _SAMPLE_BYTES, 0)})
        samples = [read_range(file, start, _SAMPLE_BYTES).hex() for start in starts]
        has_pan = bool(self.files.pan)  # Points are then on its grid.
        return digest_of(file.name, size, samples, has_pan, self.window and vars(self.window))


class Square(Stored):
    """A piece of an item's ground, as a person left it."""

    image: str
    item_key: str
    window: Window
    area: str
    """The ground in the window that was to be looked at, as WKT in pixels."""
    is_whole_image: bool
    squares_in_item: int
    points: tuple[Point, ...]
    verdict: Verdict = "open"
    observer: str = ""
    saved_at: str = ""


class ClickStore:
    """The squares in one folder. `observer` is whose name new clicks get."""

    def __init__(self, folder: AnyPath, observer: str | None = None) -> None:
        self.folder, self.observer = folder, observer or getpass.getuser()
        self.revision = 0
        """It rises with every change."""
        self._squares: dict[str, dict[Window, Square]] = {}
        self._file_names: set[str] = set()
        self._lock = threading.RLock()
        self.refresh()

    def squares(self, item: Item) -> list[Square]:
        """Those that someone has touched. An image with none is not read."""
        if item.file_name not in self._file_names:
            return []
        try:
            return list(self._squares.get(item.key, {}).values())
        except FileNotFoundError:
            return []

    def verdict(self, item: Item) -> Verdict:
        """`checked` once all of the item is."""
        verdicts = [square.verdict for square in self.squares(item)]
        if "unusable" in verdicts:
            return "unusable"
        is_whole = verdicts and verdicts.count("checked") >= self.squares(item)[0].squares_in_item
        return "checked" if is_whole else "open"

    def points(self, item: Item) -> list[Point]:
        """Only those that a person has marked as checked."""
        checked = (square for square in self.squares(item) if square.verdict == "checked")
        return [point for square in checked for point in square.points]

    def strays(self, items: Iterable[Item]) -> list[str]:
        """The images that have clicks but are none of these, or have changed since."""
        known = {item.key for item in items if self.squares(item)}
        left = [own for key, own in list(self._squares.items()) if key not in known]
        return sorted({square.image for own in left for square in list(own.values())})

    def refresh(self, item: Item | None = None) -> None:
        """Take in what another server has saved."""
        with self._lock:
            files: list[AnyPath] = [*self.folder.glob(f"{item.key if item else '[!.]'}*{_SUFFIX}")]
            for square in map_ahead(_read, files, threads=CONCURRENCY):
                self._keep(square)

    def change(self, untouched: Square, edit: Callable[[Square], Square]) -> tuple[Square, Square]:
        """Edit the saved square, or `untouched` if there is none. Gives it before and after."""
        corner = f"x{untouched.window.col}-y{untouched.window.row}"
        file = self.folder / f"{untouched.item_key}-{corner}{_SUFFIX}"
        with self._lock:
            try:
                before = _read(file)
            except FileNotFoundError:
                before = untouched
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            signed = {"image": untouched.image, "observer": self.observer, "saved_at": now}
            after = edit(before).model_copy(update=signed)
            write_text(file, after.model_dump_json())
            self._keep(after)
        return before, after

    def _keep(self, square: Square) -> None:
        own = self._squares.setdefault(square.item_key, {})
        if own.get(square.window) != square:
            own[square.window] = square
            self._file_names.add(as_path(square.image).name)
            self.revision += 1


def _read(file: AnyPath) -> Square:
    return Square.read(file, cure="restore it from a copy, or delete it and mark that ground again")
