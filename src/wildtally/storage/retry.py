"""Retrying calls to a server that has gone away, until it comes back."""

import functools
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from wildtally.errors import StoreError
from wildtally.progress import note

PATIENCE_VARIABLE = "WILDTALLY_PATIENCE_S"
_PATIENCE_S = 300
# A server that has never answered a command is more likely misspelt than restarting.
_FIRST_PATIENCE_S = 3
_LONGEST_PAUSE_S = 4
_have_answered: set[str] = set()
_said_to_be_away: set[str] = set()

T = TypeVar("T")


def with_retries(
    server: str, call: Callable[[], T], is_outage: Callable[[BaseException], bool]
) -> T:
    """Repeat `call` for as long as an outage may last. It must be safe to repeat."""
    from tenacity import Retrying, retry_if_exception, wait_random_exponential

    patience_s = _patience_s(server)
    # From the first failure, which may come late in a long transfer.
    deadline = functools.cache(lambda: time.monotonic() + patience_s)
    result = Retrying(
        retry=retry_if_exception(is_outage),
        stop=lambda _: deadline() <= time.monotonic(),
        wait=wait_random_exponential(0.25, _LONGEST_PAUSE_S),
        before_sleep=lambda state: (
            _say_away(server, patience_s) if state.attempt_number == 3 else None
        ),
        reraise=True,
    )(call)
    _have_answered.add(server)
    _said_to_be_away.discard(server)
    return result


def _patience_s(server: str) -> float:
    usual_s = _PATIENCE_S if server in _have_answered else _FIRST_PATIENCE_S
    try:
        return float(os.environ.get(PATIENCE_VARIABLE) or usual_s)
    except ValueError:
        raise StoreError(f"{PATIENCE_VARIABLE} should be in seconds, such as 300") from None


def _say_away(server: str, patience_s: float) -> None:
    """Once for an outage, however many requests are waiting."""
    if server not in _said_to_be_away:
        _said_to_be_away.add(server)
        note(f"{server} does not answer: trying again for up to {patience_s:.0f} s")


def patient() -> AbstractContextManager[None]:
    """For a step and its child processes, which may begin in the middle of an outage."""
    return defaulting(PATIENCE_VARIABLE, str(_PATIENCE_S))


@contextmanager
def impatient() -> Iterator[None]:
    """For work that can as well be done next time."""
    before = os.environ.pop(PATIENCE_VARIABLE, None)
    try:
        with defaulting(PATIENCE_VARIABLE, str(_FIRST_PATIENCE_S)):
            yield
    finally:
        if before is not None:
            os.environ[PATIENCE_VARIABLE] = before


@contextmanager
def defaulting(variable: str, value: str) -> Iterator[None]:
    """Set it for a while, unless the user has."""
    ours = variable not in os.environ
    os.environ.setdefault(variable, value)
    try:
        yield
    finally:
        if ours:
            os.environ.pop(variable, None)
