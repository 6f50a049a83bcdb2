"""An image as tiles to pan and zoom over, in memory that does not grow with it."""

import math
import threading
from concurrent.futures import CancelledError, Future, wait
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from wildtally.imagery.files import open_image
from wildtally.imagery.geo import Window
from wildtally.imagery.image import PIECE_PX, Image, ImageFiles, Pixels
from wildtally.imagery.preview import Stretch
from wildtally.reports.heat import heat_map_overlay
from wildtally.review.clicks import Item
from wildtally.storage.cache import cached
from wildtally.storage.digests import digest_of

TILE_PX = 512
# A tile up to this much coarser than the file is read from it, and others from an overview.
_MOST_SHRUNK = 4
_OVERVIEW, _OVERVIEW_PX = "overview.rgb", 20_000_000
_SAMPLES_ACROSS, _SAMPLE_PX = 4, 128
_QUICKLY_READ_PX, _LOADING_S = 100_000_000, 0.1
_UNREAD_GREY = 48
_QUALITY = 93
_FAINTEST_PEAK = 0.03

Rgb = NDArray[np.uint8]


class Pyramid:
    """Tiles at 1, 2, 4 and more of the image's pixels to one of theirs.

    A large scene that stores no overviews gets one of ours. That takes a pass over all of it, in
    the background, and meanwhile the coarse tiles show what has been read so far.
    """

    def __init__(self, item: Item, heat_map: str | None = None) -> None:
        self._item, self._heat_map = item, heat_map
        self._image = open_image(item.files, declared=item.declared_bands)
        self.facts = self._image.facts
        self._views: dict[tuple[bool, int], Image | None] = {}
        self._stretch: Stretch | None = None
        self._lock, self._is_closed = threading.RLock(), False
        self._overview: Rgb | None = None
        self._reading: Future[None] = Future()
        self.share_read = 1.0
        """Of the scene, while its overview is being made."""

    @property
    def levels(self) -> int:
        """At the last, one tile holds all of the image."""
        return max(math.ceil(math.log2(max(self.facts.width, self.facts.height) / TILE_PX)), 0) + 1

    @property
    def is_slow_from_afar(self) -> bool:
        """Whether a view of all of it must wait for a long pass over the file."""
        is_vast = self.facts.width * self.facts.height > _QUICKLY_READ_PX
        return is_vast and self._needs_overview and not self._reading.done()

    @property
    def _needs_overview(self) -> bool:
        coarsest = 2 ** (self.levels - 1)
        return coarsest > _MOST_SHRUNK and not self._view(coarsest)

    def prepare(self) -> None:
        """Start on the overview, if one is needed. One that was made before is there at once."""
        with self._lock:
            if self._overview is not None or not self._needs_overview:
                return
            width, height = self.facts.scaled_size(1 / self._overview_factor)
            self._overview = np.full((height, width, 3), _UNREAD_GREY, np.uint8)
            self.share_read = 0.0
        threading.Thread(target=self._fill_overview, daemon=True).start()
        wait([self._reading], _LOADING_S)

    def tile(self, level: int, col: int, row: int, *, heat: bool = False) -> bytes | None:
        """As a JPEG, which is smaller at the image's edge. None is beyond it."""
        if not 0 <= level < self.levels:
            return None
        side = TILE_PX << level
        window = Window(col * side, row * side, side, side).intersection(self.facts.extent)
        if window.is_empty:
            return None
        size = math.ceil(window.width / 2**level), math.ceil(window.height / 2**level)
        rgb = self._picture(window, size, 2**level)
        if heat and self._heat_map:
            rgb = self._with_heat(rgb, window, 2**level)
        return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), _QUALITY))

    def close(self) -> None:
        self._is_closed = True
        with self._lock:
            if heat := self._views.get((True, 1)):
                heat.close()
            self._image.close()

    def _view(self, factor: int, *, of_heat: bool = False) -> Image | None:
        with self._lock:
            if (of_heat, factor) not in self._views:
                if factor > 1:
                    full = self._view(1, of_heat=of_heat)
                    view = full and full.overview(factor)
                else:
                    view = open_image(ImageFiles(self._heat_map or "")) if of_heat else self._image
                self._views[of_heat, factor] = view
            return self._views[of_heat, factor]

    def _picture(self, window: Window, size: tuple[int, int], factor: int) -> Rgb:
        if view := self._view(factor):
            return _resized(self._colours(view.read(self._on(view, window))), size)
        if factor <= _MOST_SHRUNK:
            return self._shrunk(window, size, factor)
        self.prepare()
        if self._reading.done():
            self._reading.result()
        assert self._overview is not None
        part = _scaled(window, 1 / self._overview_factor, 1 / self._overview_factor)
        whole = Window(0, 0, *self._overview.shape[1::-1])
        return _resized(self._overview[_inside(part, whole).within(whole)], size)

    def _shrunk(self, window: Window, size: tuple[int, int], factor: int) -> Rgb:
        # Colouring every pixel would take longer than reading it. Four to a new one are enough.
        pixels, some = self._image.read(window), (slice(None, None, max(factor // 2, 1)),) * 2
        valid = None if pixels.valid is None else pixels.valid[some]
        return _resized(self._colours(Pixels(pixels.values[some], valid)), size)

    def _on(self, view: Image, window: Window) -> Window:
        """The same ground in an image of another size."""
        ours, theirs = self.facts, view.facts
        part = _scaled(window, theirs.width / ours.width, theirs.height / ours.height)
        return _inside(part, theirs.extent)

    def _colours(self, pixels: Pixels) -> Rgb:
        with self._lock:
            if self._stretch is None:
                if not pixels.valid_mask.any():
                    return Stretch(self.facts.bands).apply(pixels)
                is_plain = self.facts.dtype == "uint8" and not self._item.files.pan
                sample = pixels if is_plain else self._sample(pixels)
                self._stretch = Stretch.measure(sample, self.facts.bands)
        return self._stretch.apply(pixels)

    def _sample(self, seen: Pixels) -> Pixels:
        """From all over the image. A narrow transect can miss those, and then `seen` serves."""
        extent = self.facts.extent
        cells = extent.tiles(
            *(-(-side // _SAMPLES_ACROSS) for side in (extent.width, extent.height))
        )
        middles = (Window(c.col + c.width // 2, c.row + c.height // 2, 0, 0) for c in cells)
        parts = [self._image.read(one.grown(_SAMPLE_PX // 2)) for one in middles]
        values = [part.values[part.valid_mask] for part in parts]
        if sum(map(len, values)) < _SAMPLE_PX**2:
            values.append(seen.values[seen.valid_mask])
        return Pixels(np.concatenate(values)[None])

    @property
    def _overview_factor(self) -> int:
        excess = math.sqrt(self.facts.width * self.facts.height / _OVERVIEW_PX)
        return int(max(2 ** math.ceil(math.log2(excess)), 2 * _MOST_SHRUNK))

    def _fill_overview(self) -> None:
        overview, factor = self._overview, self._overview_factor
        assert overview is not None
        whole = Window(0, 0, *overview.shape[1::-1])
        pieces = list(self.facts.extent.tiles(*[max(PIECE_PX // 2, factor)] * 2))

        def make(folder: Path) -> None:
            for done, piece in enumerate(pieces):
                if self._is_closed:
                    raise CancelledError
                part = _inside(_scaled(piece, 1 / factor, 1 / factor), whole)
                overview[part.within(whole)] = self._shrunk(
                    piece, (part.width, part.height), factor
                )
                self.share_read = done / len(pieces)
            overview.tofile(folder / _OVERVIEW)

        try:
            source = Item(self._item.files, "").key, self._item.files.pan, self.facts.bands
            folder = cached("overviews", digest_of(source, overview.shape), make)
            with (folder / _OVERVIEW).open("rb") as file:
                file.readinto(overview.data)
        except Exception as error:  # Whoever next asks for a coarse tile is told.
            self.share_read = 1.0
            self._reading.set_exception(error)
        else:
            self.share_read = 1.0
            self._reading.set_result(None)

    def _with_heat(self, rgb: Rgb, window: Window, factor: int) -> Rgb:
        full = self._view(1, of_heat=True)
        assert full
        rest = max(factor * full.facts.width // self.facts.width, 1)
        view = self._view(2 ** int(math.log2(rest)), of_heat=True) or full
        heat = view.read(self._on(view, window)).values
        if heat.dtype == np.uint8:  # A regressor's is already painted over its photo.
            return _resized(heat, (rgb.shape[1], rgb.shape[0]))
        # An overview averages each animal's peak with the ground around it.
        peak = max(view.facts.width / full.facts.width, _FAINTEST_PEAK)
        return heat_map_overlay(rgb, heat[..., 0].clip(0, peak), least_peak=peak)


def _scaled(window: Window, across: float, down: float) -> Window:
    col, row = round(window.col * across), round(window.row * down)
    return Window(col, row, round(window.right * across) - col, round(window.bottom * down) - row)


def _inside(window: Window, whole: Window) -> Window:
    """At least a pixel, also for a sliver at the edge."""
    col, row = min(window.col, whole.right - 1), min(window.row, whole.bottom - 1)
    return Window(col, row, max(window.width, 1), max(window.height, 1)).intersection(whole)


def _resized(rgb: NDArray[Any], size: tuple[int, int]) -> Rgb:
    if rgb.shape[1::-1] == size:
        return rgb
    how = cv2.INTER_AREA if size[0] < rgb.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(rgb, size, interpolation=how), np.uint8)
