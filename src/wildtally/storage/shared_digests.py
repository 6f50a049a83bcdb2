"""The digests of files in S3, kept in the store for machines whose disks do not last."""

import gzip
import json
import threading
import zlib
from collections import defaultdict
from contextlib import suppress

from wildtally.storage.places import S3Path
from wildtally.storage.transfers import for_each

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
