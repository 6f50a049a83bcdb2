"""Running a detector over an image of any size, in windows that add up to one pass over it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.bands import WATER_REACH_PX, is_water
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image, Pixels, Scales, Scaling
from wildtally.imagery.sketch import BLANK, Sketch, sketch_part
from wildtally.inference.density import find_shares, sight_cells
from wildtally.inference.light import Levels
from wildtally.inference.peaks import Detections, Map, animal_logits, find_peaks, sigmoid
from wildtally.inference.radiometry import CELL_PX, Appraisal, Region, RegionGrid
from wildtally.inference.runtimes import run_window
from wildtally.progress import track
from wildtally.storage.threads import map_ahead

if TYPE_CHECKING:
    from wildtally.models.bundle import Density


@dataclass(frozen=True)
class Tiling:
    """Lengths are in pixels at the network's working scale.

    A window answers for a core of about `window_px` a side, and is read with context around that.
    `margin_px` is how far the network sees. Its result shifts with its input only in steps of
    `alignment_px`, a multiple of `output_stride`. `peak_radius` is in cells of its map.
    """

    window_px: int
    margin_px: int
    alignment_px: int
    output_stride: int
    peak_radius: int
    density: Density | None = None

    @property
    def sight_cells(self) -> int:
        return sight_cells(self.density, radius=self.peak_radius)

    @property
    def context_px(self) -> int:
        """The map must be exact as far out as a detection depends on it."""
        return self.aligned(self.margin_px + self.sight_cells * self.output_stride)

    def aligned(self, length_px: float) -> int:
        return math.ceil(length_px / self.alignment_px) * self.alignment_px

    def enclosing(self, window: Window) -> Window:
        """The smallest window on the network's grid that holds this one."""
        col, row = -self.aligned(-window.col), -self.aligned(-window.row)
        return Window(col, row, self.aligned(window.right - col), self.aligned(window.bottom - row))

    def cores(self, target: Window) -> list[Window]:
        """Aligned windows that cover each pixel of `target` once, row by row."""
        if target.is_empty:
            return []
        grid = self.enclosing(target)
        return [
            Window(left, top, right - left, bottom - top)
            for top, bottom in self._spans(grid.row, grid.bottom)
            for left, right in self._spans(grid.col, grid.right)
        ]

    def cells(self, window: Window) -> Window:
        """The cells of the map that a window with an aligned corner touches."""
        lengths = (window.col, window.row, window.width, window.height)
        return Window(*(math.ceil(length / self.output_stride) for length in lengths))

    def _spans(self, start: int, stop: int) -> list[tuple[int, int]]:
        """The two at the ends are longer by the context that an image's edge saves them. So the
        network's inputs are alike, and its memory is laid out once.

        >>> Tiling(64, margin_px=12, alignment_px=16, output_stride=2, peak_radius=2)._spans(0, 224)
        [(0, 80), (80, 144), (144, 224)]
        """
        inner_px = max(stop - start - 2 * self.context_px, 1)
        n = math.ceil(inner_px / self.aligned(self.window_px))
        cuts = (start + self.context_px + k * self.aligned(inner_px / n) for k in range(1, n))
        return list(pairwise([start, *cuts, stop]))


# Is given a window in cells of the map, and probabilities that are NaN where not surveyed.
MapListener = Callable[[Window, Map], None]

_WINDOWS_WORTH_REPORTING = 16


@dataclass(frozen=True)
class Scan:
    """Places are in the image's own pixels. Detections are ordered by y, then x."""

    detections: Detections
    surveyed_px: float
    regions: Sequence[Region]
    sketch: Sketch
    levels: Levels
    seen: Image
    """At the network's scale."""


@dataclass(frozen=True)
class _Patch:
    """A core, cut at the image's edge, and the network's input if any of it is `surveyed`."""

    core: Window
    surveyed: NDArray[np.bool_]
    window: Window
    inputs: Pixels | None = None
    sketch: Sketch | None = None
    levels: Levels = field(default_factory=Levels)


