"""One process at a time: on this machine by a file lock, and across machines through S3."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import FileLock

from wildtally.storage.digests import digest_of
from wildtally.storage.places import Place, S3Path
from wildtally.storage.s3_lease import S3Lease
from wildtally.storage.workspace import store, workspace

LEASES = ".leases"


@contextmanager
def lease(*subject: str) -> Iterator[None]:
    """Among the processes of a workspace. It ends with the one that holds it."""
    with FileLock(workspace("locks") / f"{digest_of(subject)}.lock"):
        yield


@contextmanager
def shared_lease(*subject: str, on: Place | None = None) -> Iterator[Callable[[], None]]:
    """Among all who share the store, or who write to the folder `on`.

    It expires if its holder falls silent. So call what it gives just before the deed that it
    guards: that raises if another has taken over.
    """
    folder = on or store()
    if isinstance(folder, S3Path):
        with S3Lease(folder / LEASES / digest_of(subject)) as held:
            yield held.renew
    else:
        with lease(*subject):
            yield lambda: None
