"""A person at work on a job: what is open, what each key does, and what can be undone.

It knows nothing of the browser. The page sends it actions, and draws what it gives back.
"""

import secrets
import threading
from collections import OrderedDict, deque
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from wildtally.errors import WildtallyError, explain
from wildtally.imagery.geo import Window
from wildtally.progress import note
from wildtally.review.clicks import Item, Point, Verdict
from wildtally.review.editing import Change, Editor, Origin
from wildtally.review.jobs import Job, Status
from wildtally.review.tiles import Pyramid
from wildtally.storage.digests import digest_of

MOST_MARKS = 6000
"""With more in view, the page shows how dense they are, and a click zooms in."""
_OPEN_IMAGES = 5
_UNDO_STEPS = 1000
# A square that is narrower on the screen than this cannot have been searched.
_LEAST_SEEN_PX = 250
_DENSITY_CELL_PX = 5


@dataclass(frozen=True)
class View:
    """The part of an image that is on the screen, and the screen's pixels to each of its own."""

    window: Window
    scale: float


class Session:
    """What the tabs share: the job, its open images, and one history."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.done: deque[tuple[Item, list[Change]]] = deque(maxlen=_UNDO_STEPS)
        self.undone: deque[tuple[Item, list[Change]]] = deque(maxlen=_UNDO_STEPS)
        self._salt = secrets.token_hex()  # A browser keeps tiles, and files change between runs.
        self._offered: dict[str, Item] = {}
        self._pyramids: OrderedDict[str, Pyramid] = OrderedDict()
        self._lock = threading.Lock()
        self._hooks, self._waiting = ThreadPoolExecutor(1), set[Item]()
        self._pending, self._trouble = 0, ""

    def offer(self, item: Item) -> str:
        """The name under which the browser may ask for an image. No other image is served."""
        name = digest_of(self._salt, item.files, item.declared_bands, self.job.heat_map(item))
        self._offered[name] = item
        return name

    def pyramid(self, name: str) -> Pyramid | None:
        with self._lock:
            if (item := self._offered.get(name)) and name not in self._pyramids:
                self._pyramids[name] = Pyramid(item, self.job.heat_map(item))
                if len(self._pyramids) > _OPEN_IMAGES:
                    self._pyramids.popitem(last=False)[1].close()
            if item:
                self._pyramids.move_to_end(name)
            return self._pyramids.get(name)

    def warm_up(self) -> None:
        """Read what the first tab will need, while the browser starts."""
        self._hooks.submit(lambda: Tab(self).start())

    def status(self) -> Status:
        status = self.job.status()
        notes = [*filter(None, [self._trouble]), *status.notes]
        return replace(status, notes=notes, is_busy=status.is_busy or self._pending > 0)

    def tell_job(self, item: Item, changes: Sequence[Change]) -> None:
        """In the background, and once for a run of clicks, since it may write a large table."""
        is_checked = any(square.verdict != "open" for square in self.job.clicks.squares(item))
        if not (is_checked or self.job.follows_every_click or any(c.verdicts for c in changes)):
            return
        with self._lock:
            if item in self._waiting:
                return
            self._waiting.add(item)
            self._pending += 1
        self._hooks.submit(self._tell, self.job, item)

    def go_on(self, finished: Job) -> None:
        """To the job's sequel. There is no way back, since a recount is blind only until then."""
        self._hooks.submit(int).result()
        if finished is not self.job or not (self.job.sequel_title and self.status().is_finished):
            return
        job = self.job.sequel()
        job.clicks.observer, self.job = self.job.clicks.observer, job
        self.done.clear()
        self.undone.clear()

    def close(self) -> None:
        self._hooks.shutdown()
        for pyramid in self._pyramids.values():
            pyramid.close()

    def _tell(self, job: Job, item: Item) -> None:
        with self._lock:
            self._waiting.discard(item)
        try:
            job.on_checked(item)
            self._trouble = ""
        except Exception as error:  # Nobody waits for this thread.
            why = explain(error) if isinstance(error, WildtallyError | OSError) else repr(error)
            self._trouble = f"Your clicks are saved, but what follows from them is not: {why}"
            note(self._trouble)
        with self._lock:
            self._pending -= 1


