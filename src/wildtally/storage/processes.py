"""Child processes: they end with their parent, and report to it through a journal."""

import atexit
import ctypes
import gc
import json
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from wildtally.storage.paths import AnyPath, S3Path

# Standard input closes when this process ends, however it ends.
_TETHER = 'exec 3<&0; (read _ <&3; kill -s KILL 0) & exec "$@"'
_M_ARENA_MAX = -8


@contextmanager
def tethered(
    command: Sequence[str], *, environment: Mapping[str, str], log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    """The command, and all that it starts, is killed when the context or this process ends."""
    with (
        log.open("wb") as output,
        subprocess.Popen(
            ["sh", "-c", _TETHER, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,
        ) as child,
    ):
        try:
            yield child
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)


def append_entry(path: AnyPath, entry: object) -> None:
    """S3 cannot append, so there the journal is written anew, and should be kept short."""
    line = f"{json.dumps(entry)}\n".encode()
    if isinstance(path, S3Path):
        path.write_bytes(path.read_bytes() + line)
    else:
        with path.open("ab") as journal:
            journal.write(line)


def read_entries(path: AnyPath, after_bytes: int = 0) -> tuple[list[Any], int]:
    """The whole lines from `after_bytes` on, and where they end."""
    *lines, _ = _tail(path, after_bytes).split(b"\n")
    return list(map(json.loads, lines)), after_bytes + sum(len(line) + 1 for line in lines)


def _tail(path: AnyPath, after_bytes: int) -> bytes:
    if isinstance(path, S3Path):
        return path.read_bytes()[after_bytes:]
    with path.open("rb") as journal:
        journal.seek(after_bytes)
        return journal.read()


def reuse_freed_memory(*, heaps: int) -> None:
    """So that each window's arrays take the place of the last one's, and touch no new pages.

    glibc keeps twice as much as the largest block that has been freed, of up to 32 MiB. It does
    so in each of its heaps, and left alone it gives every thread one.
    """
    bytes(31 * 2**20)
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_ARENA_MAX, heaps)


def return_freed_memory() -> None:
    """glibc would keep it for the threads that freed it, although they have ended."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def collect_less() -> None:
    """Searching the libraries for garbage, as they load and at exit, is a quarter of a step."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
