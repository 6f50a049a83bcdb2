"""What every image offers: its facts, and its pixels by window, resampled and scaled.

Resampling is antialiased, and a pixel's value does not depend on its window.
Pillow and GDAL place their filters relative to the window that is read, so they round a pixel
differently from one window to the next. Here the weights come from positions in the whole image.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wildtally.errors import WildtallyError
from wildtally.imagery.geo import Georeference, Window

# Few enough that the floating-point copies stay in the processor's cache.
_ROWS_AT_ONCE = 32
_LANCZOS_LOBES = 3
# Of a new pixel. A sensor's own pixels let through more detail than a full-width filter does.
_SHARP_WIDTH = 0.6

Scales = tuple[float, float]
"""Across and down."""


@dataclass(frozen=True)
class Taps:
    """For each of a run of new pixels, the source pixels that it is mixed from, and how."""

    sources: NDArray[np.int64]
    weights: NDArray[np.float32]
    covered: NDArray[np.bool_]
    shrinks: bool

    @property
    def start(self) -> int:
        return int(self.sources[0, 0])

    @property
    def length(self) -> int:
        return int(self.sources[-1, -1]) + 1 - self.start

    def __getitem__(self, run: slice) -> "Taps":
        return Taps(self.sources[run], self.weights[run], self.covered[run], self.shrinks)

    def mix(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Resample the first axis, which holds the `length` source pixels from `start` on."""
        flat = values.astype(np.float32, order="C", copy=False).reshape(len(values), -1)
        return np.asarray(self._matrix @ flat).reshape(-1, *values.shape[1:])

    @cached_property
    def _matrix(self) -> Any:
        # Unlike BLAS, a sparse product adds in one fixed order whatever the size of its operands.
        from scipy.sparse import csr_array

        count, each = self.sources.shape
        rows = (
            self.weights.ravel(),
            self.sources.ravel() - self.start,
            np.arange(count + 1) * each,
        )
        return csr_array(rows, shape=(count, self.length))


@dataclass(frozen=True)
class Axis:
    """One direction of a new grid, whose pixel edge i lies at source position offset + i × step.

    Bilinear weights take up to three quarters off a point that falls between new pixels. `sharp`
    ones, by Lanczos, keep it.
    """

    step: float
    offset: float = 0.0
    sharp: bool = False

    def taps(self, first: int, count: int, *, source_size: int) -> Taps:
        centres = self.offset + (np.arange(first, first + count) + 0.5) * self.step
        covered = (centres >= 0) & (centres <= source_size)
        centres = centres.clip(0, source_size)[:, None]
        sharp = self.sharp and self.step != 1
        width = max(self.step * (_SHARP_WIDTH if sharp else 1), 1.0)
        reach = width * (_LANCZOS_LOBES if sharp else 1)
        sources = np.ceil(centres - reach - 0.5).astype(int) + np.arange(math.ceil(2 * reach))
        away = np.abs(sources + 0.5 - centres) / width
        if sharp:
            weights = np.sinc(away) * np.sinc(away / _LANCZOS_LOBES) * (away < _LANCZOS_LOBES)
        else:
            weights = np.maximum(1 - away, 0)
        weights[(sources < 0) | (sources >= source_size)] = 0
        weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
        return Taps(sources.clip(0, source_size - 1), weights, covered, shrinks=self.step > 1)


