"""One process at a time: on this machine by a file lock, and across machines through S3."""

import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from filelock import FileLock

from wildtally.errors import StoreError
from wildtally.progress import note
from wildtally.storage import s3
from wildtally.storage.digests import digest_of
from wildtally.storage.paths import AnyPath, S3Path
from wildtally.storage.workspace import store, workspace

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

LEASES = ".leases"
_WAITING = "Waiting for another run that is at the same work"
_FREE, _HELD = b"free ", b"held "
# A holder renews six times in a term, and a waiter looks sixty times.
_RENEWALS, _LOOKS = 6, 60

Confirm = Callable[[], None]
"""Raises if a lease has passed to another. Call it just before what the lease guards."""


class S3Lease:
    """The holder keeps rewriting one object. If that stops for `term_s`, another may take over.

    A waiter counts the looks at which the object was unchanged, so no clocks are compared,
    and an outage of the store costs nobody a lease.
    """

    def __init__(self, file: S3Path, *, term_s: float = 60) -> None:
        self._file, self._term_s, self._etag = file, term_s, ""
        self._writing, self._over = threading.Lock(), threading.Event()
        self._keeper = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> Self:
        while True:
            self.wait(saying=_WAITING)
            if self._write(_HELD):
                self._keeper.start()
                return self

    def wait(self, *, saying: str = "") -> None:
        """Until its holder, if there is one, lets go or falls silent."""
        unchanged = looks = 0
        while True:
            content, etag = self._read()
            unchanged = unchanged + 1 if etag == self._etag else 0
            self._etag = etag
            if not content.startswith(_HELD) or unchanged >= _LOOKS:
                return
            if (looks := looks + 1) == 5 and saying:
                note(saying)
            time.sleep(self._term_s / _LOOKS)

    def renew(self) -> None:
        if not self._write(_HELD):
            raise StoreError(f"the lease {self._file} expired and another run took it: run again")

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._keeper.join()
        with suppress(StoreError):
            self._write(_FREE)

    def _keep(self) -> None:
        while not self._over.wait(self._term_s / _RENEWALS):
            with suppress(StoreError):
                self.renew()

    def _read(self) -> tuple[bytes, str]:
        def request(client: "S3Client") -> tuple[bytes, str]:
            found = client.get_object(**self._file.address)
            return found["Body"].read(), found["ETag"]

        with suppress(FileNotFoundError):
            return s3.call(self._file, request)
        return b"", ""

    def _write(self, state: bytes) -> bool:
        """Only if the object is as we last saw it. No content is written twice, nor any ETag."""
        content = state + uuid.uuid4().hex.encode()
        with self._writing:
            condition = {"IfMatch": self._etag} if self._etag else {"IfNoneMatch": "*"}
            put = {**self._file.address, "Body": content, **condition}
            try:
                self._etag = s3.call(self._file, lambda client: client.put_object(**put))["ETag"]
            except (FileExistsError, FileNotFoundError):
                # If the reply was lost, the change that the repeat met is our own.
                found, etag = self._read()
                if found != content:
                    return False
                self._etag = etag
        return True


@contextmanager
def lease(*subject: str) -> Iterator[None]:
    """Among the processes of a workspace. It ends with the one that holds it."""
    with FileLock(workspace("locks") / f"{digest_of(subject)}.lock"):
        yield


@contextmanager
def shared_lease(*subject: str) -> Iterator[Confirm]:
    """Among all who share the store.

    It expires if its holder falls silent. So call what it gives just before the deed that it
    guards: that raises if another has taken over.
    """
    if root := store():
        with folder_lease(root, *subject) as confirm:
            yield confirm
    else:
        with lease(*subject):
            yield lambda: None


def lease_on(file: AnyPath) -> AbstractContextManager[object]:
    """A sign of life, which others can wait for the end of."""
    return S3Lease(file) if isinstance(file, S3Path) else FileLock(file)


def wait_for_release(file: AnyPath) -> None:
    if isinstance(file, S3Path):
        S3Lease(file).wait()
    else:
        with FileLock(file):
            pass


@contextmanager
def folder_lease(folder: AnyPath, *subject: str) -> Iterator[Confirm]:
    """Among all who write to a folder. It lies there, so their workspaces play no part."""
    if isinstance(folder, S3Path):
        with S3Lease(folder / LEASES / digest_of(subject)) as held:
            yield held.renew
        return
    file, is_new = folder / f"{LEASES}-{digest_of(subject)}", not folder.exists()
    with _locked(file):
        try:
            yield lambda: None
        finally:
            # The folder is the user's, so nothing is left in it.
            with suppress(OSError):
                file.unlink()
                if is_new:
                    folder.rmdir()


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    """A holder removes the file, so whoever was waiting on it starts again with a new one."""
    import fcntl

    with ExitStack() as opened:
        while True:
            opened.close()
            with suppress(FileExistsError):
                file.parent.resolve().mkdir(parents=True)
            with suppress(FileNotFoundError):
                handle = opened.enter_context(file.open("ab"))
                try:
                    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    note(_WAITING)
                    fcntl.flock(handle, fcntl.LOCK_EX)
                if os.path.samestat(os.fstat(handle.fileno()), file.stat()):
                    break
        yield
