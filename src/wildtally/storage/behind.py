"""Writing in the background, where only the latest state is worth having."""

import threading
from collections.abc import Callable
from typing import Self

from wildtally.errors import WildtallyError, explain
from wildtally.progress import note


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
