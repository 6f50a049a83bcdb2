"""How GDAL gets at a raster: on a disk, as a copy of a small object, or by window in S3."""

import functools
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from xml.etree import ElementTree

from wildtally.imagery.gdal import DRIVERS, Source
from wildtally.imagery.mosaics import is_mosaic, mosaic_parts, read_mosaic, sources
from wildtally.imagery.streamed import Streamed
from wildtally.imagery.vsis3 import gdal_name, name_with_sidecars, scratch_folder
from wildtally.storage.fetching import at_hand, fetched_ahead, is_small
from wildtally.storage.listings import with_sidecars
from wildtally.storage.places import Place, S3Path
from wildtally.storage.s3 import CONCURRENCY
from wildtally.storage.threads import map_ahead


def open_source(path: Place, held: ExitStack, drivers: Sequence[str] = DRIVERS) -> Source:
    """It lasts until `held` is closed."""
    source: Source
    if is_mosaic(path):
        source = _open_mosaic(path, held)
    elif isinstance(path, S3Path) and not is_small(path):
        source = Streamed(path, functools.partial(name_with_sidecars, path), drivers, [path])
    else:
        source = Source(path, held.enter_context(at_hand(path)), drivers)
    return held.enter_context(closing(source))


def _open_mosaic(path: Place, held: ExitStack) -> Source:
    parts = sorted(mosaic_parts(path), key=str)
    if objects := [part for part in parts if isinstance(part, S3Path) and not is_mosaic(part)]:
        return Streamed(path, functools.partial(_located, path), ["VRT"], objects)
    if isinstance(path, Path) and all(isinstance(part, Path) for part in parts):
        return Source(path, path, ["VRT"])
    return Source(path, _located(path, held), ["VRT"])


def widest_part_block(path: Place) -> int:
    """Of the files that a VRT draws on, each of which must be one that we would open ourselves."""
    parts = sorted((part for part in mosaic_parts(path) if not is_mosaic(part)), key=str)
    widths = [_block_width(Source(part, part, DRIVERS)) for part in parts if isinstance(part, Path)]
    if objects := [part for part in parts if isinstance(part, S3Path)]:
        widths += map_ahead(
            lambda part: _stored_block_width(part, part.stat().etag), objects, threads=CONCURRENCY
        )
    return max(widths, default=0)


@functools.lru_cache(maxsize=2**16)
def _stored_block_width(part: S3Path, _etag: str) -> int:
    return _block_width(Streamed(part, lambda _: gdal_name(part), DRIVERS, [part]))


def _block_width(source: Source) -> int:
    with closing(source):
        return source.use(lambda dataset: int(dataset.block_shapes[0][1]))


def _located(path: Place, held: ExitStack) -> Path:
    """A copy of a VRT that names its parts in full, since S3 knows no ".." and GDAL no s3://."""
    mosaic, name_of = read_mosaic(path), functools.cache(lambda part: _name(part, held))
    for element, part in fetched_ahead(sources(path, mosaic), lambda pair: _sidecars(pair[1])):
        element.text = name_of(part)
    file = scratch_folder(held) / path.name
    # GDAL remembers, by name and options, a part that once failed to open, and reads it as blank.
    for source in mosaic.findall(".//SourceFilename/.."):
        if (options := source.find("OpenOptions")) is None:
            options = ElementTree.SubElement(source, "OpenOptions")
        ElementTree.SubElement(options, "OOI", key="@OPENED_FROM").text = file.parent.name
    ElementTree.ElementTree(mosaic).write(file, encoding="utf-8")
    return file


def _sidecars(part: Place) -> list[S3Path]:
    return with_sidecars(part)[1:] if isinstance(part, S3Path) else []


def _name(part: Place, held: ExitStack) -> str:
    if is_mosaic(part):
        return str(_located(part, held))
    return name_with_sidecars(part, held) if isinstance(part, S3Path) else str(part.absolute())