class Tab:
    """One tab's place in the job. With no `item`, it shows the job's figures."""

    def __init__(self, session: Session) -> None:
        self.session, self.job = session, session.job
        self.order = next(iter(self.job.orders), "")
        self.kind = self.job.classes[0]
        self.item: Item | None = None
        self.editor: Editor | None = None
        self.problem = ""
        """Why the item cannot be shown."""
        self.view: View | None = None
        self.target: Window | None = None
        """Where the view should go next."""
        self._ranked: Sequence[Window] = ()

    @property
    def items(self) -> Sequence[Item]:
        return self.job.items(self.order)

    @property
    def position(self) -> int:
        name = self.item and self.item.name
        named = ((n, item) for n, item in enumerate(self.items) if item.name == name)
        return next((n for n, item in named if item == self.item), -1)

    def start(self, name: str = "") -> None:
        named = next((item for item in self.items if item.name == name), None)
        self.open(named or self._next_open())

    def open(self, item: Item | None) -> None:
        self.item, self.editor, self.problem, self.view, self.target = item, None, "", None, None
        self._ranked = ()
        if item is None:
            return
        try:
            pyramid = self.session.pyramid(self.session.offer(item))
            assert pyramid
            self.job.clicks.refresh(item)
            self.editor = Editor(self.job, item, pyramid.facts)
            if not item.window:
                pyramid.prepare()
        except (WildtallyError, OSError) as error:
            self.problem = explain(error)
            return
        self.target = self.editor.extent if item.window else self._ground_window()
        if pyramid.is_slow_from_afar and not item.window:
            self.target = self._next_square() or self.target

    def step(self, by: int) -> None:
        """Past the last item, or before the first, are the figures."""
        items = [*self.items, None]
        self.open(items[(self.position + by) % len(items)])

    def upcoming(self) -> list[Item]:
        """Those that the next key is likely to open."""
        following = self.items[self.position + 1 :][:1]
        return [*dict.fromkeys(filter(None, [self._next_open(), *following]))]

    def sort(self, order: str) -> None:
        self.order, self.item = order, None
        self.open(self._next_open() or next(iter(self.items), None))

    def resume(self) -> None:
        """Leave the figures, if there is something to do."""
        if item := self._next_open():
            self.open(item)

    def click(self, x: float, y: float, reach_px: float) -> None:
        """On a point it removes that, and anywhere else it adds one."""
        if self.editor and self.editor.nearest(x, y, reach_px):
            self.remove(x, y, reach_px)
        else:
            self.add(x, y)

    def add(self, x: float, y: float) -> None:
        if self.editor:
            self._record(self.editor.add(x, y, self.kind))

    def remove(self, x: float, y: float, reach_px: float) -> None:
        if self.editor:
            self._record(self.editor.remove(self._nearest(x, y, reach_px)))

    def reclass(self, x: float, y: float, reach_px: float) -> None:
        if self.editor:
            self._record(self.editor.reclass(self._nearest(x, y, reach_px), self.kind))

    def remove_within(self, box: Window) -> None:
        if self.editor:
            self._record(self.editor.remove(self.editor.points_in(box)))

    def squares_in_view(self) -> list[Window]:
        """What `check` would mark: the squares that are wholly in view, or else the middle one."""
        if not self.editor:
            return []
        squares = self.editor.squares
        if len(squares) < 2:
            return squares
        if not self.view or self.view.scale * squares[0].width < _LEAST_SEEN_PX:
            return []
        seen = self.view.window
        middle = Window(seen.col + seen.width // 2, seen.row + seen.height // 2, 1, 1)
        whole = [square for square in squares if square.intersection(seen) == square]
        return whole or [square for square in squares if not square.intersection(middle).is_empty]

    def check(self, verdict: Verdict = "checked", *, is_empty: bool = False) -> None:
        """Then go on to the next square or item that is open."""
        if self.editor:
            squares = self.squares_in_view() if verdict == "checked" else None
            is_blank = squares and not (is_empty or self.editor.counts().total())
            if is_blank and self.job.expects_clicks(self.editor.item):
                raise WildtallyError(
                    "No animal is clicked. If there are none, press E. N leaves the count as it is"
                )
            self._record(self.editor.check(squares, verdict))
            if square := self._next_square():
                self.target = square
                return
        self.open(self._next_open())

    def uncheck(self) -> None:
        if self.editor:
            marked = {window for window, it in self.editor.verdicts().items() if it != "open"}
            squares = [square for square in self.squares_in_view() if square in marked]
            self._record(self.editor.check(squares, "open"))

    def undo(self) -> None:
        self._revert(self.session.done, self.session.undone)

    def redo(self) -> None:
        self._revert(self.session.undone, self.session.done)

    def marks(self, window: Window, scale: float) -> tuple[NDArray[np.float32], float]:
        """Rows for `window`, as the editor gives them. Where they are too many, a row is a cell
        with its number of points in the last place, and the cells' side comes with them.
        """
        assert self.editor
        parts, few = self.editor.marks(window), list[NDArray[np.float32]]()
        for part in parts:
            few.append(part)
            if sum(map(len, few)) > MOST_MARKS:
                side = _DENSITY_CELL_PX / scale
                return _density(
                    chain(few, parts), window.intersection(self.editor.extent), side
                ), side
        return np.concatenate(few), 0

    def _nearest(self, x: float, y: float, reach_px: float) -> list[Point]:
        return [point] if self.editor and (point := self.editor.nearest(x, y, reach_px)) else []

    def _ground_window(self) -> Window:
        assert self.editor
        if self.editor.ground.is_empty:
            return self.editor.extent
        left, top, right, bottom = map(round, self.editor.ground.bounds)
        return Window(left, top, right - left, bottom - top)

    def _next_open(self) -> Item | None:
        if self.job.status().is_finished:
            return None
        items, after = self.items, self.position + 1
        ahead = [*items[after:], *items[: max(after - 1, 0)]]
        return next((item for item in ahead if self.job.verdict(item) == "open"), None)

    def _next_square(self) -> Window | None:
        assert self.editor
        verdicts = self.editor.verdicts()
        self._ranked = self._ranked or self.job.rank_squares(
            self.editor.item, self.editor.squares, self.order
        )
        return next((it for it in self._ranked if verdicts.get(it, "open") == "open"), None)

    def _record(self, changes: list[Change]) -> None:
        assert self.editor
        if changes:
            self.session.done.append((self.editor.item, changes))
            self.session.undone.clear()
            self.session.tell_job(self.editor.item, changes)

    def _revert(
        self, source: deque[tuple[Item, list[Change]]], target: deque[tuple[Item, list[Change]]]
    ) -> None:
        if not source:
            return
        item, changes = source[-1]
        if item != self.item:
            self.open(item)
        if not self.editor:
            return
        target.append((item, self.editor.apply(change.inverse for change in reversed(changes))))
        source.pop()
        self.session.tell_job(item, changes)
        square = changes[0].window
        is_in_view = self.view and not square.intersection(self.view.window).is_empty
        if len(self.editor.squares) > 1 and not is_in_view:
            self.target = square


def _density(
    parts: Iterable[NDArray[np.float32]], window: Window, side: float
) -> NDArray[np.float32]:
    """The cells lie at multiples of their side, so that they stay in place as the view pans."""
    first = np.array([window.col, window.row]) // side
    shape = (np.array([window.right, window.bottom]) // side - first + 1).astype(int)
    counts, kinds = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    for marks in parts:
        cells = (np.floor(marks[:, :2] / side) - first).astype(int)
        is_shown = (marks[:, 3] < Origin.ELSEWHERE) & ((cells >= 0) & (cells < shape)).all(axis=1)
        at = np.ravel_multi_index(tuple(cells[is_shown].T), tuple(shape))
        np.add.at(counts.ravel(), at, np.int32(1))
        kinds.ravel()[at] = marks[is_shown, 2]
    held = counts > 0
    corners = (np.argwhere(held) + first) * side
    return np.column_stack([corners, kinds[held], counts[held]]).astype(np.float32)
