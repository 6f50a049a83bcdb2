"""Passing copies of small files in S3, for the libraries that read them from a disk."""

import functools
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TypeVar

from wildtally.errors import ImageError, WildtallyError, explain
from wildtally.storage.files import remove
from wildtally.storage.listing import find, with_sidecars
from wildtally.storage.paths import AnyPath, S3Path, as_path, in_s3
from wildtally.storage.s3 import CONCURRENCY, ArchivedError
from wildtally.storage.threads import map_ahead

# Up to this, one request for all of a file is quicker than several for its parts.
SMALL_BYTES = 16 * 2**20
MAX_KEPT_BYTES = 2 * 2**30
_LEAST_BYTES = 2**16
_MISSING = "{} does not exist: correct the path, or put the file there"
_making = threading.Lock()

T = TypeVar("T")


@dataclass
class _Copy:
    size: int
    folder: Path | None = None
    users: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class _Spool:
    """The copies that were used last are kept, because an image is opened more than once."""

    def __init__(self, _process: int) -> None:
        self._root = TemporaryDirectory(prefix="wildtally-fetched-")
        self._kept: OrderedDict[object, _Copy] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    @contextmanager
    def folder_with(self, files: list[S3Path]) -> Iterator[Path]:
        name = tuple((file, file.stat().etag) for file in files)
        with self._lock:
            if not (copy := self._kept.pop(name, None)):
                copy = _Copy(max(sum(file.stat().st_size for file in files), _LEAST_BYTES))
                self._size += copy.size
            self._kept[name] = copy
            copy.users += 1
            self._trim()
        try:
            with copy.lock:
                copy.folder = copy.folder or self._fetch(files)
            yield copy.folder
        finally:
            with self._lock:
                copy.users -= 1

    def _fetch(self, files: list[S3Path]) -> Path:
        folder = Path(mkdtemp(dir=self._root.name))
        with ExitStack() as on_failure:
            on_failure.callback(remove, folder)
            for file in files:
                with (folder / file.name).open("wb") as content:
                    file.download(content)
            on_failure.pop_all()
        return folder

    def _trim(self) -> None:
        while self._size > MAX_KEPT_BYTES:
            if not (name := next((n for n, copy in self._kept.items() if not copy.users), None)):
                return
            self._size -= (copy := self._kept.pop(name)).size
            if copy.folder:
                remove(copy.folder)


_spool_of = functools.cache(_Spool)


@contextmanager
def at_hand(path: str | AnyPath, fault: type[WildtallyError] = ImageError) -> Iterator[Path]:
    """The file on a disk, with its sidecars. Messages about a copy name the original."""
    if isinstance(path := as_path(path), Path):
        yield path
        return
    if not (files := with_sidecars(path)):
        raise fault(_MISSING.format(path))
    if files[0].stat().st_size > MAX_KEPT_BYTES:
        raise fault(f"{path} is above the limit of {MAX_KEPT_BYTES >> 30} GiB for its kind in S3")
    with _making:
        spool, folder = _spool_of(os.getpid()), None
    try:
        with spool.folder_with(files) as folder:
            yield folder / path.name
    except FileNotFoundError as error:
        if error.filename not in map(str, files):
            raise
        raise fault(_MISSING.format(error.filename)) from None
    except ArchivedError as error:
        raise fault(explain(error)) from None
    except WildtallyError as error:
        if folder:
            error.args = (str(error).replace(str(folder), str(path.parent)),)
        raise


def is_small(path: S3Path) -> bool:
    return (found := find(path)) is not None and found.stat().st_size <= SMALL_BYTES


def fetched_ahead(
    items: Iterable[T], files_of: Callable[[T], Iterable[str | AnyPath | None]]
) -> Iterator[T]:
    """The items, each once its small files in S3 are at hand. Many are fetched at a time."""

    def objects(item: T) -> list[S3Path]:
        return [path for name in files_of(item) if name and (path := in_s3(name))]

    def fetch(item: T) -> T:
        for path in filter(is_small, objects(item)):
            with suppress(ImageError), at_hand(path):  # Whoever opens it will say so.
                pass
        return item

    for item in (rest := iter(items)):
        if objects(item):
            yield from map_ahead(fetch, chain([item], rest), threads=CONCURRENCY)
            return
        yield item
