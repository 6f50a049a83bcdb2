"""From the description of each cell to one for each region of an image."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.geometry import Window
from wildtally.inference.radiometry import DARKEST, VALID, describe_cells

Vectors = NDArray[np.float32]
Appraisal = Callable[[Vectors], Vectors]
"""From the descriptions of some regions to what is to be kept of each."""

REGION_PX = 256
# A sliver's average is noisy, and would be flagged for that alone.
_LEAST_SURVEYED = 0.25


@dataclass(frozen=True)
class Region:
    window: Window
    """In the image's own pixels."""
    values: Vectors


def describe(pieces: Sequence[Vectors], *, out_of: int) -> Vectors | None:
    """The description of a region of `out_of` cells, from the summaries of its pieces."""
    summaries = np.array(pieces)
    valid = summaries[:, VALID].sum()
    if valid < _LEAST_SURVEYED * out_of:
        return None
    description: Vectors = summaries.sum(axis=0) / valid
    description[DARKEST] = summaries[:, DARKEST].min()
    return description


def summarise(cells: Vectors) -> Vectors:
    """Sums over the cells that hold data, and the darkest value among them."""
    cells = cells[cells[..., VALID] > 0]
    summary: Vectors = cells.sum(axis=0)
    summary[DARKEST] = cells[:, DARKEST].min(initial=np.inf)
    return summary


def whole_region(
    window: Window, pixels: Vectors, embeddings: Vectors, appraise: Appraisal | None
) -> list[Region]:
    """One region from all of a network's input, or none if too little of it holds data."""
    if not appraise:
        return []
    cells = describe_cells(pixels, embeddings)
    description = describe([summarise(cells)], out_of=cells[..., VALID].size)
    return [] if description is None else [Region(window, appraise(description[None])[0])]


class RegionGrid:
    """Divides `target` evenly, and appraises each row of regions once the scan has passed it.

    `target` is in working pixels, of which there are `scales` to each of the image's own.
    """

    def __init__(
        self, target: Window, scales: tuple[float, float], *, cell_px: int, appraise: Appraisal
    ) -> None:
        self._target, self._scales, self._cell_px = target, scales, cell_px
        self._appraise = appraise
        self._cols = self._spans(target.col, target.right)
        self._rows = self._spans(target.row, target.bottom)
        self._open: dict[Window, list[Vectors]] = defaultdict(list)
        self._done: list[Region] = []

    def add(self, core: Window, surveyed: NDArray[np.bool_], seen: Window, cells: Vectors) -> None:
        """Take the core's part of `cells`, which describe `seen`. Cores come row by row."""
        self._close(above=core.row)
        step = self._cell_px
        owned = self._cells(core)
        cells = cells[owned.within(self._cells(seen))].copy()
        centres = surveyed[step // 2 :: step, step // 2 :: step]
        cells[..., VALID] *= centres[: owned.height, : owned.width]
        rows = [(a, b) for a, b in self._rows if a < core.bottom and b > core.row]
        cols = [(a, b) for a, b in self._cols if a < core.right and b > core.col]
        for top, bottom in rows:
            for left, right in cols:
                region = Window(left, top, right - left, bottom - top)
                if not (shared := self._cells(region).intersection(owned)).is_empty:
                    self._open[region].append(summarise(cells[shared.within(owned)]))

    def finish(self) -> list[Region]:
        self._close(above=self._target.bottom)
        return sorted(self._done, key=lambda region: (region.window.row, region.window.col))

    def _close(self, *, above: int) -> None:
        for region in [region for region in self._open if region.bottom <= above]:
            cells = self._cells(region)
            description = describe(self._open.pop(region), out_of=cells.width * cells.height)
            if description is not None:
                values = self._appraise(description[None])[0]
                self._done.append(Region(unscaled(region, self._scales), values))

    def _spans(self, start: int, stop: int) -> list[tuple[int, int]]:
        edges = np.linspace(start, stop, max(round((stop - start) / REGION_PX), 1) + 1)
        inner = (edges[1:-1] // self._cell_px).astype(int) * self._cell_px
        return list(pairwise([start, *inner.tolist(), stop]))

    def _cells(self, window: Window) -> Window:
        corners = (window.col, window.row, window.right, window.bottom)
        col, row, right, bottom = (corner // self._cell_px for corner in corners)
        return Window(col, row, right - col, bottom - row)


def unscaled(window: Window, scales: tuple[float, float]) -> Window:
    """From working pixels to the image's own. Neighbours stay neighbours."""
    col, right = (round(x / scales[0]) for x in (window.col, window.right))
    row, bottom = (round(y / scales[1]) for y in (window.row, window.bottom))
    return Window(col, row, right - col, bottom - row)
