"""Counting with a regressor: squeeze each image, and run batches while the next are decoded."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise, product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wildtally.errors import ImageError
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image, ImageFacts, Pixels, Scales
from wildtally.imagery.sketch import BLANK, Sketch, sketch_part
from wildtally.inference.counter import Counter, Failure, Tally, Target
from wildtally.inference.light import Levels
from wildtally.inference.radiometry import Appraisal, Region, unscaled, whole_region
from wildtally.inference.runtimes import Array, Runtime, run_window
from wildtally.inference.suitability import Suitability
from wildtally.models.bundle import RegressionCard
from wildtally.storage.threads import map_ahead, stop_if_abandoned

# How far outside the training images' range of sizes an image may be, and still be squeezed.
_GROUND_TOLERANCE = 1.1
_PHOTO_TOLERANCE = 2.0
SCALE_ASSUMED = (
    "it is not of the training images' size, so it was counted in pieces, as if its pixels were "
    "of the same size on the ground"
)
_MOST_MARGIN_PX = 64
_PIECES_WORTH_THREADS = 4
# In cells: how far from an animal its heat may lie.
_HEAT_REACH = 2
# Along a side of the heat map, so that memory does not grow with the scene.
_MOST_CELLS = 512


def read_within(view: Image, window: Window, area: Any, native: ImageFacts) -> Pixels:
    """A window of a resized image, blank outside an area given in the `native` pixels."""
    pixels = view.read(window)
    if area is None:
        return pixels
    from wildtally.imagery.masks import area_mask

    scale = (view.facts.width / native.width, view.facts.height / native.height)
    return Pixels.masked(pixels.values, pixels.valid_mask & area_mask(area, window, scale=scale))


def pieces(
    size: tuple[int, int], input_size: tuple[int, int], cell_px: int
) -> Iterator[tuple[Window, Window]]:
    """Windows as large as the training images, each with its core. The cores tile the image.

    >>> [(seen.col, core.col, core.width) for seen, core in pieces((600, 256), (256, 256), 16)]
    [(0, 0, 224), (192, 224, 192), (352, 416, 184)]
    """

    def spans(length: int, side: int) -> list[tuple[int, int, int, int]]:
        padded = math.ceil(length / cell_px) * cell_px
        side = side // cell_px * cell_px
        if is_one or padded <= side:
            return [(0, max(padded, 2 * cell_px), 0, length)]
        margin = min(max(side // 8 // cell_px, 1) * cell_px, _MOST_MARGIN_PX) * (side > 2 * cell_px)
        cuts = [0, *range(side - margin, padded - margin, side - 2 * margin), length]
        return [(min(max(a - margin, 0), padded - side), side, a, b - a) for a, b in pairwise(cuts)]

    is_one = math.prod(size) <= _GROUND_TOLERANCE**2 * math.prod(input_size)
    for down, across in product(spans(size[1], input_size[1]), spans(size[0], input_size[0])):
        corners = zip(across, down, strict=True)
        start, side, core_start, core_side = corners
        yield Window(*start, *side), Window(*core_start, *core_side)


def _cells_of(core: Window, piece: Window, cell_px: int) -> tuple[slice, ...]:
    spans = core.within(piece)
    return tuple(slice(span.start // cell_px, math.ceil(span.stop / cell_px)) for span in spans)


def _near_detail(values: NDArray[Any], cell_px: int) -> NDArray[np.bool_]:
    """Which cells are near any that is not of one flat colour.

    A network that has seen no empty tile finds a little of an animal everywhere, which adds up
    over the fill of a mosaic.
    """
    rows, columns = (side // cell_px for side in values.shape[:2])
    cells = values.reshape(rows, cell_px, columns, cell_px, -1)
    has_detail = (cells != cells[:, :1, :, :1]).any(axis=(1, 3, 4))
    around = sliding_window_view(np.pad(has_detail, _HEAT_REACH), (2 * _HEAT_REACH + 1,) * 2)
    return np.asarray(around.any(axis=(2, 3)))


def _is_like_training(card: RegressionCard, facts: ImageFacts, zoom: Scales) -> bool:
    """Whether, at this zoom, squeezing it to the network's input keeps its size and its shape."""
    return card.has_usual_shape(facts, zoom) and card.is_of_usual_size(
        facts, zoom, _GROUND_TOLERANCE
    )


