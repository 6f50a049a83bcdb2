"""Finished work that outlives its pod: the workspace's cache, with the store behind it."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from zipfile import BadZipFile, ZipFile

from wildtally.progress import note
from wildtally.storage.cache import cached
from wildtally.storage.digests import DIGEST_PATTERN
from wildtally.storage.files import remove, whole
from wildtally.storage.places import S3Path, path_in
from wildtally.storage.transfers import for_each
from wildtally.storage.workspace import store

_CAP_BYTES = 10e9
_IN_USE_S = 24 * 3600


def kept(kind: str, digest: str, make: Callable[[Path], None]) -> Path:
    """As `cached`, but what any machine has made is found.

    In the store a folder is one object. So it is whole or absent, also when two write it at once.
    """
    if not (root := store()):
        return cached(kind, digest, make)
    archive = root / "cache" / kind / f"{digest}.zip"

    def fetch_or_make(folder: Path) -> None:
        if not _fetch(archive, folder):
            make(folder)
            # Weights hardly compress, so the files are stored as they are.
            with whole(archive) as draft, ZipFile(draft, "w") as packed:
                for path in folder.rglob("*"):
                    packed.write(path, path.relative_to(folder))
            trim(root / "cache", _CAP_BYTES, ours=rf"\w+/{DIGEST_PATTERN}\.zip")

    return cached(kind, digest, fetch_or_make)


def trim(folder: S3Path, cap_bytes: float, *, ours: str) -> None:
    """Drop the oldest objects past the cap, sparing any that a run may be using.

    The store may be a bucket that also holds people's files, so only paths that match `ours` go.
    """
    files = (file for file in folder.files() if re.fullmatch(ours, str(path_in(folder, file))))
    surplus = []
    for file in sorted(files, key=lambda file: -file.stat().st_mtime):
        cap_bytes -= file.stat().st_size
        if cap_bytes < 0 and time.time() - file.stat().st_mtime > _IN_USE_S:
            surplus.append(file)
    for_each(S3Path.unlink, surplus)


def _fetch(archive: S3Path, folder: Path) -> bool:
    with TemporaryFile() as copy:
        try:
            archive.download(copy)
            ZipFile(copy).extractall(folder)
        except FileNotFoundError:
            return False
        except BadZipFile:
            note(f"{archive} is damaged, so the work is done again")
            remove(folder)
            folder.mkdir()
            return False
    return True
