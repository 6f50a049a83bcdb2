"""Files and folders to and from S3, many at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from wildtally.storage.paths import AnyPath, S3Path
from wildtally.storage.s3 import CONCURRENCY
from wildtally.storage.threads import map_ahead

T = TypeVar("T")


def for_each(request: Callable[[T], object], items: Iterable[T]) -> None:
    deque(map_ahead(request, items, threads=CONCURRENCY), maxlen=0)


def upload(source: Path, target: S3Path) -> None:
    """A file, or a folder with all that is in it."""
    if not source.is_dir():
        target.upload(source)
        return
    files = [file for file in source.rglob("*") if file.is_file()]
    for_each(lambda file: (target / file.relative_to(source)).upload(file), files)


def move_file(source: Path, target: AnyPath) -> None:
    """On a disk, both must be on the same one."""
    if isinstance(target, S3Path):
        target.upload(source)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)


def download(source: S3Path, target: Path) -> None:
    """A file, or a folder with all that is in it."""
    if not source.listed and (files := list(source.files())):
        for_each(lambda file: _download_file(file, _within(target, file, source)), files)
    else:
        _download_file(source, target)


@contextmanager
def on_disk(source: AnyPath) -> Iterator[Path]:
    """For what can only read a disk: the file or folder itself, or a passing copy of it."""
    if isinstance(source, Path):
        yield source
        return
    with TemporaryDirectory() as scratch:
        download(source, copy := Path(scratch, source.name or source.bucket))
        yield copy


def _within(folder: Path, file: S3Path, source: S3Path) -> Path:
    """A key may hold "..", which must not lead out of the folder."""
    return folder / (S3Path("") / file.key.removeprefix(source.prefix)).key


def _download_file(source: S3Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        source.download(file)
