"""Python's garbage collector, set for a process that is all ours."""

import atexit
import gc


def collect_less() -> None:
    """Searching the libraries for garbage, as they load and at exit, is a quarter of a step."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
