"""TIFF, VRT and JPEG 2000, read by window through rasterio."""

from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags

from wildtally.errors import ImageError
from wildtally.imagery import gdal
from wildtally.imagery.bands import RGB, Band
from wildtally.imagery.geometry import Georeference, Window
from wildtally.imagery.georeferencing import georeference, world_file_georeference
from wildtally.imagery.image import PIECE_PX, Image, ImageFacts, Pixels
from wildtally.imagery.raster_bands import alpha_index, describe_bands
from wildtally.imagery.sources import open_source, widest_part_block
from wildtally.imagery.strips import SpooledStrips
from wildtally.storage.places import place


def open_raster(path: str, *, expected_bands: int) -> tuple[Image, list[Band]]:
    part_width = widest_part_block(place(path))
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
            self._source = open_source(place(path), held)
            self._source.use(lambda dataset: self._describe(path, dataset, expected_bands))
            self._held = held.pop_all()

    def _describe(self, path: str, dataset: Any, expected_bands: int) -> None:
        self.block_shape, self.pixel_bytes = dataset.block_shapes[0], gdal.pixel_bytes(dataset)
        self._alpha = alpha_index(dataset, expected_bands=expected_bands)
        self._indexes = [index for index in dataset.indexes if index != self._alpha]
        self._has_mask = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
        self._palette = _palette(dataset)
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
        names = tuple(band.name for band in self.bands)
        self.facts = ImageFacts(dataset.width, dataset.height, names, dtype, _place(dataset, path))

    def _read_inside(self, window: Window) -> Pixels:
        planes, valid = self._source.use(lambda dataset: self._planes(dataset, window))
        if self._palette is not None:
            return Pixels.masked(self._palette.take(planes[0], axis=0, mode="clip"), valid)
        return Pixels.masked(np.stack(list(planes), axis=2), valid)

    def _planes(self, dataset: Any, window: Window) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        ranges = ((window.row, window.bottom), (window.col, window.right))
        planes = dataset.read(self._indexes, window=ranges)
        valid = _has_data(planes, dataset.nodata)
        if self._alpha:
            valid &= dataset.read(self._alpha, window=ranges) > 0
        if self._has_mask:
            valid &= dataset.read_masks(1, window=ranges) > 0
        return planes, valid

    def close(self) -> None:
        self._held.close()


def _has_data(planes: NDArray[Any], nodata: float | None) -> NDArray[np.bool_]:
    valid = np.ones(planes.shape[1:], bool)
    if planes.dtype.kind == "f":
        valid &= np.isfinite(planes).all(axis=0)
    if nodata is not None:
        differs = planes != planes.dtype.type(nodata)
        # A white bird saturates one band and a shadow empties one, but none holds -9999 by chance.
        could_be_data = planes.dtype == np.uint8 or nodata == 0
        valid &= differs.any(axis=0) if could_be_data else differs.all(axis=0)
    return valid


def _palette(dataset: Any) -> NDArray[np.uint8] | None:
    if dataset.colorinterp[0] != ColorInterp.palette:
        return None
    return np.array([colour[:3] for colour in dataset.colormap(1).values()], np.uint8)


def _place(dataset: Any, path: str) -> Georeference | None:
    if dataset.transform.is_identity:
        return None
    if not dataset.crs:
        return world_file_georeference(path, dataset.width, dataset.height)
    crs, transform = dataset.crs.to_wkt(), dataset.transform[:6]
    return georeference(crs, transform, width=dataset.width, height=dataset.height, path=path)
