"""One item's points, a model's with a person's over them, and the changes that can be made."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from wildtally.errors import WildtallyError
from wildtally.imagery.files import open_image
from wildtally.imagery.formats import PHOTO_SUFFIXES
from wildtally.imagery.geo import Points, Window
from wildtally.imagery.image import ImageFacts
from wildtally.review.clicks import Item, Point, Square, Verdict
from wildtally.review.jobs import Job

_SQUARES_WORTH_CUTTING = 4
# An animal takes up several times as many pixels in a photo as in a scene.
_LARGER_IN_PHOTOS = 4
_DIGITS = 2
_LEAST_AREA_PX = 1
_AT_A_TIME = 100_000

Positions = NDArray[np.int32]
"""Among an item's proposals."""


class Origin(IntEnum):
    PROPOSED = 0
    DOUBTFUL = 1
    ADDED = 2
    ELSEWHERE = 3
    REMOVED = 4


@dataclass(frozen=True)
class Change:
    """What was done to one square. It is undone by its inverse, whatever else was done since."""

    window: Window
    removed: tuple[Point, ...] = ()
    added: tuple[Point, ...] = ()
    verdicts: tuple[Verdict, Verdict] | None = None
    """Before and after."""

    @property
    def inverse(self) -> "Change":
        verdicts = self.verdicts and (self.verdicts[1], self.verdicts[0])
        return Change(self.window, self.added, self.removed, verdicts)

    def applied_to(self, square: Square) -> Square:
        points = (Counter(square.points) - Counter(self.removed)) | Counter(self.added)
        verdict = self.verdicts[1] if self.verdicts else square.verdict
        return square.model_copy(update={"points": tuple(points.elements()), "verdict": verdict})


