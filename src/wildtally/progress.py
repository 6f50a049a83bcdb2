"""How long work says where it is. Library code reports; the command line listens."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal, TypeVar

# A pipeline's steps have no terminal, so they append their events to the file that this names.
EVENTS_VARIABLE = "WILDTALLY_EVENTS"
_REPORT_INTERVAL_S = 0.2

T = TypeVar("T")


@dataclass(frozen=True)
class Event:
    kind: Literal["step", "progress", "note", "error", "run"]
    """A "run" carries the id of an MLflow run that has been opened."""
    text: str
    done: int = 0
    total: int = 0


_listeners: list[Callable[[Event], None]] = []
_subjects: list[str] = []
_diversion: ContextVar[Callable[[Event], None] | None] = ContextVar("diversion", default=None)


@contextmanager
def listening(listener: Callable[[Event], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def diverted(listener: Callable[[Event], None]) -> Iterator[None]:
    """This thread's events go to `listener` alone: for work in the background."""
    token = _diversion.set(listener)
    try:
        yield
    finally:
        _diversion.reset(token)


@contextmanager
def concerning(subject: str) -> Iterator[None]:
    """Name the work in each event, to tell it from work that runs beside it."""
    _subjects.append(subject)
    try:
        yield
    finally:
        _subjects.pop()


def emit(event: Event) -> None:
    if diversion := _diversion.get():
        diversion(event)
        return
    if _subjects and event.kind != "run":
        event = replace(event, text=": ".join([*_subjects, event.text]))
    if not _listeners and event.kind in ("step", "note", "error"):
        print(event.text, file=sys.stderr)
    for listener in _listeners:
        listener(event)
    if path := os.environ.get(EVENTS_VARIABLE):
        with Path(path).open("a", encoding="utf-8") as events:
            events.write(json.dumps(asdict(event)) + "\n")


def note(text: str) -> None:
    emit(Event("note", text))


def track(items: Iterable[T], text: str, *, total: int) -> Iterator[T]:
    """Pass `items` through, reporting how many of them have been dealt with."""
    reported = time.monotonic()
    try:
        for done, item in enumerate(items, start=1):
            yield item
            if time.monotonic() - reported > _REPORT_INTERVAL_S:
                emit(Event("progress", text, done, total))
                reported = time.monotonic()
    finally:
        emit(Event("progress", text, total, total))
