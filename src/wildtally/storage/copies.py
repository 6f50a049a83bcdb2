"""Copies of this machine's files in the store, under digests of their contents."""

import re
from collections.abc import Sequence
from pathlib import Path

from wildtally.errors import WildtallyError
from wildtally.progress import track
from wildtally.storage.digests import DIGEST_PATTERN, DigestMemo, digest_of
from wildtally.storage.paths import S3Path
from wildtally.storage.s3 import CONCURRENCY
from wildtally.storage.threads import map_ahead

_UPLOADS = "uploads"
# Other programs keep files under uploads/UUID/, and those must not pass for our copies.
_MARK = "wildtally-"
_ROOT = re.compile(rf"^s3://.*?/{_UPLOADS}/{_MARK}{DIGEST_PATTERN}(?=/)")


def original(name: str) -> str:
    """The path that a copy was made from, which stays the same when its contents change.

    >>> original(f"s3://store/uploads/wildtally-{'0' * 32}/survey/a.jpg")
    '/survey/a.jpg'
    """
    return _ROOT.sub("", name)


class Copies:
    """Files that belong together share a root, below which each has its whole local path."""

    def __init__(self, store: S3Path, groups: Sequence[Sequence[Path]]) -> None:
        files = sorted({file for group in groups for file in group})
        self._stamps = {file: _stamp(file) for file in files}
        with DigestMemo() as memo:
            found = track(map_ahead(memo.of_file, files), "Looking for changes", total=len(files))
            digests = dict(zip(files, found, strict=True))
        self.roots = [_root(store, [(file, digests[file]) for file in group]) for group in groups]
        pairs = zip(self.roots, groups, strict=True)
        self._sources = {root / file: file for root, group in pairs for file in group}

    def send(self, what: str) -> int:
        """Returns how many files the store did not have yet."""
        sending = map_ahead(self._send, self._sources, threads=CONCURRENCY)
        return sum(track(sending, f"Uploading {what}", total=len(self._sources)))

    def _send(self, target: S3Path) -> bool:
        if target.is_file():
            return False
        target.upload(source := self._sources[target])
        if _stamp(source) != self._stamps[source]:
            # It would stand under the digest of other contents.
            target.unlink()
            raise WildtallyError(f"{source} changed while it was being uploaded: try again")
        return True


def copy_of_text(store: S3Path, name: str, text: str) -> S3Path:
    target = _root(store, text) / name
    if not target.is_file():
        target.write_bytes(text.encode())
    return target


def _root(store: S3Path, contents: object) -> S3Path:
    return store / _UPLOADS / f"{_MARK}{digest_of(contents)}"


def _stamp(file: Path) -> tuple[int, int]:
    stat = file.stat()
    return stat.st_size, stat.st_mtime_ns
