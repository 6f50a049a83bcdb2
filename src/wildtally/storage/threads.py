"""Work on threads: reading ahead, writing behind, and taking turns with a few resources."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import LifoQueue
from typing import Generic, Self, TypeVar

from wildtally.errors import WildtallyError, explain
from wildtally.progress import note

THREADS_VARIABLE = "OMP_NUM_THREADS"
# How many steps of a fan-out run on this machine at once. On a cluster each has a pod to itself.
SIDE_BY_SIDE_VARIABLE = "WILDTALLY_SIDE_BY_SIDE"

T = TypeVar("T")
R = TypeVar("R")
_thread = threading.local()


def thread_budget() -> int:
    """The cores that this process may use, within its container's limit and its step's share."""
    if stated := os.environ.get(THREADS_VARIABLE):
        return int(stated)
    from loky import cpu_count

    return int(cpu_count())


def share_cores(width: int) -> None:
    """Keep to this step's share, as one of `width` in a fan-out. Call it before importing torch."""
    sharing = min(width, int(os.environ.get(SIDE_BY_SIDE_VARIABLE, 1)))
    os.environ[THREADS_VARIABLE] = str(max(1, thread_budget() // sharing))


def stop_if_abandoned() -> None:
    """For long work under `map_ahead`. Python waits for such threads even after Ctrl-C."""
    if any(ended.is_set() for ended in getattr(_thread, "ends", ())):
        raise CancelledError


def map_ahead(
    function: Callable[[T], R], items: Iterable[T], *, ahead: int = 0, threads: int = 0
) -> Iterator[R]:
    """
    >>> list(map_ahead(abs, [-1, 2, -3]))
    [1, 2, 3]
    """
    threads = threads or min(thread_budget(), 16)
    pending: deque[Future[R]] = deque()
    ended = threading.Event()
    # The work of a pool within a pool is wanted only while that of the outer one is.
    ends = (*getattr(_thread, "ends", ()), ended)
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_thread, "ends", ends))
    try:
        for item in items:
            stop_if_abandoned()
            pending.append(pool.submit(function, item))
            if len(pending) > max(ahead, 2 * threads):
                yield pending.popleft().result()
        while pending:
            stop_if_abandoned()
            yield pending.popleft().result()
    finally:
        ended.set()
        pool.shutdown(wait=False, cancel_futures=True)


class WriteBehind:
    """Makes the latest write that it has been given, and rests for `interval_s` after each.

    The writes are a safeguard against a failure. So one that is still waiting at the end is made
    only if the work has failed, and a write that fails does not stop the work.
    """

    def __init__(self, *, interval_s: float) -> None:
        self._interval_s = interval_s
        self._waiting: Callable[[], None] | None = None
        self._changed, self._over = threading.Condition(), False
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)

    def __enter__(self) -> Self:
        self._writer.start()
        return self

    def __call__(self, write: Callable[[], None]) -> None:
        with self._changed:
            self._waiting = write
            self._changed.notify()

    def __exit__(self, failure: object, *_: object) -> None:
        with self._changed:
            self._over, self._waiting = True, self._waiting if failure else None
            self._changed.notify()
        self._writer.join()

    def _keep_writing(self) -> None:
        while self._write_next():
            with self._changed:
                self._changed.wait_for(lambda: self._over, self._interval_s)

    def _write_next(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._over)
            write, self._waiting = self._waiting, None
        if not write:
            return False
        try:
            write()
        except (WildtallyError, OSError) as error:
            note(f"Progress could not be saved, and the work goes on: {explain(error)}")
        return True


class ResourcePool(Generic[T]):
    def __init__(self, lanes: Iterable[T]) -> None:
        self._free: LifoQueue[T] = LifoQueue()
        for lane in lanes:
            self._free.put(lane)

    @contextmanager
    def taken(self) -> Iterator[T]:
        lane = self._free.get()
        try:
            yield lane
        finally:
            self._free.put(lane)
