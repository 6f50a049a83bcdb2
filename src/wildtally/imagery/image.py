"""What every kind of image offers: facts about itself, and its pixels a window at a time."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.geometry import Georeference, Window
from wildtally.imagery.resampling import Axis, resample

# Work on a whole scene goes in squares of this side, which bounds its memory.
PIECE_PX = 2048


@dataclass(frozen=True)
class ImageFiles:
    """`pan` is a finer panchromatic file. `mask` holds polygons, which `read_area` reads."""

    image: str
    pan: str | None = None
    mask: str | None = None

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.image, self.pan, self.mask) if path]


@dataclass(frozen=True)
class ImageFacts:
    width: int
    height: int
    bands: tuple[str, ...]
    dtype: str
    georeference: Georeference | None
    orientation: int = 1
    """The EXIF turn from the stored pixels to these, which are upright."""

    @property
    def extent(self) -> Window:
        return Window(0, 0, self.width, self.height)

    def scaled_size(self, scale: float) -> tuple[int, int]:
        """Width and height at `scale` new pixels for each of the image's own."""
        return max(round(self.width * scale), 1), max(round(self.height * scale), 1)

    def resized(self, width: int, height: int) -> "ImageFacts":
        place = self.georeference
        if place is not None:
            place = place.coarsened(self.width / width, self.height / height)
        return replace(self, width=width, height=height, georeference=place)


@dataclass(frozen=True)
class Pixels:
    """Values by row, column and band. `valid` is None where every pixel holds data."""

    values: NDArray[Any]
    valid: NDArray[np.bool_] | None = None

    @classmethod
    def masked(cls, values: NDArray[Any], valid: NDArray[np.bool_] | None) -> "Pixels":
        """Take over `values` and zero the invalid ones, so that no NaN or -9999 travels on."""
        if valid is None or valid.all():
            return cls(values)
        values[~valid] = 0
        return cls(values, valid)

    @property
    def valid_mask(self) -> NDArray[np.bool_]:
        return np.ones(self.values.shape[:2], bool) if self.valid is None else self.valid


class Image(ABC):
    """A photo, a scene, or a view of one. A view lasts as long as its source is open."""

    facts: ImageFacts

    @abstractmethod
    def _read_inside(self, window: Window) -> Pixels:
        """New arrays for a window that is not empty and lies within the image."""

    def read(self, window: Window) -> Pixels:
        """Invalid pixels, which include any outside the image, have the value 0."""
        inside = window.intersection(self.facts.extent)
        if inside == window and not inside.is_empty:
            return self._read_inside(window)
        return self._assemble(window, [] if inside.is_empty else [inside])

    def resized(self, width: int, height: int) -> "Image":
        """The same extent on another grid, antialiased."""
        facts = self.facts
        if (width, height) == (facts.width, facts.height):
            return self
        across, down = Axis(facts.width / width), Axis(facts.height / height)
        return Resampled(self, facts.resized(width, height), across=across, down=down)

    def close(self) -> None:  # noqa: B027 (a view holds nothing)
        """Let go of files and memory."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _assemble(self, window: Window, pieces: list[Window]) -> Pixels:
        shape = (window.height, window.width)
        values = np.zeros((*shape, len(self.facts.bands)), self.facts.dtype)
        valid = np.zeros(shape, bool)
        for piece in pieces:
            pixels = self._read_inside(piece)
            values[piece.within(window)] = pixels.values
            valid[piece.within(window)] = pixels.valid_mask
        return Pixels(values, None if valid.all() else valid)


class Resampled(Image):
    """`source` on the grid that `facts` describes."""

    def __init__(self, source: Image, facts: ImageFacts, *, across: Axis, down: Axis) -> None:
        self.facts = facts
        self._source, self._across, self._down = source, across, down

    def _read_inside(self, window: Window) -> Pixels:
        # A small window of a much reduced view can stand for gigabytes of the source.
        width, height = (max(int(PIECE_PX / axis.step), 1) for axis in (self._across, self._down))
        if window.width > width or window.height > height:
            return self._assemble(window, list(window.tiles(width, height)))
        source = self._source.facts
        across = self._across.taps(window.col, window.width, source_size=source.width)
        down = self._down.taps(window.row, window.height, source_size=source.height)
        pixels = self._source.read(Window(across.start, down.start, across.length, down.length))
        return Pixels.masked(*resample(pixels.values, pixels.valid, across=across, down=down))
