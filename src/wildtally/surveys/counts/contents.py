"""An image is known by the bytes of its files, wherever they lie."""

from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

from wildtally.imagery.companions import with_companions
from wildtally.progress import track
from wildtally.storage.digests import DigestMemo, digest_of, file_digest
from wildtally.storage.places import Place, in_s3, place
from wildtally.storage.s3 import CONCURRENCY
from wildtally.storage.threads import map_ahead

PATH_COLUMNS = ["image", "pan", "mask"]


def files_of(images: pd.DataFrame) -> list[Place]:
    return [file for path in _paths(images) for file in with_companions(place(path))]


def contents_of(images: pd.DataFrame, memo: DigestMemo) -> list[str]:
    """A digest for each image, with its pan file and its mask."""
    paths = _paths(images)
    digests = map_ahead(lambda path: _digest(place(path), memo), paths, threads=threads_for(paths))
    known = dict(zip(paths, list(track(digests, "Reading files", total=len(paths))), strict=True))
    rows = images[PATH_COLUMNS].itertuples(index=False)
    return [digest_of([known.get(path) for path in row]) for row in rows]


def _paths(images: pd.DataFrame) -> list[str]:
    return sorted(set(images[PATH_COLUMNS].to_numpy().ravel()) - {""})


def threads_for(paths: Sequence[str]) -> int:
    return CONCURRENCY if any(map(in_s3, paths)) else 0


def _digest(path: Place, memo: DigestMemo) -> str:
    """Files that hold nothing are told apart by name, so that each is a failure of its own."""
    files = with_companions(path)
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        if files[0].stat().st_size:
            return memo.digest(
                list(map(str, files)),
                lambda: digest_of([file_digest(file) for file in files]),
                settings="bytes",
            )
    return digest_of("unreadable", str(path))
