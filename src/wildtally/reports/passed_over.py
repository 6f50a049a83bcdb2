"""What an inventory passed over, in a line for the terminal and as a section of a report."""

from collections.abc import Sequence
from posixpath import basename, dirname

from wildtally.reports.page import Block, Table
from wildtally.results import PassedOver

_EXAMPLES = 4


def passed_over_text(passed_over: Sequence[PassedOver]) -> str:
    """
    >>> passed_over_text([{"path": f"/a/{name}.mp4", "reason": "a video"} for name in "bcd"])
    'a/b.mp4 and 2 more (a video)'
    """
    groups = _by_reason(passed_over).items()
    return "; ".join(f"{_examples(paths, 1)} ({reason})" for reason, paths in groups)


def passed_over_blocks(passed_over: Sequence[PassedOver], listed_in: str) -> list[Block]:
    groups = _by_reason(passed_over).items()
    rows = [[_examples(paths, _EXAMPLES), reason, f"{len(paths):,}"] for reason, paths in groups]
    caption = f"Files and folders that were not read as images. {listed_in} lists them all."
    return [Table(caption=caption, columns=["What", "Why", "Number"], rows=rows)] if rows else []


def _by_reason(passed_over: Sequence[PassedOver]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for one in passed_over:
        groups.setdefault(one["reason"], []).append(one["path"])
    return dict(sorted(groups.items()))


def _examples(paths: Sequence[str], most: int) -> str:
    shown = ", ".join(f"{basename(dirname(path))}/{basename(path)}" for path in paths[:most])
    return shown + f" and {len(paths) - most:,} more" * (len(paths) > most)
