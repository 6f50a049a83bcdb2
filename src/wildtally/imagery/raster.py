"""TIFF, VRT and JPEG 2000, read by window through rasterio.

Windows from a scene that is stored in strips as wide as itself.

One window costs the decoding of its rows from edge to edge. Keeping those rows in memory for the
next window would make memory grow with the scene, so they wait in a temporary file.
"""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from copy import copy
from functools import reduce
from io import BufferedRandom
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags

from wildtally.errors import ImageError
from wildtally.imagery import gdal
from wildtally.imagery.bands import GREY, RGB, Band, band_name, is_placeholder, placeholder
from wildtally.imagery.gdal import open_source, widest_part_block
from wildtally.imagery.geo import Window
from wildtally.imagery.image import PIECE_PX, Image, ImageFacts, Pixels, interleaved
from wildtally.imagery.location import locate
from wildtally.imagery.morphology import Mask
from wildtally.storage.paths import as_path
from wildtally.storage.threads import stop_if_abandoned

# Beyond a file's own overviews, GDAL takes every so many of their pixels.
_MOST_SKIPPED = 4
_SAMPLES_ACROSS = 4
_SAMPLE_PX = 64
_OPAQUE = (1, 255, 65535)
_UNINFORMATIVE_TAGS = ("undefined", "grey", "alpha", "palette", "otherir")


def alpha_index(dataset: Any, *, expected_bands: int) -> int | None:
    """The GDAL index of the band that is a mask, if there is one.

    GDAL tags the fourth of four 8-bit bands as alpha unless told otherwise, so the tag is often
    on near infrared. The values tell them apart: a mask is opaque nearly wherever it is not clear.
    They are sampled at fixed places, so the answer is one for the whole file.
    """
    described = [band_name(text or "") for text in dataset.descriptions]
    if "alpha" in described:
        return described.index("alpha") + 1
    tags = [tag.name for tag in dataset.colorinterp]
    if "alpha" not in tags or dataset.count == 1:
        return None
    position = tags.index("alpha")
    if described[position] and not is_placeholder(described[position]):
        return None
    shown = _nonzero_sample(dataset, position + 1)
    if shown.size:
        opaque = np.isin(shown, _OPAQUE).mean()
        if not 0.5 <= opaque <= 0.98:
            return position + 1 if opaque > 0.5 else None
    # An empty scene, a wide feathered edge or saturated cloud: either reading is possible.
    return None if expected_bands == dataset.count else position + 1


def describe_bands(dataset: Any, indexes: Sequence[int]) -> list[Band]:
    tags = [band_name(dataset.colorinterp[index - 1].name) for index in indexes]
    automatic = tuple(tags[:3]) == RGB
    bands = []
    for position, (index, tag) in enumerate(zip(indexes, tags, strict=True)):
        described = band_name(dataset.descriptions[index - 1] or "")
        if described and not is_placeholder(described):
            bands.append(Band(described, stated=True))
        elif tag not in _UNINFORMATIVE_TAGS:
            bands.append(Band(tag, stated=not (automatic and position < 3)))
        else:
            bands.append(Band(GREY if len(indexes) == 1 else placeholder(position)))
    # A name that stands twice identifies nothing, unless only one of the two was stated.
    return [
        Band(placeholder(position))
        if sum(other.name == band.name and other.stated >= band.stated for other in bands) > 1
        else band
        for position, band in enumerate(bands)
    ]


