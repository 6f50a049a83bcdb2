"""What is kept for the report while a survey is counted: its most crowded and doubtful parts."""

import math
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from wildtally.counting.uncertainty import borderline, uncertainty
from wildtally.imagery.geo import Points, Window
from wildtally.imagery.image import ImageFiles
from wildtally.inference.counter import Tally
from wildtally.inference.drift import judge_image
from wildtally.inference.peaks import Detections, Map
from wildtally.models.bundle import Card
from wildtally.reports.heat import positive_part

SHOWN = 6
# Some will be shown for the other reason, and some may turn out to be copies.
_KEPT = 3 * SHOWN
# A close-up's side, as the network sees it: in pixels for points, and in cells for heat.
_SIDE_PX, _SIDE_CELLS = 448, 32
_MOST_RINGS, _HEAT_CELLS, _MAP_CELLS = 1500, 240, 48
# Of the photos behind one gallery. Each is decoded whole again, which must stay a small cost.
_MOST_DECODED_PX = 50_000_000


@dataclass(frozen=True, eq=False)
class View:
    """An image or a part of it, and what was found there."""

    files: ImageFiles
    window: Window
    is_whole: bool
    count: float
    points: Detections | None
    """None for a regressor, and where there are too many to draw."""
    heat: Map | None


@dataclass(frozen=True)
class _Highlight:
    row: int
    count: float
    uncertainty: float
    whole: View
    crowded: list[View]
    doubtful: list[View]

    @property
    def area_px(self) -> int:
        return self.whole.window.width * self.whole.window.height


@dataclass(frozen=True)
class Ground:
    """A scene on the map: its corners, and how many animals were found around some places."""

    crs: str
    corners: Points
    places: Points
    counts: NDArray[np.float64]


class Highlights:
    """Pixels and points are kept for a few images only, however many there are."""

    def __init__(self, card: Card) -> None:
        self._card = card
        self.threshold: float = getattr(card, "threshold", 0)
        self.uncertainty: dict[int, float] = {}
        self.grounds: dict[int, Ground] = {}
        self._crowded: list[_Highlight] = []
        self._doubtful: list[_Highlight] = []

    def add(self, row: int, tally: Tally) -> None:
        found = tally.detections
        doubts = None if found is None else borderline(found.scores, self.threshold)
        own = None if doubts is None else doubts.sum()
        doubt = self.uncertainty[row] = float(
            uncertainty(tally.count, judge_image(tally.regions)[1], own)
        )
        if tally.facts.georeference:
            self.grounds[row] = _ground(tally, self._parts(tally))
        if (
            len(self._crowded) < _KEPT
            or tally.count > self._crowded[-1].count
            or doubt > self._doubtful[-1].uncertainty
        ):
            new = self._highlight(row, tally, doubts)
            self._crowded = sorted([*self._crowded, new], key=lambda one: -one.count)[:_KEPT]
            self._doubtful = sorted([*self._doubtful, new], key=lambda it: -it.uncertainty)[:_KEPT]

    def choose(self, rows: Collection[int]) -> tuple[View | None, list[View], list[View]]:
        """Among `rows`: the most crowded image, if close-ups show only parts of it; the most
        crowded views; and the most doubtful of the others."""
        crowded = [one for one in self._crowded if one.row in rows]
        crowded = [one for one in crowded if one.count] or crowded
        fullest = _in_turns([(one.area_px, one.crowded) for one in crowded])
        others = [
            (one.area_px, [view for view in one.doubtful if view not in fullest])
            for one in self._doubtful
            if one.row in rows and one.uncertainty
        ]
        is_in_parts = fullest and not fullest[0].is_whole
        return crowded[0].whole if is_in_parts else None, fullest, _in_turns(others)

    def _parts(self, tally: Tally) -> tuple[int, int]:
        """How many close-ups, in which an animal can be made out, go across and down it."""
        facts = tally.facts
        if tally.heat is None:
            zoom = np.multiply(self._card.zoom(facts), self._card.working_scale)
            parts = zoom * (facts.width, facts.height) / _SIDE_PX
        else:
            parts = np.divide(tally.heat.shape[::-1], _SIDE_CELLS)
        across, down = parts.round().clip(1, (facts.width, facts.height)).astype(int).tolist()
        return across, down

    def _highlight(self, row: int, tally: Tally, doubts: NDArray[np.float64] | None) -> _Highlight:
        (across, down), facts = self._parts(tally), tally.facts
        xy, weights = _animals(tally)
        part = _cells(xy, tally, (across, down))
        counts = np.bincount(part, weights, across * down)
        rows, cols = np.divmod(np.arange(across * down), across)
        # Where nothing was found, the middle is the least likely to be a mosaic's empty corner.
        off_centre = np.hypot(rows - (down - 1) / 2, cols - (across - 1) / 2)

        def best(values: NDArray[np.number], most: int) -> list[int]:
            first, *rest = np.lexsort([off_centre, -values])[:most].tolist()
            return [first, *(number for number in rest if values[number] > 0)]

        def view(number: int) -> View:
            edges = np.add((cols[number], rows[number]), [[0], [1]]) * size // (across, down)
            window = Window(*edges[0].tolist(), *(edges[1] - edges[0]).tolist())
            return _view(tally, window, part == number)

        size = facts.width, facts.height
        crowded = best(counts, SHOWN)
        doubtful = best(counts if doubts is None else np.bincount(part, doubts, len(counts)), _KEPT)
        views = {number: view(number) for number in {*crowded, *doubtful}}
        return _Highlight(
            row,
            tally.count,
            self.uncertainty[row],
            views[0] if len(counts) == 1 else _view(tally, facts.extent, part >= 0),
            [views[number] for number in crowded],
            [views[number] for number in doubtful],
        )


