"""Which files there are. In S3, one listing of a folder answers for all of its files.

Listings are kept until `forget`, which each piece of work calls as it begins.
"""

import functools
import os
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Self

from wildtally.storage.places import Place, S3Path, place

_MAX_AGE_S = 600
_SHAPEFILE = (".shx", ".dbf", ".cpg")
# World files, projections, tables and the like have no sidecars of their own.
_ALONE = ("w", ".wld", ".tab", ".prj", ".xml", ".msk", ".csv", "json", ".vrt")
_APPENDED = (".aux.xml", ".msk", "-wal")
_making = threading.Lock()


class _Listing:
    """The files and folders whose keys begin alike, as far as they have been paged through."""

    def __init__(self, bucket: str, beginning: str) -> None:
        self._bucket, self._asked = S3Path(bucket), {"Prefix": beginning, "Delimiter": "/"}
        self._lock = threading.Lock()
        self.files: dict[str, S3Path] = {}
        self.folders: dict[str, S3Path] = {}
        self.is_complete = False
        self.made_at = time.monotonic()

    def turn_page(self) -> None:
        with self._lock:
            if not self.is_complete:
                found, token = self._bucket.page(**self._asked)
                for one in found:
                    (self.files if one.listed else self.folders)[one.key] = one
                self._asked["ContinuationToken"], self.is_complete = token, not token

    def completed(self) -> Self:
        while not self.is_complete:
            self.turn_page()
        return self


def find(path: str | Place) -> Place | None:
    """The file, if there is one. In S3 it is `listed`, so that its size and ETag cost nothing."""
    if isinstance(path := place(path), Path):
        return path if path.is_file() else None
    return _listing_with(path).files.get(path.key)


def is_file(path: str | Place) -> bool:
    return find(path) is not None


def beside(path: Place, names: Iterable[str]) -> list[Place]:
    """The files of these names in its folder. Each name is its stem with another ending.

    A dozen are sought beside every image and few exist, so no path is made for the others.
    """
    if isinstance(path, Path):
        folder = str(path).removesuffix(path.name)
        return [path.with_name(n) for n in names if os.path.isfile(folder + n)]  # noqa: PTH113
    files, folder = _listing_with(path).files, path.key.removesuffix(path.name)
    return [files[key] for name in names if (key := folder + name) in files]


def with_sidecars(path: S3Path) -> list[S3Path]:
    """The file and all that GDAL may read beside it, `listed`. Nothing if it is missing."""
    files, kind = _listing_with(path).files, path.suffix.lower()
    if path.key not in files:
        return []
    if kind.endswith(_ALONE):
        return [files[path.key]]
    world_files = (f".{kind[1:2]}{kind[-1:]}w", f"{kind}w", ".wld", ".tab")
    replacing = (*(_SHAPEFILE if kind == ".shp" else world_files), ".prj")
    stem = path.key.removesuffix(path.suffix)
    keys = [stem + spelt for suffix in replacing for spelt in (suffix, suffix.upper())]
    keys += [path.key + suffix for suffix in _APPENDED]
    return [files[key] for key in dict.fromkeys([path.key, *keys]) if key in files]


def exists(path: S3Path) -> bool:
    """As a file or as a folder."""
    listing = _listing_with(path)
    return not path.key or path.key in listing.files or path.key in listing.folders


def entries(folder: S3Path, beginning: str = "") -> Iterator[S3Path]:
    """The folders and then the files in `folder` whose names have that beginning."""
    listing = _listing(folder.bucket, folder.prefix + beginning).completed()
    yield from listing.folders.values()
    yield from listing.files.values()


def forget() -> None:
    _kept.cache_clear()


def _listing_with(path: S3Path) -> _Listing:
    """One that has the file and its sidecars.

    A folder may hold millions, so each file that is asked for pays for only one more page of it.
    """
    prefix = path.key.removesuffix(path.name)
    if (folder := _listing(path.bucket, prefix)).is_complete:
        return folder
    name = PurePosixPath(path.name.removesuffix(".aux.xml").removesuffix(".msk"))
    own = _listing(path.bucket, prefix + name.stem + "." * bool(name.suffix))
    if not own.is_complete:
        folder.turn_page()
    return folder if folder.is_complete else own.completed()


def _listing(bucket: str, beginning: str) -> _Listing:
    with _making:
        if time.monotonic() - _kept(bucket, beginning).made_at > _MAX_AGE_S:
            forget()
        return _kept(bucket, beginning)


_kept = functools.lru_cache(maxsize=4096)(_Listing)