@dataclass(frozen=True)
class _Squeezed:
    target: Target
    facts: ImageFacts
    inputs: Array
    valid_share: float
    sketch: Sketch
    levels: Levels


@dataclass(frozen=True)
class _Piece:
    """What a piece adds to its image. `native` is its core in the image's own pixels."""

    core: Window
    native: Window
    sketch: Sketch
    valid_px: int = 0
    found: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    """By class, in all of the piece."""
    shares: Array = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """Of those animals, in each cell of the core."""
    regions: Sequence[Region] = ()
    levels: Levels = field(default_factory=Levels)


class RegressionCounter(Counter):
    finds_points = False

    def __init__(
        self,
        card: RegressionCard,
        runtime: Runtime,
        *,
        appraise: Appraisal | None = None,
        suitability: Suitability | None = None,
    ) -> None:
        self._card, self._runtime, self._appraise = card, runtime, appraise
        self.suitability = suitability or Suitability(card)

    def _count(self, targets: Iterable[Target]) -> Iterator[Tally | Failure]:
        batch_size = max(1, self._runtime.batch_px // math.prod(self._card.input_size))
        loaded = map_ahead(self._load, targets, ahead=2 * batch_size)
        batches = iter(lambda: list(islice(loaded, batch_size)), [])
        for results in map_ahead(self._count_batch, batches, threads=self._runtime.lanes):
            yield from results

    def maps(self, pixels: Pixels) -> tuple[Array, Array]:
        """The animals in each cell and its embedding, for pixels at the network's own scale."""
        _, heat, embeddings = run_window(self._runtime, pixels, self._card.scaling)
        return heat * _near_detail(pixels.values, self._card.cell_px), embeddings

    def _count_batch(self, batch: list[_Squeezed | Tally | Failure]) -> list[Tally | Failure]:
        inputs = [item.inputs for item in batch if isinstance(item, _Squeezed)]
        outputs = zip(*self._runtime(np.stack(inputs)), strict=True) if inputs else iter(())
        return [
            self._tally(item, *next(outputs)) if isinstance(item, _Squeezed) else item
            for item in batch
        ]

    def _load(self, target: Target) -> _Squeezed | Tally | Failure:
        card = self._card
        try:
            with self._opened(target) as image:
                facts = image.facts
                area = target.where_to_count(facts)
                if not _is_like_training(card, facts, zoom := card.zoom(facts)):
                    return self._count_in_pieces(target, image, area, zoom)
                view = card.imagery.resized(image, card.input_size)
                pixels = read_within(view, view.facts.extent, area, facts)
        except ImageError as error:
            return Failure(target, str(error))
        sketch = sketch_part(pixels.values, view.facts.extent, view.facts)
        inputs, valid = card.scaling.apply(pixels), pixels.valid_mask
        levels = Levels.of(pixels.values, valid)
        return _Squeezed(target, facts, inputs, valid.mean(), sketch, levels)

    def _tally(self, item: _Squeezed, counts: Array, heat: Array, embeddings: Array) -> Tally:
        facts, warning = item.facts, ""
        is_scaled = self._card.imagery.stated_zoom(facts)
        if not (is_scaled or self._card.is_of_usual_size(facts, (1, 1), _PHOTO_TOLERANCE)):
            width, height = self._card.image_size
            warning = f"far from the {width}×{height} px that the model was trained on"
        surveyed_px = item.valid_share * facts.width * facts.height
        by_class = self._corrected(counts) * (surveyed_px > 0)
        return Tally(
            item.target,
            facts,
            by_class,
            surveyed_px,
            heat=heat,
            warning=warning,
            regions=whole_region(facts.extent, item.inputs, embeddings, self._appraise),
            region_counts={facts.extent: float(by_class.sum())},
            sketch=item.sketch,
            levels=item.levels,
        )

    def _count_in_pieces(self, target: Target, image: Image, area: Any, zoom: Scales) -> Tally:
        """Pieces overlap, and each answers for its core. So an animal on a seam is seen whole."""
        card, facts = self._card, image.facts
        across, down = (np.multiply(zoom, card.input_size) / card.image_size).tolist()
        size = facts.scaled_size((across, down))
        view = card.imagery.resized(image, size)
        scales = size[0] / facts.width, size[1] / facts.height
        cell_px = card.cell_px * math.ceil(max(size) / card.cell_px / _MOST_CELLS)
        counts = np.zeros(len(card.classes))
        heat = np.zeros([math.ceil(side / cell_px) for side in size[::-1]], np.float32)
        valid_px, regions, region_counts, sketch, levels = 0, list[Region](), {}, BLANK, Levels()
        is_known = card.imagery.stated_zoom(facts) or card.learnt_whole_frames
        wanted = target.region or facts.extent

        def look(windows: tuple[Window, Window]) -> _Piece | None:
            piece, core = windows
            native = unscaled(core, scales).intersection(facts.extent)
            if native.intersection(wanted).is_empty:
                return None
            stop_if_abandoned()
            pixels = read_within(view, piece, area, facts)
            return self._count_piece(pixels, piece, core, native, view.facts)

        layout = pieces(size, card.input_size, card.cell_px)
        is_large = math.prod(size) > _PIECES_WORTH_THREADS * math.prod(card.input_size)
        threads = self._runtime.lanes + 1
        seen = map_ahead(look, layout, threads=threads) if is_large else map(look, layout)
        for one in filter(None, seen):
            sketch = sketch + one.sketch
            if not one.valid_px:
                continue
            core, shares, found = one.core, one.shares, one.found
            rows, cols = np.indices(shares.shape) * card.cell_px
            cells = (core.row + rows) // cell_px, (core.col + cols) // cell_px
            np.add.at(heat, cells, shares * found.sum())
            counts += found * shares.sum()
            regions += one.regions
            region_counts[one.native] = float(found.sum() * shares.sum())
            valid_px += one.valid_px
            levels += one.levels
        return Tally(
            target,
            facts,
            counts,
            valid_px * facts.width * facts.height / math.prod(size),
            heat=heat,
            regions=regions,
            warning="" if is_known else SCALE_ASSUMED,
            region_counts=region_counts,
            sketch=sketch,
            levels=levels,
        )

    def _count_piece(
        self, pixels: Pixels, piece: Window, core: Window, native: Window, facts: ImageFacts
    ) -> _Piece:
        card, own = self._card, pixels.part(core, piece)
        blank = _Piece(core, native, sketch_part(own.values, core, facts))
        if not (valid_px := int(own.valid_mask.sum())):
            return blank
        inputs = card.scaling.apply(pixels)
        found, spread, embeddings = (output[0] for output in self._runtime(inputs[None]))
        spread = spread if spread.any() else np.ones_like(spread)
        shares = spread / spread.sum() * _near_detail(pixels.values, card.cell_px)
        return replace(
            blank,
            valid_px=valid_px,
            found=self._corrected(found),
            shares=shares[_cells_of(core, piece, card.cell_px)],
            regions=whole_region(native, inputs, embeddings, self._appraise),
            levels=Levels.of(own.values, own.valid_mask),
        )

    def _corrected(self, counts: Array) -> NDArray[np.float64]:
        return counts.clip(0).astype(np.float64) * self._card.count_factor
