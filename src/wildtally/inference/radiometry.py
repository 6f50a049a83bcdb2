"""How bright, contrasty and sharp an image is, cell by cell and region by region.

It goes in strips that stay in the processor's cache. In a graph every step would go through
memory, at a fifth of the int8 network's time.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.geo import Window

if TYPE_CHECKING:
    from torch import Tensor

Array = NDArray[np.float32]

# A description's first entries. The embedding follows the last band.
VALID, DARKEST, CONTRAST, COARSE_DETAIL, FINE_DETAIL, FIRST_BAND = range(6)

CELL_PX = 16
# In variances of the training imagery. Below it lies only rounding.
_LEAST_ENERGY = 1e-4
# The edge of nodata would pass for detail this much further out.
_RIM_PX = 4
_PX_IN_CACHE = 2**17


def describe_cells(pixels: Array, embeddings: Array) -> Array:
    """Each cell's radiometry and then its embedding, from standardised HWC pixels."""
    radiometry = measure_radiometry(pixels.transpose(2, 0, 1))
    return np.dstack([radiometry, embeddings[_middle(embeddings, radiometry)]])


def describe_batch(pixels: "Tensor", embeddings: "Tensor") -> "Tensor":
    """As `describe_cells`, for NCHW pixels that are on a GPU."""
    import torch
    from torch.nn.functional import avg_pool2d, max_pool2d

    def detail(grey: "Tensor") -> "Tensor":
        return (avg_pool2d(grey, 3, 1, 1, count_include_pad=False) - grey).square()

    planes = pixels.contiguous()
    grey, bands = planes.mean(1, keepdim=True), avg_pool2d(planes, CELL_PX)
    energies = [
        avg_pool2d(grey.square(), CELL_PX) - bands.mean(1, keepdim=True).square(),
        avg_pool2d(detail(avg_pool2d(grey, 2)), CELL_PX // 2),
        avg_pool2d(detail(grey), CELL_PX),
    ]
    darkest = -max_pool2d(-planes.amin(1, keepdim=True), CELL_PX)
    nodata = (planes == 0).all(1, keepdim=True).float()
    valid = 1 - max_pool2d(nodata, CELL_PX + 2 * _RIM_PX, CELL_PX, _RIM_PX)
    logarithms = (torch.cat(energies, 1).clamp(min=0) + _LEAST_ENERGY).log()
    radiometry = torch.cat([valid, darkest, logarithms, bands], 1).permute(0, 2, 3, 1)
    return torch.cat([radiometry, embeddings[:, *_middle(embeddings[0], radiometry[0])]], 3)


def _middle(embeddings: "Array | Tensor", radiometry: "Array | Tensor") -> tuple[slice, slice]:
    """A network may pad its input, or answer for a cell that the image only partly fills."""
    height, width = radiometry.shape[:2]
    top, left = (embeddings.shape[0] - height) // 2, (embeddings.shape[1] - width) // 2
    return slice(top, top + height), slice(left, left + width)


def measure_radiometry(planes: Array) -> Array:
    """For each whole cell of CHW pixels: 1 if it holds data throughout; its darkest value; the
    logarithms of its contrast, its coarse detail and its fine detail; and each band's mean.
    """
    height, width = planes.shape[1:]
    step, end = max(_PX_IN_CACHE // width // CELL_PX, 1) * CELL_PX, height - height % CELL_PX
    strips = []
    for top in range(0, end, step):
        above, rows = min(top, _RIM_PX), min(step, end - top)
        strips.append(_measure_strip(planes[:, top - above : top + rows + _RIM_PX], above, rows))
    return np.concatenate(strips)


def _measure_strip(planes: Array, above: int, rows: int) -> Array:
    """The cells of `rows` rows, which begin after `above` rows of their surroundings."""
    own = planes[:, above : above + rows]
    grey = planes.sum(axis=0)
    grey /= len(planes)
    bands = _means(own, CELL_PX)
    energies = [
        _means(np.square(grey[above:][:rows]), CELL_PX) - bands.mean(axis=0) ** 2,
        _means(_detail(_means(grey, 2))[above // 2 :][: rows // 2], CELL_PX // 2),
        _means(_detail(grey)[above:][:rows], CELL_PX),
    ]
    darkest = _pooled(np.minimum, own, CELL_PX).min(axis=0)
    valid = np.ones_like(darkest)
    # Nodata is exactly 0 in every band.
    if (nodata := grey == 0).any():
        nodata &= (planes == 0).all(axis=0)
        nodata = np.pad(nodata, [(_RIM_PX - above, _RIM_PX), (_RIM_PX, _RIM_PX)])
        for down, across in np.ndindex(2, 2):
            # A cell with its rim is covered by four squares of a cell's size.
            moved = nodata[2 * _RIM_PX * down :, 2 * _RIM_PX * across :]
            valid *= ~_pooled(np.maximum, moved, CELL_PX)[: len(valid), : valid.shape[1]]
    logarithms = np.log(np.maximum(energies, 0) + _LEAST_ENERGY)
    return np.stack([valid, darkest, *logarithms, *bands], axis=-1)


def _pooled(join: np.ufunc, values: NDArray[np.generic], side: int) -> NDArray[Any]:
    """Over whole squares of the last two axes. Rows go first, since NumPy joins them fastest."""
    *others, height, width = values.shape
    rows = values[..., : height - height % side, : width - width % side]
    joined = join.reduce(rows.reshape(*others, height // side, side, -1), axis=-2)
    return np.asarray(reduce(join, (joined[..., col::side] for col in range(side))))


def _means(values: Array, side: int) -> Array:
    means: Array = _pooled(np.add, values, side) / side**2
    return means


def _detail(grey: Array) -> Array:
    """The square of each pixel's difference from the mean of the 3 × 3 around it."""
    around = _sum_of_three(_sum_of_three(grey).T).T
    around /= 9
    around -= grey
    return np.square(around, out=around)


def _sum_of_three(values: Array) -> Array:
    """Along the first axis. At each end, two values stand for three."""
    sums = np.empty_like(values)
    np.add(values[:-2], values[2:], out=sums[1:-1])
    sums[1:-1] += values[1:-1]
    sums[0], sums[-1] = 1.5 * (values[0] + values[1]), 1.5 * (values[-2] + values[-1])
    return sums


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
    radiometry: Vectors = field(default_factory=lambda: np.empty(0, np.float32))
    """Its description up to the last band."""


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
    return _regions({window: description}, appraise, bands=pixels.shape[2])


def _regions(
    descriptions: Mapping[Window, Vectors | None], appraise: Appraisal, *, bands: int
) -> list[Region]:
    """Appraised together. One by one, they would keep the threads that feed a GPU waiting."""
    known = {window: values for window, values in descriptions.items() if values is not None}
    if not known:
        return []
    together = np.array(list(known.values()))
    return list(map(Region, known, appraise(together), together[:, : FIRST_BAND + bands].copy()))


class RegionGrid:
    """Divides `target` evenly, and appraises each row of regions once the scan has passed it.

    `target` is in working pixels, of which there are `scales` to each of the image's own.
    """

    def __init__(
        self,
        target: Window,
        scales: tuple[float, float],
        *,
        cell_px: int,
        bands: int,
        appraise: Appraisal,
    ) -> None:
        self._target, self._scales, self._cell_px = target, scales, cell_px
        self._appraise, self._bands = appraise, bands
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
        descriptions = {}
        for region in [region for region in self._open if region.bottom <= above]:
            cells = self._cells(region)
            description = describe(self._open.pop(region), out_of=cells.width * cells.height)
            descriptions[unscaled(region, self._scales)] = description
        self._done += _regions(descriptions, self._appraise, bands=self._bands)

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
