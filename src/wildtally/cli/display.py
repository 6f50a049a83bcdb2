"""The terminal: progress on standard error, results on standard output, and all text as text."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn
from rich.table import Table

from wildtally.progress import Event, listening
from wildtally.storage.files import to_json

_out, _err = (
    Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    for stderr in (False, True)
)
_LOG_INTERVAL_S = 30


def _plain(text: object) -> str:
    """A file's name must not be able to steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", str(text))


def say(*lines: str) -> None:
    for line in lines:
        _out.print(_plain(line))


def say_json(value: object) -> None:
    print(to_json(value))


def say_error(message: str) -> None:
    _err.print(f"Error: {_plain(message)}", style="red")


def say_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, title: str = "") -> None:
    table = Table(*map(_plain, columns), box=None, pad_edge=False, show_header=any(columns))
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(_plain, row))
    if title:
        say("", title)
    _out.print(table, soft_wrap=False, width=None if _out.is_terminal else 1000, crop=False)


def say_figures(figures: Mapping[str, Any], intervals: Mapping[str, Any] | None = None) -> None:
    from wildtally.reports.page import METRICS, cell

    estimates = {
        **{name: float("nan") if value is None else value for name, value in figures.items()},
        "intervals": {name: ends for name, ends in (intervals or {}).items() if None not in ends},
    }
    rows = [
        (metric.label, cell(name, estimates)) for name, metric in METRICS.items() if name in figures
    ]
    say_table(["", ""], rows)


class _Bars:
    """A bar for each piece of work under way. In a log file, a line now and then."""

    def __init__(self) -> None:
        self.progress = Progress(
            TextColumn("  {task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.percentage:3.0f}%"),
            TimeRemainingColumn(),
            console=_err,
            transient=True,
            redirect_stdout=False,
            speed_estimate_period=300,
        )
        self._tasks: dict[str, TaskID] = {}
        self._logged = time.monotonic()

    def __call__(self, event: Event) -> None:
        text = _plain(event.text)
        if event.kind in ("step", "note"):
            is_step = event.kind == "step"
            _err.print(text if is_step else f"  {text}", style="bold" if is_step else "")
            self._logged = time.monotonic()
        elif event.kind == "progress" and _err.is_terminal:
            self._draw(text, event)
        elif event.kind == "progress" and time.monotonic() - self._logged > _LOG_INTERVAL_S:
            _err.print(f"  {text}: {event.done / max(event.total, 1):.0%}")
            self._logged = time.monotonic()

    def _draw(self, text: str, event: Event) -> None:
        if event.done < event.total:
            if text not in self._tasks:
                self._tasks[text] = self.progress.add_task(text)
                self.progress.start()
            self.progress.update(self._tasks[text], completed=event.done, total=event.total)
        elif text in self._tasks:
            self.progress.remove_task(self._tasks.pop(text))
            if not self._tasks:
                self.progress.stop()


@contextmanager
def showing_progress() -> Iterator[None]:
    with listening(bars := _Bars()):
        try:
            yield
        finally:
            bars.progress.live.stop()
