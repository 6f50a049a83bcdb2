"""A few windows of a survey, held in memory, so that a network can be shown them at any zoom."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from wildtally.errors import ImageError
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image, ImageFacts, Pixels
from wildtally.inference.counter import Target
from wildtally.inference.regression import read_within
from wildtally.models.bundle import Card

WINDOW_PX = 256
_ALIGNMENT_PX = 32
# Of a mosaic that is mostly fill, so many windows are read for each that is wanted.
_MOST_TRIES = 8


@dataclass(frozen=True)
class Effort:
    """The search for windows ends at the first of these."""

    animals: int
    windows: int
    kept: int
    """How many of the windows, the fullest, are then zoomed."""
    images: int
    decoded_px: float


IN_COUNTING = Effort(animals=80, windows=32, kept=10, images=32, decoded_px=5e7)
IN_TRAINING = Effort(animals=300, windows=200, kept=24, images=100, decoded_px=3e8)


class Patch(Image):
    """A window of an image, and the zoom at which that image would be counted."""

    def __init__(self, card: Card, pixels: Pixels, like: ImageFacts, zoom: float) -> None:
        height, width = pixels.values.shape[:2]
        self.facts = ImageFacts(width, height, like.bands, like.dtype, None)
        self._card, self._pixels, self.zoom = card, pixels, zoom

    def _read_inside(self, window: Window) -> Pixels:
        return self._pixels.part(window, self.facts.extent)

    def shown(self, further: float) -> Pixels:
        """As the network's input, zoomed this much further."""
        zoom = self.zoom * further
        size = self.facts.scaled_size(zoom * self._card.working_scale)
        is_sharp = self._card.imagery.wants_sharp(replace(self.facts, animal_scale=1 / zoom), size)
        padded = (math.ceil(side / _ALIGNMENT_PX) * _ALIGNMENT_PX for side in size)
        return self.resized(*size, sharp=is_sharp).read(Window(0, 0, *padded))


def draw_patches(card: Card, targets: Sequence[Target], effort: Effort) -> Iterator[Patch]:
    """At random, but the same each time. None is blank or of one colour."""
    random, decoded_px = np.random.default_rng(0), 0
    chosen = random.permutation(len(targets))[: effort.images]
    for target in (targets[index] for index in chosen):
        # Counting says what is wrong with an image that cannot be read.
        with suppress(ImageError), card.imagery.open(target.files) as image:
            facts, area = image.facts, target.where_to_count(image.facts)
            zoom = math.sqrt(math.prod(card.zoom(facts)))
            side_px = math.ceil(WINDOW_PX / (zoom * card.working_scale))
            windows = list((target.region or facts.extent).tiles(side_px, side_px))
            size_px = facts.width * facts.height
            images = min(len(chosen), math.ceil(effort.decoded_px / size_px))
            wanted = math.ceil(effort.windows / images)
            tried = random.permutation(len(windows))[: _MOST_TRIES * wanted]
            read = (read_within(image, windows[index], area, facts) for index in tried)
            for pixels in islice(filter(_has_detail, read), wanted):
                yield Patch(card, pixels, facts, zoom)
            if (decoded_px := decoded_px + size_px) >= effort.decoded_px:
                return


def _has_detail(pixels: Pixels) -> bool:
    return bool(pixels.valid_mask.any() and (pixels.values != pixels.values[0, 0]).any())
