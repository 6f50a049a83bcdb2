"""JPEG, PNG and the like. They cannot be read by window, so they are decoded whole, once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
from PIL.ExifTags import Base as Exif
from PIL.Image import Transpose
from PIL.ImageFile import ImageFile

from wildtally.errors import ImageError
from wildtally.imagery.bands import GREY, RGB
from wildtally.imagery.geo import Window, world_file_georeference
from wildtally.imagery.image import Image, ImageFacts, Pixels
from wildtally.storage.prefetch import at_hand

MAX_PHOTO_PIXELS = 300_000_000
# The limit above takes the place of Pillow's, which survey cameras exceed.
PIL.Image.MAX_IMAGE_PIXELS = None

_MAX_RESIZED_AT_ONCE = 32_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP")
_GREY_MODES = ("1", "L", "LA", "I;16")
_UPRIGHT = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)


class Photo(Image):
    """A photo as a viewer shows it: upright, in colour or grey, with transparency as nodata."""

    def __init__(self, path: str, *, size: tuple[int, int] | None = None) -> None:
        self._path = path
        # Not a cached_property: before Python 3.12, that lets only one photo decode at a time.
        self._pixels: Pixels | None = None
        self._lock = threading.Lock()
        with _opened(path) as picture:
            # The base class reads the header only, where PNG's own method decodes every pixel.
            orientation = PIL.Image.Image.getexif(picture).get(Exif.Orientation, 1)
            width, height = picture.size
            mode, self._has_alpha = picture.mode, picture.has_transparency_data
            layout = str(picture.tile[0].args) if picture.tile else ""
        # Pillow would keep only the high byte of these.
        self.is_deep_colour = layout.endswith(";16B") and mode != "I;16"
        georeference = world_file_georeference(path, width, height)
        # A world file describes the pixels as they are stored, and a GIS shows them so.
        self._orientation = int(orientation) if orientation in _UPRIGHT and not georeference else 1
        facts = ImageFacts(
            *self._turned((width, height)),
            bands=(GREY,) if mode in _GREY_MODES else RGB,
            dtype="uint16" if mode == "I;16" else "uint8",
            georeference=georeference,
            orientation=self._orientation,
        )
        self._is_resized = size is not None
        self.facts = facts.resized(*size) if size else facts

    def resized(self, width: int, height: int) -> Image:
        unchanged = (width, height) == (self.facts.width, self.facts.height)
        if unchanged or self._has_alpha or width * height > _MAX_RESIZED_AT_ONCE:
            return super().resized(width, height)
        return Photo(self._path, size=(width, height))

    def close(self) -> None:
        self._pixels = None

    def _read_inside(self, window: Window) -> Pixels:
        with self._lock:
            whole = self._pixels = self._pixels or self._decode()
        part = window.within(self.facts.extent)
        valid = None if whole.valid is None else whole.valid[part].copy()
        return Pixels.masked(whole.values[part].copy(), valid)

    def _decode(self) -> Pixels:
        size = self._turned((self.facts.width, self.facts.height))
        with _opened(self._path) as stored:
            reduced = stored.draft(None, size) if self._is_resized else None
            picture = self._plain(stored)
            if self._is_resized:
                box = reduced[1] if reduced else None
                picture = picture.resize(size, PIL.Image.Resampling.BILINEAR, box)
            if self._orientation in _UPRIGHT:
                picture = picture.transpose(_UPRIGHT[self._orientation])
            values = np.atleast_3d(np.asarray(picture))
        if picture.mode in ("LA", "RGBA"):
            return Pixels(values[..., :-1], values[..., -1] > 0)
        return Pixels(values)

    def _plain(self, picture: PIL.Image.Image) -> PIL.Image.Image:
        mode = ("RGB" if self.facts.bands == RGB else "L") + ("A" if self._has_alpha else "")
        return picture if picture.mode in (mode, "I;16") else picture.convert(mode)

    def _turned(self, size: tuple[int, int]) -> tuple[int, int]:
        return (size[1], size[0]) if self._orientation in _SIDEWAYS else size


@contextmanager
def _opened(path: str) -> Iterator[ImageFile]:
    with at_hand(path) as file, _decoding(file, path) as picture:
        yield picture


@contextmanager
def _decoding(file: Path, path: str) -> Iterator[ImageFile]:
    try:
        with PIL.Image.open(file, formats=_FORMATS) as picture:
            if picture.width * picture.height > MAX_PHOTO_PIXELS:
                raise ImageError(
                    f"{path} is {picture.width} × {picture.height}, above the limit of "
                    f"{MAX_PHOTO_PIXELS:,} pixels for a photo. A tiled TIFF has no limit: "
                    "convert it with `gdal_translate -co TILED=YES`"
                )
            yield picture
    except (OSError, SyntaxError, ValueError) as error:
        raise ImageError(
            f"{path} cannot be read as a photo ({error}): replace it with a sound copy"
        ) from error