class Editor:
    """Every change is saved before its method returns, and gives what would undo it."""

    def __init__(self, job: Job, item: Item, facts: ImageFacts | None = None) -> None:
        if facts is None:
            with open_image(item.files, declared=item.declared_bands) as image:
                facts = image.facts
        self.job, self.item, self.facts = job, item, facts
        self.extent = item.window or facts.extent
        area = job.area(item, facts)
        self.ground = _box(self.extent) if area is None else area & _box(self.extent)
        shapely.prepare(self.ground)
        self._edges = _edges(item, self.extent)
        self._grounds: dict[Window, str] = {}
        self._proposals = job.proposals(item)
        self._in_square = self._sort_into_squares()

    @cached_property
    def squares(self) -> list[Window]:
        """Those that hold any of the ground."""
        boxes = np.array([_box(window) for window in self._grid])
        has_ground = shapely.intersects(self.ground, boxes)
        is_cut = has_ground & ~shapely.covers(self.ground, boxes)
        has_ground[is_cut] = shapely.area(boxes[is_cut] & self.ground) >= _LEAST_AREA_PX
        return [self._grid[number] for number in np.flatnonzero(has_ground)]

    def verdicts(self) -> dict[Window, Verdict]:
        """Of the squares that someone has touched."""
        return {square.window: square.verdict for square in self._touched()}

    def marks(self, view: Window) -> Iterator[NDArray[np.float32]]:
        """Rows of x, y, the number of the class and the `Origin`, for all that is to be drawn.

        They come in parts, since a view may hold millions.
        """
        touched, found = self._touched(view), self._proposals
        for part in self._untouched_in(view, touched):
            origins = self.job.are_doubtful(found.scores[part])
            yield _rows(found.xy[part], found.classes[part], origins)
        others = self.job.counted_elsewhere(self.item)
        yield _rows(others.xy, others.classes, Origin.ELSEWHERE)[_within(others.xy, view)]
        yield from map(self._marks_of, touched)

    def counts(self) -> Counter[str]:
        """By class, of all the points as they now stand."""
        counts = self._proposed_counts.copy()
        counts.update(self.differences())
        return counts

    def differences(self) -> Counter[str]:
        """By class, what people have added less what they have removed."""
        touched = self._touched()
        differences = Counter(kind for square in touched for *_, kind in self._on_ground(square))
        differences.subtract(self._classes_of(self._in_square[square.window] for square in touched))
        return differences

    def nearest(self, x: float, y: float, reach_px: float) -> Point | None:
        near = self.points_in(_around(x, y, reach_px))
        found = min(near, key=lambda point: math.dist(point[:2], (x, y)), default=None)
        return found if found and math.dist(found[:2], (x, y)) <= reach_px else None

    def points_in(self, view: Window) -> list[Point]:
        touched = self._touched(view)
        own = [point for square in touched for point in self._on_ground(square)]
        proposed = map(self._proposed, self._untouched_in(view, touched))
        return [*chain(*proposed), *_kept(own, _within(_xy(own), view))]

    def add(self, x: float, y: float, kind: str = "") -> list[Change]:
        point = (round(x, _DIGITS), round(y, _DIGITS), kind or self.job.classes[0])
        xy = _xy([point])
        if not (_within(xy, self.extent) & shapely.intersects_xy(self.ground, *xy.T)).all():
            raise WildtallyError("That is outside the ground to count")
        return self.apply([Change(self._grid[self._numbers(xy)[0]], added=(point,))])

    def remove(self, points: Sequence[Point]) -> list[Change]:
        return self.apply(Change(window, removed=own) for window, own in self._by_square(points))

    def reclass(self, points: Sequence[Point], kind: str) -> list[Change]:
        others = [point for point in points if point[2] != kind]
        return self.apply(
            Change(window, own, tuple((x, y, kind) for x, y, _ in own))
            for window, own in self._by_square(others)
        )

    def check(
        self, squares: Sequence[Window] | None = None, verdict: Verdict = "checked"
    ) -> list[Change]:
        """Say that every animal in these squares has its point. The default is all of them."""
        before = self.verdicts()
        return self.apply(
            Change(window, verdicts=(before.get(window, "open"), verdict))
            for window in (self.squares if squares is None else squares)
        )

    def apply(self, changes: Iterable[Change]) -> list[Change]:
        changes = list(changes)
        for change in changes:
            self.job.clicks.change(self._untouched(change.window), self._edit(change))
        return changes

    def _edit(self, change: Change) -> Callable[[Square], Square]:
        return lambda saved: change.applied_to(self._up_to_date(saved))

    @cached_property
    def _grid(self) -> list[Window]:
        across, down = (list(pairwise(edges.tolist())) for edges in self._edges)
        return [Window(x, y, right - x, bottom - y) for y, bottom in down for x, right in across]

    def _numbers(self, xy: Points) -> NDArray[np.intp]:
        """The position in the grid of the square that each point is in."""
        across, down = (
            np.searchsorted(edges[1:-1], values, "right")
            for edges, values in zip(self._edges, xy.T, strict=True)
        )
        return np.asarray(down * (len(self._edges[0]) - 1) + across)

    def _sort_into_squares(self) -> dict[Window, Positions]:
        """So that a click costs the same however many points the scene has."""
        xy = self._proposals.xy
        numbers = np.empty(len(xy), np.min_scalar_type(len(self._grid)))
        for start in range(0, len(xy), _AT_A_TIME):
            part = slice(start, start + _AT_A_TIME)
            is_inside = _within(xy[part], self.extent)
            numbers[part] = np.where(is_inside, self._numbers(xy[part]), len(self._grid))
        order = np.argsort(numbers, kind="stable").astype(np.int32)
        ends = np.searchsorted(
            numbers[order], np.arange(len(self._grid), dtype=numbers.dtype), "right"
        )
        return dict(zip(self._grid, np.split(order, ends), strict=False))

    @cached_property
    def _proposed_counts(self) -> Counter[str]:
        return self._classes_of(self._in_square.values())

    def _classes_of(self, parts: Iterable[Positions]) -> Counter[str]:
        numbers = np.zeros(len(self.job.classes), int)
        for part in parts:
            numbers += np.bincount(self._proposals.classes[part], minlength=len(numbers))
        return Counter(dict(zip(self.job.classes, numbers.tolist(), strict=True)))

    def _by_square(self, points: Sequence[Point]) -> list[tuple[Window, tuple[Point, ...]]]:
        numbers = self._numbers(_xy(points))
        return [(self._grid[n], tuple(_kept(points, numbers == n))) for n in np.unique(numbers)]

    def _untouched_in(self, view: Window, touched: Sequence[Square]) -> Iterator[Positions]:
        """The proposals in view that still stand, a row of squares at a time."""
        corners = np.array([[view.col, view.row], [view.right, view.bottom]], float)
        across, taken = len(self._edges[0]) - 1, {square.window for square in touched}
        (top, bottom), (left, right) = np.divmod(self._numbers(corners), across)
        for row in range(top, bottom + 1):
            squares = self._grid[row * across + left : row * across + right + 1]
            if parts := [self._in_square[square] for square in squares if square not in taken]:
                part = np.concatenate(parts)
                yield part[_within(self._proposals.xy[part], view)]

    def _proposed(self, which: Positions) -> list[Point]:
        found = self._proposals[which]
        kinds = (self.job.classes[number] for number in found.classes.tolist())
        pairs = zip(found.xy.astype(float).round(_DIGITS).tolist(), kinds, strict=True)
        return [(x, y, kind) for (x, y), kind in pairs]

    def _proposed_in(self, window: Window) -> list[Point]:
        return self._proposed(self._in_square[window])

    def _ground_in(self, window: Window) -> str:
        if window not in self._grounds:
            part = self.ground & _box(window)
            self._grounds[window] = shapely.to_wkt(part, rounding_precision=_DIGITS)
        return self._grounds[window]

    def _untouched(self, window: Window) -> Square:
        return Square(
            image=self.item.files.image,
            item_key=self.item.key,
            window=window,
            area=self._ground_in(window),
            is_whole_image=window == self.facts.extent and self.ground.covers(_box(window)),
            squares_in_item=len(self.squares),
            points=tuple(self._proposed_in(window)),
        )

    def _touched(self, view: Window | None = None) -> list[Square]:
        near = (view or self.extent).grown(1)
        squares = self.job.clicks.squares(self.item)
        return [self._up_to_date(it) for it in squares if not it.window.intersection(near).is_empty]

    def _up_to_date(self, square: Square) -> Square:
        """A new count may give an image ground that nobody has looked at, as from a lost photo."""
        square = square.model_copy(update={"squares_in_item": len(self.squares)})
        if square.area == (now := self._ground_in(square.window)):
            return square
        seen, ground = shapely.make_valid(shapely.from_wkt([square.area, now]))
        if (ground - seen).area < _LEAST_AREA_PX:
            return square
        proposed = self._proposed_in(square.window)
        unseen = _kept(proposed, shapely.contains_xy(ground - seen, *_xy(proposed).T))
        return square.model_copy(
            update={
                "area": shapely.to_wkt(seen | ground, rounding_precision=_DIGITS),
                "points": (*square.points, *unseen),
                "verdict": "open",
            }
        )

    def _on_ground(self, square: Square) -> list[Point]:
        """Without the points on ground that a new count has given to another image."""
        if square.area == (now := self._ground_in(square.window)):
            return list(square.points)
        seen, ground = shapely.make_valid(shapely.from_wkt([square.area, now]))
        return _kept(square.points, ~shapely.contains_xy(seen - ground, *_xy(square.points).T))

    def _marks_of(self, square: Square) -> NDArray[np.float32]:
        is_here = self._in_square[square.window]
        is_doubtful = self.job.are_doubtful(self._proposals.scores[is_here]).tolist()
        proposed = dict(zip(self._proposed(is_here), is_doubtful, strict=True))
        own = self._on_ground(square)
        places = {point[:2] for point in own}
        removed = [point for point in proposed if point[:2] not in places]
        is_open = square.verdict == "open"
        origins = [is_open and proposed[one] if one in proposed else Origin.ADDED for one in own]
        numbers = {kind: number for number, kind in enumerate(self.job.classes)}
        points = own + removed
        classes = [numbers.get(kind, 0) for *_, kind in points]
        return _rows(_xy(points), classes, origins + [Origin.REMOVED] * len(removed))