def resample(
    values: NDArray[Any], valid: NDArray[np.bool_] | None, *, across: Taps, down: Taps
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Values, which are 0 where not valid, on the new grid, and which of them are valid.

    Nodata takes no part in a mix, so it does not darken its neighbours.
    """
    usable = down.covered[:, None] & across.covered
    result = np.empty((*usable.shape, values.shape[2]), values.dtype)
    overshoots = min(across.weights.min(), down.weights.min()) < 0
    for row in range(0, len(result), _ROWS_AT_ONCE):
        rows = slice(row, row + _ROWS_AT_ONCE)
        taps = down[rows]
        source_rows = slice(taps.start - down.start, taps.start - down.start + taps.length)
        mixed = _mix(values[source_rows], across, taps)
        if valid is not None and not valid[source_rows].all():
            # Mixing what is missing leaves a share of exactly 1 far from nodata.
            share = 1 - _mix(~valid[source_rows, :, None], across, taps)
            usable[rows] &= share[..., 0] > 0.5
            mixed /= np.maximum(share, 0.5)
        if values.dtype.kind != "f":
            np.rint(mixed, out=mixed)
            if overshoots:
                mixed.clip(np.iinfo(values.dtype).min, np.iinfo(values.dtype).max, out=mixed)
        result[rows] = mixed
    return result, usable


def _mix(values: NDArray[Any], across: Taps, down: Taps) -> NDArray[np.float32]:
    def mix_across(rows: NDArray[Any]) -> NDArray[np.float32]:
        return across.mix(rows.transpose(1, 2, 0)).transpose(2, 0, 1)

    # Mixing across costs more, so it is done on whichever side has fewer rows.
    return mix_across(down.mix(values)) if down.shrinks else down.mix(mix_across(values))


# Work on a whole scene goes in squares of this side, which bounds its memory.
PIECE_PX = 2048


@dataclass(frozen=True)
class ImageFiles:
    """`pan` is a finer panchromatic file. `mask` holds polygons, which `read_area` reads.

    The user may state the names of the bands in file order, a factor for the values, and the
    size of a pixel on the ground for an image that is on no map.
    """

    image: str
    pan: str | None = None
    mask: str | None = None
    band_order: tuple[str, ...] = ()
    value_scale: float | None = None
    resolution_m: float | None = None
    animal_scale: float | None = None
    """How many times as large as in a model's training the animals appear. It comes first."""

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
    rough_place: Georeference | None = None
    """By RPCs, by control points that fit no grid, or on a grid with no CRS (`crs` is blank)."""
    assumed_bands: tuple[str, ...] = ()
    """What the file's bands were taken to be, in its order, if nobody named them."""
    resolution_m: float | None = None
    """Of a photo, which does not say so itself."""
    animal_scale: float | None = None

    @property
    def pixel_m(self) -> Scales | None:
        if (place := self.georeference or self.rough_place) and place.crs:
            return pixel_sides_m(place.resolution_m, place.aspect)
        return pixel_sides_m(self.resolution_m, 1) if self.resolution_m else None

    @property
    def extent(self) -> Window:
        return Window(0, 0, self.width, self.height)

    def scaled_size(self, scale: float | Scales) -> tuple[int, int]:
        """Width and height at `scale` new pixels for each of the image's own."""
        across, down = scale if isinstance(scale, tuple) else (scale, scale)
        return max(round(self.width * across), 1), max(round(self.height * down), 1)

    def resized(self, width: int, height: int) -> "ImageFacts":
        place, rough = (
            grid and grid.coarsened(self.width / width, self.height / height)
            for grid in (self.georeference, self.rough_place)
        )
        coarser = math.sqrt(self.width * self.height / (width * height))
        return replace(
            self,
            width=width,
            height=height,
            georeference=place,
            rough_place=rough,
            resolution_m=self.resolution_m and self.resolution_m * coarser,
            animal_scale=self.animal_scale and self.animal_scale / coarser,
        )


def pixel_sides_m(resolution_m: float, aspect: float) -> Scales:
    return resolution_m * math.sqrt(aspect), resolution_m / math.sqrt(aspect)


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

    def part(self, window: Window, whole: Window) -> "Pixels":
        """A view of `window`, where these are the pixels of `whole`."""
        inside = window.within(whole)
        valid = None if self.valid is None or self.valid[inside].all() else self.valid[inside]
        return Pixels(self.values[inside], valid)

    def planes(self) -> NDArray[Any]:
        """The values by band, row and column, in that order in memory."""
        height, width, bands = self.values.shape
        if not (self.values.size and _suits_opencv(self.values.dtype, bands)):
            return np.ascontiguousarray(self.values.transpose(2, 0, 1))
        import cv2

        planes = np.empty((bands, height, width), self.values.dtype)
        cv2.split(np.ascontiguousarray(self.values), list(planes))
        return planes

    @property
    def valid_mask(self) -> NDArray[np.bool_]:
        return np.ones(self.values.shape[:2], bool) if self.valid is None else self.valid


def interleaved(planes: NDArray[Any]) -> NDArray[Any]:
    """The reverse of `Pixels.planes`."""
    if not _suits_opencv(planes.dtype, len(planes)):
        return np.stack(list(planes), axis=2)
    import cv2

    return np.asarray(cv2.merge(list(planes)))


def _suits_opencv(dtype: np.dtype[Any], bands: int) -> bool:
    """It parts and joins a few bands nine times as fast as NumPy, and more of them no faster."""
    return dtype in (np.uint8, np.uint16, np.int16, np.float32) and 2 <= bands <= 4


class Image(ABC):
    """A photo, a scene, or a view of one. A view lasts as long as its source is open."""

    facts: ImageFacts
    may_hold_nodata = True
    """False where the file's header rules it out."""

    @abstractmethod
    def _read_inside(self, window: Window) -> Pixels:
        """New arrays for a window that is not empty and lies within the image."""

    def read(self, window: Window) -> Pixels:
        """Invalid pixels, which include any outside the image, have the value 0."""
        inside = window.intersection(self.facts.extent)
        if inside == window and not inside.is_empty:
            return self._read_inside(window)
        return self._assemble(window, [] if inside.is_empty else [inside])

    def resized(self, width: int, height: int, *, sharp: bool = False) -> "Image":
        """The same extent on another grid, antialiased."""
        facts = self.facts
        if (width, height) == (facts.width, facts.height):
            return self
        across, down = Axis(facts.width / width, 0, sharp), Axis(facts.height / height, 0, sharp)
        return Resampled(self, facts.resized(width, height), across=across, down=down)

    def overview(self, factor: int) -> "Image | None":
        """The same extent, `factor` times as coarse, if the file gives that without being read in
        full. It is for looking at: its values depend on how the file was written.
        """
        return None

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


_ROWS_IN_CACHE = 64


class Multiplied(Image):
    """The values of `source` times `factor`. It closes its source."""

    def __init__(self, source: Image, factor: float) -> None:
        self.facts = replace(source.facts, dtype="float32")
        self._source, self._factor = source, factor

    def _read_inside(self, window: Window) -> Pixels:
        pixels = self._source.read(window)
        return Pixels(np.multiply(pixels.values, self._factor, dtype=np.float32), pixels.valid)

    def resized(self, width: int, height: int, *, sharp: bool = False) -> Image:
        return Multiplied(self._source.resized(width, height, sharp=sharp), self._factor)

    def close(self) -> None:
        self._source.close()


@dataclass(frozen=True)
class Scaling:
    """Each band's mean and standard deviation over the training imagery.

    >>> Scaling.measure([Pixels(np.array([[[1], [5]]]))])
    Scaling(mean=(3.0,), std=(2.0,))
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def measure(cls, samples: Iterable[Pixels]) -> "Scaling":
        counts, means, variances = [], [], []
        for pixels in samples:
            values = pixels.values if pixels.valid is None else pixels.values[pixels.valid]
            bands = values.reshape(-1, values.shape[-1]).T.astype(np.float64, order="C")
            if bands.size:
                counts.append(bands.shape[1])
                means.append(bands.mean(axis=1))
                variances.append(bands.var(axis=1))
        if not counts:
            raise WildtallyError(
                "the training images hold nothing but nodata: check their nodata value and masks"
            )
        mean = np.average(means, axis=0, weights=counts)
        spread = np.array(variances) + (np.array(means) - mean) ** 2
        std = np.sqrt(np.average(spread, axis=0, weights=counts))
        constant = std <= 1e-9 * np.abs(mean)
        return cls(tuple(mean.tolist()), tuple(np.where(constant, 1.0, std).tolist()))

    def apply(self, pixels: Pixels) -> NDArray[np.float32]:
        """Standardised values, with 0 (the mean) where a pixel is not valid.

        In memory the bands lie one after another, which is how a network's graph reads them.
        """
        planes = np.empty((len(self.mean), *pixels.values.shape[:-1]), np.float32)
        for top in range(0, planes.shape[1], _ROWS_IN_CACHE):
            rows = slice(top, top + _ROWS_IN_CACHE)
            for band, part in enumerate(planes[:, rows]):
                part[...] = pixels.values[rows, ..., band]
                part -= np.float32(self.mean[band])
                part /= np.float32(self.std[band])
        if pixels.valid is not None:
            np.copyto(planes, 0, where=~pixels.valid)
        return np.moveaxis(planes, 0, -1)
