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
from wildtally.imagery.image import Scaling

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
    return with_embeddings(measure_radiometry(pixels.transpose(2, 0, 1)), embeddings)


def with_embeddings(radiometry: Array, embeddings: Array) -> Array:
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
    """For each whole cell of standardised CHW pixels: 1 if it holds data throughout; its darkest
    value; the logarithms of its contrast, coarse detail and fine detail; and each band's mean.
    """
    # Nodata is exactly 0 in every band.
    valid = None if planes[0].all() else np.asarray(planes.any(axis=0))
    return measure_stored(planes, valid, Scaling((0,) * len(planes), (1,) * len(planes)))


def measure_stored(
    planes: NDArray[Any], valid: NDArray[np.bool_] | None, scaling: Scaling
) -> Array:
    """The same from a file's own values. Only their grey is standardised pixel by pixel.

    Where a cell does not hold data throughout, its other entries mean nothing.
    """
    mean, std = np.array([scaling.mean, scaling.std], np.float32)[..., None, None]
    weights, offset = 1 / (std.ravel() * len(planes)), (mean / std).mean()
    height, width = planes.shape[1:]
    step, end = max(_PX_IN_CACHE // width // CELL_PX, 1) * CELL_PX, height - height % CELL_PX
    strips = []
    for top in range(0, end, step):
        above, rows = min(top, _RIM_PX), min(step, end - top)
        grey = _grey(planes[:, top - above : top + rows + _RIM_PX], weights, offset)
        strips.append(_measure_strip(grey, above, rows))
    squares, coarse, fine = (np.concatenate(parts) for parts in zip(*strips, strict=True))
    bands = (_means(planes, CELL_PX) - mean) / std
    energies = [
        _across(np.add, squares, CELL_PX) / CELL_PX**2 - bands.mean(axis=0) ** 2,
        _across(np.add, coarse, CELL_PX // 2) / (CELL_PX // 2) ** 2,
        _across(np.add, fine, CELL_PX) / CELL_PX**2,
    ]
    darkest = ((_pooled(np.minimum, planes, CELL_PX).astype(np.float32) - mean) / std).min(axis=0)
    whole = np.ones_like(darkest)
    if valid is not None:
        nodata = np.pad(~valid, _RIM_PX)
        for down, across in np.ndindex(2, 2):
            # A cell with its rim is covered by four squares of a cell's size.
            moved = nodata[2 * _RIM_PX * down :, 2 * _RIM_PX * across :]
            whole *= ~_pooled(np.maximum, moved, CELL_PX)[: len(whole), : whole.shape[1]]
    logarithms = np.log(np.maximum(energies, 0) + _LEAST_ENERGY)
    return np.stack([whole, darkest, *logarithms, *bands], axis=-1)


def _grey(planes: NDArray[Any], weights: Array, offset: float) -> Array:
    grey: Array = np.multiply(planes[0], weights[0], dtype=np.float32, order="C")
    weighted = np.empty_like(grey)
    for plane, weight in zip(planes[1:], weights[1:], strict=True):
        grey += np.multiply(plane, weight, out=weighted)
    grey -= offset
    return grey


def _measure_strip(grey: Array, above: int, rows: int) -> tuple[Array, Array, Array]:
    """Squares of grey, coarse detail and fine detail, each summed down a cell's rows.

    The strip's own `rows` begin after `above` rows of their surroundings.
    """
    return (
        _down(np.add, np.square(grey[above:][:rows]), CELL_PX),
        _down(np.add, _detail(_means(grey, 2))[above // 2 :][: rows // 2], CELL_PX // 2),
        _down(np.add, _detail(grey)[above:][:rows], CELL_PX),
    )


def _pooled(join: np.ufunc, values: NDArray[Any], side: int, dtype: Any = None) -> NDArray[Any]:
    """Over whole squares of the last two axes. Rows go first, since NumPy joins them fastest."""
    return _across(join, _down(join, values, side, dtype), side)


def _down(join: np.ufunc, values: NDArray[Any], side: int, dtype: Any = None) -> NDArray[Any]:
    *others, height, width = values.shape
    rows = values[..., : height - height % side, :].reshape(*others, -1, side, width)
    return np.asarray(join.reduce(rows, axis=-2, dtype=dtype))


def _across(join: np.ufunc, values: NDArray[Any], side: int) -> NDArray[Any]:
    end = values.shape[-1] - values.shape[-1] % side
    return np.asarray(reduce(join, (values[..., col:end:side] for col in range(side))))


def _means(values: NDArray[Any], side: int) -> Array:
    # A cell's 256 bytes add up within 16 bits.
    sums = _pooled(np.add, values, side, np.uint16 if values.dtype == np.uint8 else np.float32)
    means: Array = sums * np.float32(1 / side**2)
    return means


def _detail(grey: Array) -> Array:
    """The square of each pixel's difference from the mean of the 3 × 3 around it.

    At an edge, two values stand for three.
    """
    down = _sums_of_three(grey)
    down[0], down[-1] = 1.5 * (grey[0] + grey[1]), 1.5 * (grey[-2] + grey[-1])
    # Row after row as one long line, which NumPy adds far faster than many short ones.
    around = _sums_of_three(down.ravel()).reshape(grey.shape)
    around[:, 0], around[:, -1] = 1.5 * (down[:, 0] + down[:, 1]), 1.5 * (down[:, -2] + down[:, -1])
    around *= np.float32(1 / 9)
    around -= grey
    return np.square(around, out=around)


def _sums_of_three(values: Array) -> Array:
    """Along the first axis, whose two ends are left to be filled."""
    sums = np.empty(values.shape, np.float32)
    np.add(values[:-2], values[2:], out=sums[1:-1])
    sums[1:-1] += values[1:-1]
    return sums


Vectors = NDArray[np.float32]
Appraisal = Callable[[Vectors], Vectors]
"""From the descriptions of some regions to what is to be kept of each."""

Span = tuple[int, int]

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


def summarise(
    cells: Vectors, surveyed: NDArray[np.bool_] | bool, rows: Sequence[int], cols: Sequence[int]
) -> Vectors:
    """For the blocks that begin at these rows and columns: sums over the surveyed cells that hold
    data, and the darkest value among them."""
    kept = (cells[..., VALID] > 0) & surveyed
    darkest = np.where(kept, cells[..., DARKEST], np.inf)
    if not kept.all():
        cells = np.where(kept[..., None], cells, 0)
    lines = [run.sum(axis=0) for run in np.split(cells, rows[1:])]
    summaries: Vectors = np.add.reduceat(lines, cols, axis=1)
    summaries[..., DARKEST] = np.minimum.reduceat(np.minimum.reduceat(darkest, rows), cols, axis=1)
    return summaries


def whole_region(
    window: Window, pixels: Vectors, embeddings: Vectors, appraise: Appraisal | None
) -> list[Region]:
    """One region from all of a network's input, or none if too little of it holds data."""
    if not appraise:
        return []
    cells = describe_cells(pixels, embeddings)
    description = describe([summarise(cells, True, [0], [0])[0, 0]], out_of=cells[..., VALID].size)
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
        if owned.is_empty:
            return
        cells = cells[owned.within(self._cells(seen))]
        centres = surveyed[step // 2 :: step, step // 2 :: step][: owned.height, : owned.width]
        rows = self._met(self._rows, owned.row, owned.bottom)
        cols = self._met(self._cols, owned.col, owned.right)
        summaries = summarise(cells, centres, [*rows.values()], [*cols.values()])
        for (top, bottom), in_row in zip(rows, summaries, strict=True):
            for (left, right), summary in zip(cols, in_row, strict=True):
                self._open[Window(left, top, right - left, bottom - top)].append(summary)

    def _met(self, spans: Sequence[Span], first: int, stop: int) -> dict[Span, int]:
        """The spans that hold some of a run of cells, and how far into the run each begins."""
        step = self._cell_px
        starts = {(a, b): max(a // step, first) for a, b in spans}
        return {span: at - first for span, at in starts.items() if at < min(span[1] // step, stop)}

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

    def _spans(self, start: int, stop: int) -> list[Span]:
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
