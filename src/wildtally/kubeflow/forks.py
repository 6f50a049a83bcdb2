"""A local pipeline's steps, each in a process that is forked with its libraries already loaded.

Importing them afresh in every step would be most of a small training's time.
"""

import atexit
import gc
import os
import runpy
import sys
import threading
import traceback
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing import Pipe, get_context
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Self

from wildtally.storage.processes import collect_less

_FORK = get_context("fork")


class Forks:
    """Make it before any thread starts. It imports `modules`, none of which may start one."""

    def __init__(self, modules: Sequence[str], environment: Mapping[str, str]) -> None:
        self._requests, theirs = Pipe()
        self._asking = threading.Lock()
        arguments = theirs, self._requests, modules, environment
        self._parent = _FORK.Process(target=_fork_on_request, args=arguments)
        self._parent.start()
        theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:  # The error must not wait for libraries that nothing will use.
            self._parent.kill()
        self._requests.close()
        self._parent.join()

    def start(self, modules: Sequence[str] = ()) -> "Fork":
        """A process that imports these too, and waits to be told what to run."""
        ours, theirs = Pipe()
        with self._asking, theirs:
            send_handle(self._requests, theirs.fileno(), self._parent.pid)
        ours.send(modules)
        return Fork(ours)


class Fork:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def run(self, module: str, arguments: Sequence[str], environment: Mapping[str, str]) -> bool:
        """As `python -m module arguments`. Whether it succeeded."""
        with self._connection, suppress(EOFError, ConnectionError):  # It crashed or was killed.
            self._connection.send((module, arguments, environment))
            return bool(self._connection.recv())
        return False

    def dismiss(self) -> None:
        self._connection.close()


def _fork_on_request(
    requests: Connection, other_end: Connection, modules: list[str], environment: dict[str, str]
) -> None:
    other_end.close()
    os.environ.update(environment)
    collect_less()
    # On macOS, system libraries do not survive a fork once they are in use.
    _import_all(modules if sys.platform == "linux" else [])
    with suppress(EOFError):
        while True:
            with Connection(recv_handle(requests)) as caller:
                _FORK.Process(target=_obey, args=(caller, requests)).start()


def _obey(caller: Connection, requests: Connection) -> None:
    requests.close()
    try:
        _import_all(caller.recv())
        module, arguments, environment = caller.recv()
    except EOFError:
        return
    os.environ.update(environment)
    sys.argv[1:], succeeded = arguments, False
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
        succeeded = True
    except SystemExit as ending:
        succeeded = not ending.code
    except BaseException:
        traceback.print_exc()
    # A forked process would skip these, and the log must be whole before the caller reads it.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    caller.send(succeeded)


def _import_all(modules: Iterable[str]) -> None:
    for name in modules:
        import_module(name)
    # The collector would otherwise search them again and again, and copy their pages to do so.
    gc.freeze()