@dataclass(frozen=True)
class _Answer:
    """What is kept of a window until its turn comes. Its pixels are let go."""

    patch: _Patch
    detections: Detections
    surveyed_px: float = 0
    descriptions: Map | None = None
    probabilities: Map | None = None


@dataclass(frozen=True)
class Scanner:
    """Finds what one pass over the whole image would, whatever the size of the windows.

    `network` turns NHWC pixels into NhwK logits and, for `appraise`, an embedding of each square
    of `CELL_PX`. Masks choose among the peaks and never alter the map, where their edges would
    make peaks of their own. With a density, the detections are shares that are yet to be rounded.
    """

    network: Callable[[Map], Sequence[Map]]
    _: KW_ONLY
    scaling: Scaling
    tiling: Tiling
    min_score: float
    classes: int | None = None
    """How many of the maps are the classes', if a density follows them."""
    water_threshold: float | None = None
    appraise: Appraisal | None = None
    threads: int = 2

    def scan(
        self,
        image: Image,
        *,
        scale: float | Scales,
        sharp: bool = False,
        area: Any = None,
        region: Window | None = None,
        on_map: MapListener | None = None,
    ) -> Scan:
        """`scale` is working pixels for each of the image's, which `area` and `region` are in."""
        native = image.facts
        working = image.resized(*native.scaled_size(scale), sharp=sharp)
        scales = (working.facts.width / native.width, working.facts.height / native.height)
        region = native.extent.intersection(region or native.extent)
        target = _scaled(region, scales).intersection(working.facts.extent)
        cores, grid = self.tiling.cores(target), None
        if self.appraise:
            grid = RegionGrid(
                target,
                scales,
                cell_px=CELL_PX,
                bands=len(native.bands),
                appraise=self.appraise,
            )

        def answer(core: Window) -> _Answer:
            patch = self._load(working, core, area, scales)
            return self._answer(patch, working.facts.extent, region, scales, mapped=bool(on_map))

        answers = (
            map(answer, cores) if len(cores) < 2 else map_ahead(answer, cores, threads=self.threads)
        )
        many = len(cores) >= _WINDOWS_WORTH_REPORTING
        found, surveyed_px, sketch, levels = [], 0.0, BLANK.copy(), Levels()
        for one in track(answers, "Scanning", total=len(cores)) if many else answers:
            found.append(one.detections)
            surveyed_px += one.surveyed_px
            levels += one.patch.levels
            if one.patch.sketch is not None:
                sketch += one.patch.sketch
            if grid and one.descriptions is not None:
                grid.add(one.patch.core, one.patch.surveyed, one.patch.window, one.descriptions)
            if on_map and one.probabilities is not None:
                on_map(self.tiling.cells(one.patch.core), one.probabilities)
        detections = Detections.joined(found)
        found.clear()  # Sorting makes another copy of what may be millions.
        return Scan(
            detections[np.lexsort(detections.xy.T)],
            surveyed_px,
            grid.finish() if grid else (),
            sketch,
            levels,
            working,
        )

    def _load(self, image: Image, core: Window, area: Any, scales: tuple[float, float]) -> _Patch:
        tiling, extent = self.tiling, image.facts.extent
        context = tiling.context_px
        if self.water_threshold is not None:
            context = max(context, tiling.aligned(WATER_REACH_PX))
        window = core.grown(context).intersection(tiling.enclosing(extent))
        core = core.intersection(extent)
        surveyed = np.ones((core.height, core.width), bool)
        if area is not None:
            from wildtally.imagery.masks import area_mask

            surveyed = area_mask(area, core, scale=scales)
            if not surveyed.any():
                return _Patch(core, surveyed, window)
        pixels = image.read(window)
        if pixels.valid is not None:
            surveyed &= pixels.valid[core.within(window)]
        if self.water_threshold is not None:
            unpadded = pixels.values[window.intersection(extent).within(window)]
            water = is_water(unpadded, image.facts.bands, threshold=self.water_threshold)
            surveyed &= ~water[core.within(window)]
        inputs = pixels if surveyed.any() else None
        own = pixels.values[core.within(window)]
        sketch = sketch_part(own, core, image.facts)
        return _Patch(core, surveyed, window, inputs, sketch, Levels.of(own, surveyed))

    def _answer(
        self,
        patch: _Patch,
        extent: Window,
        region: Window,
        scales: tuple[float, float],
        *,
        mapped: bool,
    ) -> _Answer:
        down, across = _shares(patch.core, region, scales)
        answer, logits = _Answer(replace(patch, inputs=None), Detections.joined([])), None
        if patch.inputs is not None:
            describe = bool(self.appraise)
            outputs = run_window(self.network, patch.inputs, self.scaling, describe=describe)
            logits, descriptions = outputs[0], outputs[-1] if describe else None
            # Cells that are all padding must not outdo an animal at the image's edge.
            cells = self.tiling.cells(patch.window.intersection(extent))
            logits = logits[: cells.height, : cells.width]
            peaks = self._peaks(logits, patch)
            answer = _Answer(
                answer.patch,
                _inside(replace(peaks, xy=peaks.xy / scales), region),
                _area_px(patch.surveyed, down, across),
                descriptions,
            )
        if not mapped:
            return answer
        counted = patch.surveyed & (down > 0)[:, None] & (across > 0)
        return replace(answer, probabilities=self._probabilities(logits, patch, counted))

    def _peaks(self, logits: Map, patch: _Patch) -> Detections:
        """The core's surveyed peaks, in working pixels."""
        tiling, core = self.tiling, patch.core
        seen, owned = tiling.cells(patch.window), tiling.cells(core)
        near = owned.grown(tiling.sight_cells).intersection(seen)
        logits, radius = logits[near.within(seen)], tiling.peak_radius
        if tiling.density:
            peaks = find_shares(logits, tiling.density, radius=radius)
        else:
            peaks = find_peaks(logits[..., : self.classes], radius=radius, min_score=self.min_score)
        # Rounding hides the last bits, which depend on how far into its window a peak lay.
        xy = np.round(peaks.xy * 2**20) / 2**20 + (near.col, near.row)
        peaks = _inside(replace(peaks, xy=xy), owned)
        # The image's last cells may reach past its edge.
        xy = np.minimum(peaks.xy * tiling.output_stride, (core.right - 1e-6, core.bottom - 1e-6))
        cols, rows = (xy.astype(int) - (core.col, core.row)).T
        return replace(peaks, xy=xy)[patch.surveyed[rows, cols]]

    def _probabilities(self, logits: Map | None, patch: _Patch, counted: NDArray[np.bool_]) -> Map:
        tiling = self.tiling
        counted = counted[:: tiling.output_stride, :: tiling.output_stride]
        if logits is None:
            return np.full(counted.shape, np.nan, np.float32)
        owned = logits[tiling.cells(patch.core).within(tiling.cells(patch.window))]
        animals = animal_logits(owned[..., : self.classes])
        return np.where(counted, sigmoid(animals), np.float32(np.nan))