def _in_turns(images: Sequence[tuple[int, list[View]]]) -> list[View]:
    """The best view of each image, given with its area, then the second best, and so on."""

    def affordable() -> Iterator[list[View]]:
        decoded_px = 0
        for area_px, views in images:
            if views and decoded_px < _MOST_DECODED_PX:
                # Anything larger is a scene, which is read by window.
                decoded_px += area_px * (area_px < 4 * _MOST_DECODED_PX)
                yield views

    return list(islice(filter(None, chain(*zip_longest(*affordable()))), SHOWN))


def _animals(tally: Tally) -> tuple[Points, NDArray[np.float64]]:
    """Places in the image, and how much of its count is at each."""
    if tally.detections is not None:
        return tally.detections.xy, np.ones(len(tally.detections))
    assert tally.heat is not None
    heat, size = positive_part(tally.heat), (tally.facts.width, tally.facts.height)
    cells = np.indices(heat.shape)[::-1].reshape(2, -1).T + 0.5
    weights = heat.ravel().astype(float) if heat.any() else np.ones(heat.size)
    return cells / heat.shape[::-1] * size, weights * (tally.count / weights.sum())


def _cells(xy: Points, tally: Tally, grid: tuple[int, int]) -> NDArray[np.intp]:
    """Numbered in reading order, on a grid of so many across and down the image."""
    size = tally.facts.width, tally.facts.height
    cols, rows = (xy / size * grid).astype(np.intp).clip(0, np.subtract(grid, 1)).T
    return np.asarray(rows * grid[0] + cols)


def _view(tally: Tally, window: Window, is_inside: NDArray[np.bool_]) -> View:
    facts, files, is_whole = tally.facts, tally.target.files, window == tally.facts.extent
    if tally.detections is None:
        assert tally.heat is not None
        size, cells = (facts.width, facts.height), PIL.Image.fromarray(positive_part(tally.heat))
        box = np.divide((window.col, window.row, window.right, window.bottom), size * 2)
        left, top, right, bottom = (box * (cells.size * 2)).tolist()
        part = cells.resize(
            (_HEAT_CELLS,) * 2, PIL.Image.Resampling.BILINEAR, (left, top, right, bottom)
        )
        heat = np.asarray(part)
        return View(files, window, is_whole, _animals(tally)[1][is_inside].sum(), None, heat)
    points = tally.detections[is_inside]
    if len(points) <= _MOST_RINGS:
        return View(files, window, is_whole, len(points), points, None)
    cell_px = math.sqrt(window.width * window.height) / min(len(points) ** 0.5, _HEAT_CELLS)
    bins = math.ceil(window.height / cell_px), math.ceil(window.width / cell_px)
    sides = (window.row, window.bottom), (window.col, window.right)
    density = np.histogram2d(points.xy[:, 1], points.xy[:, 0], bins, sides)[0]
    return View(files, window, is_whole, len(points), None, density.astype(np.float32))


def _ground(tally: Tally, parts: tuple[int, int]) -> Ground:
    place, size = tally.facts.georeference, (tally.facts.width, tally.facts.height)
    assert place is not None
    crs = sys.intern(place.crs)  # It is a kilobyte, and the same for thousands of tiles.
    corners = place.to_map(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size)
    if parts == (1, 1) or not tally.count:
        return Ground(crs, corners, corners.mean(axis=0)[None], np.array([tally.count]))
    grid = min(6 * parts[0], _MAP_CELLS), min(6 * parts[1], _MAP_CELLS)
    xy, weights = _animals(tally)
    counts = np.bincount(_cells(xy, tally, grid), weights, math.prod(grid)).astype(float)
    cells = np.flatnonzero(counts)
    middles = (np.column_stack(np.divmod(cells, grid[0])[::-1]) + 0.5) / grid * size
    return Ground(crs, corners, place.to_map(middles), counts[cells])
