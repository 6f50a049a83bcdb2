"""The pixels behind a report's pictures. A photo's are cut out while it is decoded for counting."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wildtally.counting.highlights import Highlights, View
from wildtally.counting.writers import Drifted, drifted_regions
from wildtally.errors import ImageError
from wildtally.imagery.formats import PHOTO_SUFFIXES
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image, ImageFacts, ImageFiles
from wildtally.imagery.preview import to_rgb
from wildtally.inference.counter import Tally
from wildtally.models.bundle import Card
from wildtally.storage.threads import map_ahead

Rgb = NDArray[np.uint8]

CLOSE_UP_PX, WHOLE_PX, DRIFTED_PX = 480, 1000, 230
DRIFTED_SHOWN = 12
# A larger scene is shown whole only from its overviews, or it would be read a second time.
_MOST_READ_PX = 25_000_000
# To decode a few smaller photos again costs less than to weigh each one as it goes by.
_LEAST_KEPT_PX = 2_000_000


class Preview(NamedTuple):
    files: ImageFiles
    window: Window
    side_px: int
    """As it is shown."""

    @classmethod
    def close_up(cls, view: View) -> "Preview":
        return cls(view.files, view.window, CLOSE_UP_PX)

    @classmethod
    def whole(cls, view: View) -> "Preview":
        return cls(view.files, view.window, WHOLE_PX)

    @classmethod
    def drifted(cls, region: Drifted) -> "Preview":
        return cls(region.files, region.window, DRIFTED_PX)


def worst_first(regions: Iterable[Drifted]) -> list[Drifted]:
    return sorted(regions, key=lambda region: (-region.score, region.files.image))


class Previews:
    """Keeps those that the report would show if the count ended now, and reads any others."""

    def __init__(self, card: Card) -> None:
        self._imagery, self._highlights = card.imagery, Highlights(card)
        self._drifted: list[Drifted] = []
        self._kept: dict[Preview, Rgb] = {}
        self._lock = threading.Lock()

    def keep(self, tally: Tally, seen: Image) -> None:
        """`seen` is the image at the network's scale. Any thread may call."""
        facts = tally.facts
        is_photo = PurePath(tally.target.files.image).suffix.lower() in PHOTO_SUFFIXES
        if not is_photo or facts.width * facts.height < _LEAST_KEPT_PX:
            return
        drifted = drifted_regions(tally)
        with self._lock:
            rows = self._highlights.uncertainty
            self._highlights.add(len(rows), tally)
            _, crowded, doubtful = self._highlights.choose(rows)
            self._drifted = worst_first([*self._drifted, *drifted])[:DRIFTED_SHOWN]
            shown = [
                *map(Preview.close_up, crowded + doubtful),
                *map(Preview.drifted, self._drifted),
            ]
            self._kept = {one: self._kept[one] for one in shown if one in self._kept} | {
                one: _cut(seen, one.window, facts)
                for one in shown
                if one.files == tally.target.files
            }

    def read(self, wanted: Sequence[Preview]) -> dict[Preview, Rgb]:
        """An image that can no longer be read has been counted all the same, and is not shown."""
        found = {one: self._kept[one] for one in wanted if one in self._kept}
        together: dict[tuple[ImageFiles, int], list[Preview]] = defaultdict(list)
        for one in sorted(wanted, key=lambda one: one.window.row):
            if one not in found:
                together[one.files, one.side_px].append(one)
        for part in map_ahead(self._read_together, together.values()):
            found |= part
        return found

    def _read_together(self, previews: Sequence[Preview]) -> dict[Preview, Rgb]:
        """Windows of about one size, by a whole factor, which spares most the import of SciPy."""
        files, first, side_px = previews[0]
        factor = max(max(first.width, first.height) // side_px, 1)
        with suppress(ImageError), self._imagery.open(files) as image:
            view = image.overview(factor) if side_px == WHOLE_PX and factor > 1 else None
            if view or side_px != WHOLE_PX or first.width * first.height <= _MOST_READ_PX:
                view = view or image.resized(*image.facts.scaled_size(1 / factor))
                return {one: _cut(view, one.window, image.facts) for one in previews}
        return {}


def _cut(view: Image, window: Window, native: ImageFacts) -> Rgb:
    """`window` is in the pixels of `native`, of which `view` is a resized form."""
    across, down = view.facts.width / native.width, view.facts.height / native.height
    size = max(int(window.width * across), 1), max(int(window.height * down), 1)
    part = Window(int(window.col * across), int(window.row * down), *size)
    return to_rgb(view.read(part), native.bands)
