"""Where unfinished fits wait. Not in the cache, whose drafts do not outlive their process."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock

from wildtally.storage.cache import evict, evict_stored
from wildtally.storage.digests import DIGEST_PATTERN
from wildtally.storage.files import remove
from wildtally.storage.leases import shared_lease
from wildtally.storage.paths import AnyPath
from wildtally.storage.workspace import store, workspace

CHECKPOINT = "checkpoint.safetensors"
_CAP_BYTES = 5e9
_OURS = rf"{DIGEST_PATTERN}/({CHECKPOINT}|job-\w+/.+)"


@contextmanager
def checkpoint_of(digest: str) -> Iterator[AnyPath]:
    """The place of a fit's checkpoint, in a folder that is removed only if the fit succeeds.

    Others who come for the same fit wait. One who takes over from a holder that was only silent
    wastes work and spoils none, since either's checkpoints and model are whole and will do.
    """
    with _folder_of(digest) as folder:
        for left_behind in list[AnyPath](folder.iterdir()):
            if left_behind.name != CHECKPOINT:
                remove(left_behind)
        yield folder / CHECKPOINT
        remove(folder)


@contextmanager
def _folder_of(digest: str) -> Iterator[AnyPath]:
    if root := store():
        with shared_lease("fit", digest):
            evict_stored(root / "checkpoints", _CAP_BYTES, ours=_OURS)
            yield root / "checkpoints" / digest
    else:
        with _lock(digest):
            waiting = workspace("checkpoints").iterdir()
            evict(waiting, _CAP_BYTES, lock=lambda folder: _lock(folder.name, timeout_s=0))
            yield workspace("checkpoints", digest)


def _lock(digest: str, *, timeout_s: float = -1) -> FileLock:
    return FileLock(workspace("locks") / f"checkpoint-{digest}.lock", timeout_s)
