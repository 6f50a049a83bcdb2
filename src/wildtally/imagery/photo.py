"""JPEG, PNG and the like. They cannot be read by window, so they are decoded whole, once."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import simplejpeg
from numpy.typing import NDArray
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Exif
from PIL.features import check
from PIL.Image import Transpose
from PIL.ImageFile import ImageFile

from wildtally.errors import ImageError
from wildtally.imagery.bands import GREY, RGB
from wildtally.imagery.formats import JPEG_END
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image, ImageFacts, Pixels
from wildtally.imagery.location import locate_photo
from wildtally.storage.prefetch import at_hand

MAX_PHOTO_PIXELS = 300_000_000
# The limit above takes the place of Pillow's, which survey cameras exceed.
PIL.Image.MAX_IMAGE_PIXELS = None

_MAX_RESIZED_AT_ONCE = 32_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "PPM", "TGA", *["AVIF"] * bool(check("avif")))
_JPEG, _LOSSLESS = ("JPEG", "MPO"), ("PNG", "BMP", "PPM", "TGA")
# What libjpeg says when it has run out of a picture's data, or has some left over.
_DAMAGE = re.compile(r"(?i)premature end|bad \w+ code|instead of RST|(\d+) extraneous.*0xd[0-79]")
_SPARE_BYTES = 16
_MP_ENTRIES, _SAME_GLANCE = 0xB002, 4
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

    def __init__(
        self, path: str, *, size: tuple[int, int] | None = None, as_stored: bool = False
    ) -> None:
        self._path, self._as_stored = path, as_stored
        # Not a cached_property: before Python 3.12, that lets only one photo decode at a time.
        self._pixels: Pixels | None = None
        self._lock = threading.Lock()
        with _opened(path) as picture:
            _require_one_frame(picture, path)
            orientation = 1 if as_stored else _exif(picture).get(Exif.Orientation, 1)
            width, height = picture.size
            mode, self._has_alpha = picture.mode, picture.has_transparency_data
            self.may_hold_nodata = self._has_alpha
            layout = str(picture.tile[0].args) if picture.tile else ""
        # Pillow would keep only the high byte of these.
        self.is_deep_colour = layout.endswith(";16B") and mode != "I;16"
        georeference, rough_place = locate_photo(path)
        # A world file describes the pixels as they are stored, and a GIS shows them so.
        self._orientation = int(orientation) if orientation in _UPRIGHT and not georeference else 1
        facts = ImageFacts(
            *self._turned((width, height)),
            bands=(GREY,) if mode in _GREY_MODES else RGB,
            dtype="uint16" if mode == "I;16" else "uint8",
            georeference=georeference,
            rough_place=rough_place,
            orientation=self._orientation,
        )
        self._is_resized = size is not None
        self.facts = facts.resized(*size) if size else facts

    def resized(self, width: int, height: int, *, sharp: bool = False) -> Image:
        unchanged = (width, height) == (self.facts.width, self.facts.height)
        if sharp or unchanged or self._has_alpha or width * height > _MAX_RESIZED_AT_ONCE:
            return super().resized(width, height, sharp=sharp)
        return Photo(self._path, size=(width, height), as_stored=self._as_stored)

    def overview(self, factor: int) -> Image:
        return self.resized(*self.facts.scaled_size(1 / factor))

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
            decoded = _decode_jpeg(stored) if stored.format in _JPEG else None
            if decoded is not None and not self._is_resized and self._orientation == 1:
                return Pixels(decoded)
            picture = self._plain(stored if decoded is None else _as_picture(decoded))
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


def read_origin(path: str) -> tuple[object, str]:
    """How a photo is compressed, if that can be told, and when it was taken, if it says."""
    with _opened(path) as picture:
        tags = _exif(picture).get_ifd(IFD.Exif)
        parts = (tags.get(tag, "") for tag in (Exif.DateTimeOriginal, Exif.SubsecTimeOriginal))
        encoding = getattr(picture, "quantization", picture.format in _LOSSLESS)
        return encoding and (encoding, picture.mode), re.sub(r"\D", "", "".join(map(str, parts)))


def _exif(picture: ImageFile) -> PIL.Image.Exif:
    # The base class reads the header only, where PNG's own method decodes every pixel.
    return PIL.Image.Image.getexif(picture)


def _require_one_frame(picture: ImageFile, path: str) -> None:
    if getattr(picture, "is_animated", False) and (picture.format != "MPO" or _is_burst(picture)):
        raise ImageError(f"{path} holds several frames: save each as a file of its own")


def _is_burst(picture: Any) -> bool:
    """Most JPEGs' further frames are a preview, a depth map or the other eye's view."""

    def glance(frame: int) -> NDArray[np.float64]:
        picture.seek(frame)
        is_like_first = (picture.size, picture.mode) == first
        return np.asarray(picture.resize((16, 16)), float) if is_like_first else glance(0)

    first, entries = (picture.size, picture.mode), picture.mpinfo[_MP_ENTRIES]
    kinds = [entry["Attribute"]["MPType"] for entry in entries]
    # A frame of far fewer bytes is no second photo, which spares decoding most.
    further = [
        frame
        for frame in range(1, len(entries))
        if not re.search("Thumbnail|Disparity", kinds[frame])
        and 2 * entries[frame]["Size"] > entries[0]["Size"]
    ]
    differs = any(abs(glance(frame) - glance(0)).max() > _SAME_GLANCE for frame in further)
    picture.seek(0)
    return differs


def _decode_jpeg(stored: ImageFile) -> NDArray[np.uint8] | None:
    """Pillow paints over damage without a word. None for the odd JPEG that is left to it."""
    content = Path(str(stored.filename)).read_bytes()
    try:
        values: NDArray[np.uint8] = simplejpeg.decode_jpeg(
            content,
            colorspace={"L": "GRAY"}.get(stored.mode, stored.mode),
            min_width=stored.width,
            min_height=stored.height,
        )
    except ValueError as error:
        if _is_damage(str(error), content):
            raise ValueError(f"it is truncated or damaged inside: {error}") from error
        return None
    return values if stored.mode != "CMYK" and values.shape[1::-1] == stored.size else None


def _is_damage(complaint: str, content: bytes) -> bool:
    if not (found := _DAMAGE.search(complaint)) or not found[1]:
        return bool(found)
    # Some cameras pad their data with a few bytes, or with zeros up to a round size.
    spare = int(found[1])
    return spare > _SPARE_BYTES and bytes(spare) + JPEG_END not in content


def _as_picture(values: NDArray[np.uint8]) -> PIL.Image.Image:
    return PIL.Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)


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