def _scaled(region: Window, scales: tuple[float, float]) -> Window:
    """The working pixels that a region touches."""
    if region.is_empty:
        return region
    col, row = math.floor(region.col * scales[0]), math.floor(region.row * scales[1])
    right, bottom = math.ceil(region.right * scales[0]), math.ceil(region.bottom * scales[1])
    return Window(col, row, right - col, bottom - row)


def _shares(
    core: Window, region: Window, scales: tuple[float, float]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """How many of the region's own rows and columns lie in each row and column of the core."""
    rows = np.arange(core.row, core.bottom + 1) / scales[1]
    cols = np.arange(core.col, core.right + 1) / scales[0]
    return np.diff(rows.clip(region.row, region.bottom)), np.diff(
        cols.clip(region.col, region.right)
    )


def _area_px(
    surveyed: NDArray[np.bool_], down: NDArray[np.float64], across: NDArray[np.float64]
) -> float:
    if surveyed.all():
        return float(down.sum() * across.sum())
    return float(np.einsum("ij,j->i", surveyed, across) @ down)


def _inside(detections: Detections, window: Window) -> Detections:
    xy = detections.xy
    inside = (xy >= (window.col, window.row)) & (xy < (window.right, window.bottom))
    return detections[inside[:, 0] & inside[:, 1]]
