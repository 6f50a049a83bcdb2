"""Opening files with GDAL, kept to a small cache and to formats that name no web service."""

import os
import threading
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.env import set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.session import DummySession

from wildtally.errors import ImageError
from wildtally.imagery.mosaics import unreadable
from wildtally.storage.places import Place

# GDAL's default is 5% of the machine's memory, which it fills as a scene goes by.
CACHE_BYTES = 64 * 2**20
if "GDAL_CACHEMAX" not in os.environ:
    set_gdal_config("GDAL_CACHEMAX", CACHE_BYTES)

# A plain TIFF is no fault here. The filter is global because local ones are not thread-safe.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

_MAX_BLOCK_BYTES = 512 * 2**20
# Left to guess, GDAL would also open files that describe web services.
DRIVERS = ("GTiff", "JP2OpenJPEG", "PNG", "JPEG")

T = TypeVar("T")


class Source:
    """The raster at `path`, which GDAL knows as `name`. It is opened when it is first used."""

    def __init__(self, path: Place, name: Path | str, drivers: Sequence[str]) -> None:
        self._path, self._name, self._drivers = path, name, list(drivers)
        self._dataset: Any = None
        self._lock = threading.RLock()  # A GDAL dataset serves one thread at a time.

    def use(self, work: Callable[[Any], T]) -> T:
        """Do something with the rasterio dataset, with GDAL's chatter kept off the terminal."""
        try:
            # Listing the folder, in search of sidecars, is slow where it holds many images.
            with self._lock, rasterio.Env(DummySession(), GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
                if self._dataset is None:
                    self._dataset = self._open()
                return work(self._dataset)
        except (RasterioError, CPLE_BaseError, PermissionError) as error:
            cause = str(error.__cause__ or error).replace(str(self._name), str(self._path))
            raise unreadable(self._path, cause) from error

    def close(self) -> None:
        with self._lock:
            if self._dataset is not None:
                self._dataset.close()

    def _open(self) -> Any:
        dataset = rasterio.io.DatasetReader(self._name, driver=self._drivers)
        height, width = dataset.block_shapes[0]
        if height * width * pixel_bytes(dataset) > _MAX_BLOCK_BYTES:
            dataset.close()
            raise ImageError(
                f"{self._path} is stored in blocks of {width} × {height} pixels, above the limit "
                f"of {_MAX_BLOCK_BYTES >> 20} MB each: convert it with "
                "`gdal_translate -co TILED=YES`"
            )
        return dataset


def pixel_bytes(dataset: Any) -> int:
    return sum(np.dtype(dtype).itemsize for dtype in dataset.dtypes)
