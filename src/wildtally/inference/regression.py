"""Counting with a regressor: squeeze each image, and run batches while the next are decoded."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wildtally.errors import ImageError
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image, ImageFacts, Pixels
from wildtally.imagery.sketch import Sketch, sketch_part
from wildtally.inference.counter import Counter, Failure, Tally, Target
from wildtally.inference.light import Levels
from wildtally.inference.radiometry import Appraisal, unscaled, whole_region
from wildtally.inference.runtimes import Array, Runtime
from wildtally.inference.suitability import Suitability
from wildtally.models.bundle import RegressionCard
from wildtally.storage.threads import map_ahead

# How far outside the training images' range of sizes an image may be, and still be squeezed.
_GROUND_TOLERANCE = 1.1
_PHOTO_TOLERANCE = 2.0


def read_within(view: Image, window: Window, area: Any, native: ImageFacts) -> Pixels:
    """A window of a resized image, blank outside an area given in the `native` pixels."""
    pixels = view.read(window)
    if area is None:
        return pixels
    from wildtally.imagery.masks import area_mask

    scale = (view.facts.width / native.width, view.facts.height / native.height)
    return Pixels.masked(pixels.values, pixels.valid_mask & area_mask(area, window, scale=scale))


@dataclass(frozen=True)
class _Squeezed:
    target: Target
    facts: ImageFacts
    inputs: Array
    valid_share: float
    sketch: Sketch
    levels: Levels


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
                on_ground = facts.pixel_m and card.imagery.resolution_m
                if on_ground and not self._is_usual_ground(facts):
                    return self._count_in_pieces(target, image, area)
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
        if not self._is_of_usual_size(facts, _PHOTO_TOLERANCE):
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

    def _count_in_pieces(self, target: Target, image: Image, area: Any) -> Tally:
        """Squeezing a scene of another extent would show its animals at the wrong size."""
        card, facts = self._card, image.facts
        factors = np.multiply(card.imagery.rescaling(facts.pixel_m), card.input_size)
        across, down = (factors / card.image_size).tolist()
        size = facts.scaled_size((across, down))
        view = card.imagery.resized(image, size)
        columns, rows = (math.ceil(a / b) for a, b in zip(size, card.input_size, strict=True))
        counts, heat = np.zeros(len(card.classes)), np.zeros((rows, columns), np.float32)
        scales = size[0] / facts.width, size[1] / facts.height
        valid_px, regions, region_counts, sketches = 0, [], {}, []
        levels = Levels()
        for row, column in np.ndindex(rows, columns):
            width, height = card.input_size
            piece = Window(column * width, row * height, width, height)
            pixels = read_within(view, piece, area, facts)
            sketches.append(sketch_part(pixels.values, piece, view.facts))
            if in_piece := int(pixels.valid_mask.sum()):
                inputs = card.scaling.apply(pixels)
                outputs = self._runtime(inputs[None])
                found, native = (
                    self._corrected(outputs[0][0]),
                    unscaled(piece, scales).intersection(facts.extent),
                )
                regions += whole_region(native, inputs, outputs[-1][0], self._appraise)
                region_counts[native] = float(found.sum())
                counts += found
                heat[row, column] = found.sum()
                valid_px += in_piece
                levels += Levels.of(pixels.values, pixels.valid_mask)
        surveyed_px = valid_px * facts.width * facts.height / math.prod(size)
        return Tally(
            target,
            facts,
            counts,
            surveyed_px,
            heat=heat,
            regions=regions,
            region_counts=region_counts,
            sketch=np.sum(sketches, axis=0),
            levels=levels,
        )

    def _is_usual_ground(self, facts: ImageFacts) -> bool:
        """Oblong pixels can make ground of the usual area another shape."""
        across, down = self._card.imagery.rescaling(facts.pixel_m)
        width, height = self._card.image_size
        stretch = across * facts.width / (down * facts.height) / (width / height)
        keeps_shape = across == down or max(stretch, 1 / stretch) <= _GROUND_TOLERANCE
        return keeps_shape and self._is_of_usual_size(facts, _GROUND_TOLERANCE)

    def _is_of_usual_size(self, facts: ImageFacts, tolerance: float) -> bool:
        least, greatest = self._card.side_range_px
        side = math.sqrt(math.prod(facts.scaled_size(self._card.imagery.rescaling(facts.pixel_m))))
        return least / tolerance <= side <= greatest * tolerance

    def _corrected(self, counts: Array) -> NDArray[np.float64]:
        return counts.clip(0).astype(np.float64) * self._card.count_factor
