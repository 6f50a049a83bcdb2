"""Telling images apart without decoding them: by their bytes, or by their compressed pixels.

The second outlasts a change of tags, and new overviews. One reading of a file gives both.
"""

import hashlib
import io
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from wildtally.imagery.formats import JPEG_END, JPEG_START
from wildtally.storage.digests import DigestMemo
from wildtally.storage.listing import find
from wildtally.storage.paths import AnyPath, as_path
from wildtally.storage.prefetch import at_hand

_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")
# A file is held whole. A larger one is a scene, of which an audit draws and decodes most anyway.
_MOST_BYTES = 2**26
# The memo takes a blank for no entry.
_NONE = "none"
# Decoding says what is wrong with such a file.
_MALFORMED = (SyntaxError, struct.error, LookupError, TypeError, ValueError)

_SCAN, _FIRST_OF_METADATA = 0xDA, 0xE0
_PNG_START, _PNG_PICTURE = b"\x89PNG\r\n\x1a\n", (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_BIG_TIFF, _UNCOMPRESSED = b"+", 1
_TIFF_LAYOUT = (Tag.ImageWidth, Tag.ImageLength, Tag.BitsPerSample, Tag.Predictor, Tag.ColorMap)


def bytes_digest(file: AnyPath, memo: DigestMemo) -> str:
    """Its `file_digest`. While the bytes are at hand, `coded_digest` is remembered too."""

    def read() -> bytes:
        content = file.read_bytes()
        _remembered(file, memo, lambda: _digest_coded(content))
        return content

    return memo.of_file(file, read if isinstance(file, Path) and _may_be_coded(file) else None)


def coded_digest(path: str, memo: DigestMemo) -> str:
    """Blank where only decoding can tell, and where there is nothing to decode."""

    def compute() -> str:
        with at_hand(path) as copy:
            return "" if _is_uncompressed_tiff(copy) else _digest_coded(copy.read_bytes())

    file = find(path) or as_path(path)
    return _remembered(file, memo, compute) if _may_be_coded(file) else ""


def _may_be_coded(file: AnyPath) -> bool:
    return file.suffix.lower() in _SUFFIXES and file.stat().st_size <= _MOST_BYTES


def _remembered(file: AnyPath, memo: DigestMemo, compute: Callable[[], str]) -> str:
    digest = memo.digest([str(file)], lambda: compute() or _NONE, settings="coded")
    return digest.removeprefix(_NONE)


def _is_uncompressed_tiff(path: Path) -> bool:
    with suppress(*_MALFORMED), path.open("rb") as file:
        return not _is_compressed(_tiff_tags(file))
    return False


def _digest_coded(content: bytes) -> str:
    for start, parts in {JPEG_START: _jpeg, _PNG_START: _png, b"II": _tiff, b"MM": _tiff}.items():
        with suppress(*_MALFORMED):
            if content.startswith(start) and (found := list(parts(content))):
                digest = hashlib.sha256()
                for part in found:
                    digest.update(part)
                return digest.hexdigest()
    return ""


def _jpeg(content: bytes) -> Iterator[bytes | memoryview]:
    """Its tables and its scans, without its tags and previews."""
    at = len(JPEG_START)
    while (marker := content[at + 1]) != _SCAN:
        if content[at] != 0xFF:
            raise ValueError("a segment is of another length than it states")
        end = at + 2 + int.from_bytes(content[at + 2 : at + 4])
        if marker < _FIRST_OF_METADATA:
            yield content[at:end]
        at = end
    yield memoryview(content)[at : content.find(JPEG_END, at)]


def _png(content: bytes) -> Iterator[bytes | memoryview]:
    at = len(_PNG_START)
    while content[at + 4 : at + 8] != b"IEND":
        length, kind = struct.unpack_from(">I4s", content, at)
        if kind in _PNG_PICTURE:
            yield memoryview(content)[at + 8 : at + 8 + length]
        at += length + 12


def _tiff(content: bytes) -> Iterator[bytes | memoryview]:
    """The strips or tiles of its first page."""
    if _is_compressed(tags := _tiff_tags(io.BytesIO(content))):
        starts = tags.get(Tag.TileOffsets) or tags[Tag.StripOffsets]
        lengths = tags.get(Tag.TileByteCounts) or tags[Tag.StripByteCounts]
        yield repr([lengths, *map(tags.get, _TIFF_LAYOUT)]).encode()
        for start, length in zip(starts, lengths, strict=True):
            yield memoryview(content)[start : start + length]


def _tiff_tags(file: IO[bytes]) -> ImageFileDirectory_v2:
    header = file.read(16)
    tags = ImageFileDirectory_v2(header if _BIG_TIFF in header[2:4] else header[:8])
    file.seek(tags.next or 0)
    tags.load(file)
    return tags


def _is_compressed(tags: ImageFileDirectory_v2) -> bool:
    return bool(tags.get(Tag.Compression, _UNCOMPRESSED) != _UNCOMPRESSED)
