"""Files of JSON lines that one process appends to while another follows them."""

import json
from typing import Any

from wildtally.storage.places import Place, S3Path


def append_entry(path: Place, entry: object) -> None:
    """S3 cannot append, so there the journal is written anew, and should be kept short."""
    line = f"{json.dumps(entry)}\n".encode()
    if isinstance(path, S3Path):
        path.write_bytes(path.read_bytes() + line)
    else:
        with path.open("ab") as journal:
            journal.write(line)


def read_entries(path: Place, after_bytes: int = 0) -> tuple[list[Any], int]:
    """The whole lines from `after_bytes` on, and where they end."""
    *lines, _ = _tail(path, after_bytes).split(b"\n")
    return list(map(json.loads, lines)), after_bytes + sum(len(line) + 1 for line in lines)


def _tail(path: Place, after_bytes: int) -> bytes:
    if isinstance(path, S3Path):
        return path.read_bytes()[after_bytes:]
    with path.open("rb") as journal:
        journal.seek(after_bytes)
        return journal.read()
