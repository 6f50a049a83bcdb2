"""Finding the images in a folder, among whatever else cameras and computers left there."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from wildtally.imagery.formats import PHOTO_SUFFIXES, RASTER_SUFFIXES
from wildtally.storage.listing import expand, objects_under
from wildtally.storage.paths import AnyPath, S3Path, as_path


def find_images(pattern: str) -> list[tuple[AnyPath, dict[str, str]]]:
    """The images at a file, folder or glob, each with the values of any ``{placeholders}``."""
    path = as_path(pattern)
    if path.is_dir():
        return [(file, {}) for file in files_under(path) if _is_image(file)]
    return [(file, values) for file, values in expand(pattern) if file == path or _is_image(file)]


def files_under(folder: AnyPath) -> Sequence[AnyPath]:
    return objects_under(folder) if isinstance(folder, S3Path) else sorted(_walk(folder))


def _walk(folder: Path) -> Iterator[Path]:
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        # Links to other disks are followed, but not to a folder that has been counted.
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in files)


def _is_image(path: AnyPath) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES + RASTER_SUFFIXES and path.name[0] != "."
