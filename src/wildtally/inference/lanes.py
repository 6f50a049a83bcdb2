"""A few things that threads take turns with, such as a runtime's requests or a GPU's streams."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from queue import LifoQueue
from typing import Generic, TypeVar

T = TypeVar("T")


class Lanes(Generic[T]):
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
