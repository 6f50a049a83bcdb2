"""Finished work, kept under a digest of all that went into it, on disk and in the store."""

import os
import re
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryFile
from zipfile import BadZipFile, ZipFile

from filelock import Timeout

from wildtally.progress import note
from wildtally.storage.digests import DIGEST_PATTERN
from wildtally.storage.files import remove, whole
from wildtally.storage.leases import lease
from wildtally.storage.paths import AnyPath, S3Path, files_at, path_in
from wildtally.storage.workspace import store, workspace

_CAP_VARIABLE = "WILDTALLY_CACHE_GB"
_DEFAULT_CAP_GB = 40
_IN_USE_S = 3600
_CAP_BYTES = 10e9
_STORED_IN_USE_S = 24 * 3600


def cached(kind: str, digest: str, make: Callable[[Path], None]) -> Path:
    """The folder for `digest`. If there is none yet, `make` fills one."""
    folder = workspace("cache", kind) / digest
    with lease(kind, digest):
        if make_if_missing(folder, make):
            cap_bytes = float(os.environ.get(_CAP_VARIABLE, _DEFAULT_CAP_GB)) * 1e9
            evict(workspace("cache").glob("*/[!.]*"), cap_bytes, idle_s=_IN_USE_S)
        os.utime(folder)
    return folder


def make_if_missing(folder: Path, make: Callable[[Path], None]) -> bool:
    """Have `make` fill a folder that then appears whole. The caller holds a lease on it."""
    if folder.exists():
        return False
    # Under the lease, a draft can only be what a killed process left behind.
    for abandoned in folder.parent.glob(f".partial-*-{folder.name}"):
        remove(abandoned)
    with whole(folder) as draft:
        draft.mkdir()
        make(draft)
    return True


def evict(
    entries: Iterable[AnyPath],
    cap_bytes: float,
    *,
    idle_s: float = 0,
    lock: Callable[[AnyPath], AbstractContextManager[object]] = nullcontext,
) -> None:
    """Remove the files or folders that were used longest ago, until the rest are within the cap.

    One that a run may be using is spared: it is not yet idle, or its `lock` times out.
    """
    measured = []
    for entry in entries:
        with suppress(FileNotFoundError):
            size_bytes = sum(file.stat().st_size for file in files_at(entry))
            measured.append((entry.stat().st_mtime, size_bytes, entry))
    for used_at, size_bytes, entry in sorted(measured, key=lambda one: -one[0]):
        cap_bytes -= size_bytes
        if cap_bytes < 0 and time.time() - used_at >= idle_s:
            with suppress(Timeout), lock(entry):
                remove(entry)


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
            evict_stored(root / "cache", _CAP_BYTES, ours=rf"\w+/{DIGEST_PATTERN}\.zip")

    return cached(kind, digest, fetch_or_make)


def evict_stored(folder: S3Path, cap_bytes: float, *, ours: str) -> None:
    """The store may be a bucket that also holds people's files: only paths that match `ours` go."""
    files = (file for file in folder.files() if re.fullmatch(ours, str(path_in(folder, file))))
    evict(files, cap_bytes, idle_s=_STORED_IN_USE_S)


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
