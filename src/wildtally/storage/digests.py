"""Identity is content: digests of values and of files, and the memo that remembers them."""

import gzip
import hashlib
import json
import sqlite3
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Self

from wildtally.errors import StoreError
from wildtally.storage import listing
from wildtally.storage.paths import AnyPath, S3Path, Stat, as_path, in_s3
from wildtally.storage.transfers import for_each
from wildtally.storage.workspace import WorkspaceError, store, workspace

Entry = tuple[str, str]


class SharedDigests:
    """An object for each folder of files. Two writers may lose an entry, which costs only time."""

    def __init__(self, root: S3Path) -> None:
        self._root = root
        self._read: dict[str, dict[str, Entry]] = {}
        self._new: dict[str, dict[str, Entry]] = defaultdict(dict)
        self._locks: dict[str, threading.Lock] = {}

    def get(self, folder: str, name: str) -> Entry:
        with self._locks.setdefault(folder, threading.Lock()):
            if folder not in self._read:
                self._read[folder] = self._load(folder)
        return self._read[folder].get(name, ("", ""))

    def put(self, folder: str, name: str, entry: Entry) -> None:
        with self._locks.setdefault(folder, threading.Lock()):
            self._new[folder][name] = entry

    def save(self) -> None:
        for_each(self._save, list(self._new))

    def _load(self, folder: str) -> dict[str, Entry]:
        with suppress(FileNotFoundError, gzip.BadGzipFile, zlib.error, EOFError, ValueError):
            return dict(json.loads(gzip.decompress(self._object(folder).read_bytes())))
        return {}

    def _save(self, folder: str) -> None:
        entries = self._load(folder) | self._new[folder]
        self._object(folder).write_bytes(gzip.compress(json.dumps(entries).encode(), 6))

    def _object(self, folder: str) -> S3Path:
        return self._root / f"{folder}.json.gz"


DIGEST_LENGTH = 32
DIGEST_PATTERN = f"[0-9a-f]{{{DIGEST_LENGTH}}}"
_PART_BYTES = 8 * 2**20
_ENTRY = "SELECT stamp, hex FROM digests WHERE paths = ?"


def digest_of(*values: object) -> str:
    """
    >>> digest_of({"a": 1, "b": 2}) == digest_of({"b": 2, "a": 1})
    True
    """
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def file_digest(path: AnyPath) -> str:
    if isinstance(path, S3Path):
        # In parts, so that an outage costs only one of them.
        digest = hashlib.sha256()
        for start in range(0, path.stat().st_size, _PART_BYTES):
            digest.update(path.read_range(start, _PART_BYTES))
        return digest.hexdigest()[:DIGEST_LENGTH]
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


class DigestMemo:
    """Remembers a digest while its files keep their size and time, or their ETag. Thread-safe."""

    def __enter__(self) -> Self:
        self._held = ExitStack()
        self._held.enter_context(listing.snapshot())
        try:
            self._database = _open_memo(workspace("cache") / "digests.db")
        except WorkspaceError:
            self._database = _open_memo(":memory:")
        self._new: list[tuple[str, str, str]] = []
        self._lock = threading.Lock()
        self._shared = SharedDigests(root / "digests") if (root := store()) else None
        return self

    def digest(
        self,
        paths: Sequence[str],
        compute: Callable[[], str],
        *,
        settings: object = None,
        version: str = "",
    ) -> str:
        """Each of the `settings` has an entry of its own, while a new `version` replaces one."""
        name, stamp = json.dumps([paths, settings]), _stamp(paths) + version
        if not (digest := self._recall(paths, name, stamp)):
            digest = compute()
            with self._lock:
                self._new.append((name, stamp, digest))
            if self._shared and (folder := _shared_folder(paths)):
                self._shared.put(folder, name, (stamp, digest))
        return digest

    def of_file(self, file: AnyPath, content: Callable[[], bytes] | None = None) -> str:
        """Its `file_digest`, in one entry for all who ask. `content` may have the bytes at hand."""

        def compute() -> str:
            if content is None:
                return file_digest(file)
            return hashlib.sha256(content()).hexdigest()[:DIGEST_LENGTH]

        return self.digest([str(file)], compute, settings="file")

    def recall(self, paths: Sequence[str], *, settings: object = None, version: str = "") -> str:
        """Blank if it would have to be computed."""
        return self._recall(paths, json.dumps([paths, settings]), _stamp(paths) + version)

    def _recall(self, paths: Sequence[str], name: str, stamp: str) -> str:
        # One by one, since the table has every file that the workspace has ever seen.
        with self._lock:
            rows = self._database.execute(_ENTRY, [name]).fetchall()
        known_stamp, digest = rows[0] if rows else ("", "")
        if known_stamp != stamp and self._shared and (folder := _shared_folder(paths)):
            known_stamp, digest = self._shared.get(folder, name)
        return digest if known_stamp == stamp else ""

    def __exit__(self, _kind: object, error: object, _traceback: object) -> None:
        with self._held, self._lock, closing(self._database), self._database:
            self._database.executemany("REPLACE INTO digests VALUES (?, ?, ?)", self._new)
        if self._shared and not isinstance(error, StoreError | KeyboardInterrupt):
            self._shared.save()


def _open_memo(file: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(file, timeout=60, check_same_thread=False)
    database.execute("CREATE TABLE IF NOT EXISTS digests (paths PRIMARY KEY, stamp, hex)")
    return database


def _stamp(paths: Sequence[str]) -> str:
    files = (listing.find(file) or file if in_s3(file) else file for file in map(as_path, paths))
    return json.dumps(
        [
            (stat.st_size, stat.etag)
            if isinstance(stat := file.stat(), Stat)
            else (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            for file in files
        ]
    )


def _shared_folder(paths: Sequence[str]) -> str:
    """Blank for files on a disk, which no other machine sees."""
    return digest_of(str(as_path(paths[0]).parent)) if all(map(in_s3, paths)) else ""