def _edges(item: Item, extent: Window) -> list[NDArray[np.int64]]:
    """Across and down. Squares are of one size, so that none is a sliver.

    Saved squares lie on this grid, so it may depend only on what is in the item's key.
    """
    is_photo = item.file_name.lower().endswith(PHOTO_SUFFIXES)
    side = (item.square_px or math.inf) * (_LARGER_IN_PHOTOS if is_photo else 1)
    is_cut = extent.width * extent.height > _SQUARES_WORTH_CUTTING * side**2
    return [
        np.linspace(start, end, 1 + (math.ceil((end - start) / side) if is_cut else 1)).astype(int)
        for start, end in [(extent.col, extent.right), (extent.row, extent.bottom)]
    ]


def _box(window: Window) -> Any:
    return shapely.box(window.col, window.row, window.right, window.bottom)


def _around(x: float, y: float, reach_px: float) -> Window:
    return Window(math.floor(x), math.floor(y), 1, 1).grown(math.ceil(reach_px))


def _within(xy: Points, window: Window) -> NDArray[np.bool_]:
    x, y = xy.T
    is_across = (x >= window.col) & (x <= window.right)
    return np.asarray(is_across & (y >= window.row) & (y <= window.bottom))


def _xy(points: Sequence[Point]) -> Points:
    return np.array([point[:2] for point in points], float).reshape(-1, 2)


def _kept(points: Sequence[Point], is_kept: Iterable[bool]) -> list[Point]:
    return [point for point, keep in zip(points, is_kept, strict=True) if keep]


def _rows(xy: Points, classes: Any, origins: Any) -> NDArray[np.float32]:
    rows = np.empty((len(xy), 4), np.float32)
    rows[:, :2], rows[:, 2], rows[:, 3] = xy, classes, origins
    return rows