def _nonzero_sample(dataset: Any, index: int) -> NDArray[Any]:
    def nonzero(window: Window) -> NDArray[Any]:
        rows, cols = (window.row, window.bottom), (window.col, window.right)
        values = dataset.read(index, window=(rows, cols))
        return np.extract((values != 0) & (values != dataset.nodata), values)

    extent = Window(0, 0, dataset.width, dataset.height)
    cells = extent.tiles(*(-(-size // _SAMPLES_ACROSS) for size in dataset.shape[::-1]))
    centres = (Window(c.col + c.width // 2, c.row + c.height // 2, 0, 0) for c in cells)
    sample = np.concatenate(
        [nonzero(centre.grown(_SAMPLE_PX // 2).intersection(extent)) for centre in centres]
    )
    if sample.size:
        return sample
    # A narrow transect can pass between the samples.
    strips = extent.tiles(extent.width, max(PIECE_PX**2 // extent.width, 1))
    return next((found for found in map(nonzero, strips) if found.size), sample)


MAX_SPOOL_BYTES = 2 * 2**30
_SLAB_BYTES = 8 * 2**20


class SpooledStrips(Image):
    """Decodes `source` in slabs of whole strips. A slab stays until another needs its slot."""

    def __init__(self, source: Image, *, strip_rows: int) -> None:
        self.facts = facts = source.facts
        self._source, self.may_hold_nodata = source, source.may_hold_nodata
        row_bytes = facts.width * (len(facts.bands) * np.dtype(facts.dtype).itemsize + 1)
        self._slab_rows = max(_SLAB_BYTES // (row_bytes * strip_rows), 1) * strip_rows
        self._slots = max(MAX_SPOOL_BYTES // (row_bytes * self._slab_rows), 1)
        self._slab_in_slot: dict[int, int] = {}
        self._values, self._valid = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()

    def _read_inside(self, window: Window) -> Pixels:
        values = np.empty((window.height, window.width, len(self.facts.bands)), self.facts.dtype)
        valid = np.empty((window.height, window.width), bool)
        with self._lock:
            for row in range(window.height):
                slab, row_in_slab = divmod(window.row + row, self._slab_rows)
                pixel = self._spooled(slab) + row_in_slab * self.facts.width + window.col
                _load(self._values, pixel, values[row])
                _load(self._valid, pixel, valid[row])
        return Pixels(values, None if valid.all() else valid)

    def _spooled(self, slab: int) -> int:
        """How many pixels into the files a slab begins, once it is there."""
        slot = slab % self._slots
        start = slot * self._slab_rows * self.facts.width
        if self._slab_in_slot.get(slot) != slab:
            pixels = self._source.read(self._slab_window(slab))
            for file, array in ((self._values, pixels.values), (self._valid, pixels.valid_mask)):
                file.seek(start * array[0, 0].nbytes)
                file.write(np.ascontiguousarray(array).data)
            self._slab_in_slot[slot] = slab
        return start

    def _slab_window(self, slab: int) -> Window:
        rows = Window(0, slab * self._slab_rows, self.facts.width, self._slab_rows)
        return rows.intersection(self.facts.extent)

    def overview(self, factor: int) -> Image | None:
        return self._source.overview(factor)

    def close(self) -> None:
        self._values.close()
        self._valid.close()
        self._source.close()


def _load(file: BufferedRandom, pixel: int, row: NDArray[Any]) -> None:
    file.seek(pixel * row.strides[0])
    file.readinto(row.data)


def open_raster(path: str, *, expected_bands: int) -> tuple[Image, list[Band]]:
    part_width = widest_part_block(as_path(path))
    raster = Raster(path, expected_bands=expected_bands)
    # Windows side by side share strips, which GDAL decodes again if its cache cannot hold them.
    block_width = max(part_width, raster.block_shape[1])
    shared_bytes = block_width * min(raster.facts.height, PIECE_PX) * raster.pixel_bytes
    if block_width > PIECE_PX and shared_bytes > gdal.CACHE_BYTES // 2:
        return SpooledStrips(raster, strip_rows=raster.block_shape[0]), raster.bands
    return raster, raster.bands


class Raster(Image):
    def __init__(self, path: str, *, expected_bands: int) -> None:
        with ExitStack() as held:
            self._source = open_source(as_path(path), held)
            self._source.use(lambda dataset: self._describe(path, dataset, expected_bands))
            self._held = held.pop_all()

    def _describe(self, path: str, dataset: Any, expected_bands: int) -> None:
        self.block_shape, self.pixel_bytes = dataset.block_shapes[0], gdal.pixel_bytes(dataset)
        self._alpha = alpha_index(dataset, expected_bands=expected_bands)
        self._indexes = [index for index in dataset.indexes if index != self._alpha]
        self._has_mask = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
        self._palette, self._step = _palette(dataset), (1.0, 1.0)
        dtypes = {dataset.dtypes[index - 1] for index in self._indexes}
        if len(dtypes) != 1 or "complex" in dataset.dtypes[0]:
            raise ImageError(
                f"{path} has bands of type {', '.join(sorted(dtypes))}, where one real type is "
                "needed: convert it with `gdal_translate -ot`"
            )
        if self._palette is None:
            self.bands, dtype = describe_bands(dataset, self._indexes), dtypes.pop()
        else:
            self.bands, dtype = [Band(name, stated=True) for name in RGB], "uint8"
        is_marked = bool(self._alpha) or self._has_mask or dataset.nodata is not None
        self.may_hold_nodata = is_marked or np.dtype(dtype).kind == "f"
        names = tuple(band.name for band in self.bands)
        place, rough = locate(dataset, path)
        self.facts = ImageFacts(
            dataset.width, dataset.height, names, dtype, place, rough_place=rough
        )

    def _read_inside(self, window: Window) -> Pixels:
        stop_if_abandoned()
        planes, valid = self._source.use(lambda dataset: self._planes(dataset, window))
        if self._palette is not None:
            return Pixels.masked(self._palette.take(planes[0], axis=0, mode="clip"), valid)
        return Pixels.masked(interleaved(planes), valid)

    def _planes(self, dataset: Any, window: Window) -> tuple[NDArray[Any], Mask | None]:
        across, down = self._step
        rows = (window.row * down, min(window.bottom * down, dataset.height))
        cols = (window.col * across, min(window.right * across, dataset.width))
        part = {"window": (rows, cols), "out_shape": (window.height, window.width)}
        planes = dataset.read(self._indexes, **part)
        masks = list(_data_masks(planes, dataset.nodata))
        if self._alpha:
            masks.append(dataset.read(self._alpha, **part) > 0)
        if self._has_mask:
            masks.append(dataset.read_masks(1, **part) > 0)
        return planes, reduce(np.logical_and, masks) if masks else None

    def overview(self, factor: int) -> Image | None:
        stored = self._source.use(lambda dataset: dataset.overviews(1))
        if not any(factor / _MOST_SKIPPED <= own <= factor for own in stored):
            return None
        view, (width, height) = copy(self), self.facts.scaled_size(1 / factor)
        view.facts, view._held = self.facts.resized(width, height), ExitStack()
        view._step = (self.facts.width / width, self.facts.height / height)
        return view

    def close(self) -> None:
        self._held.close()


def _data_masks(planes: NDArray[Any], nodata: float | None) -> Iterator[Mask]:
    if planes.dtype.kind == "f":
        yield np.asarray(np.isfinite(planes).all(axis=0))
    if nodata is not None:
        differs = planes != planes.dtype.type(nodata)
        # A white bird saturates one band and a shadow empties one, but none holds -9999 by chance.
        could_be_data = planes.dtype == np.uint8 or nodata == 0
        yield differs.any(axis=0) if could_be_data else differs.all(axis=0)


def _palette(dataset: Any) -> NDArray[np.uint8] | None:
    if dataset.colorinterp[0] != ColorInterp.palette:
        return None
    return np.array([colour[:3] for colour in dataset.colormap(1).values()], np.uint8)
