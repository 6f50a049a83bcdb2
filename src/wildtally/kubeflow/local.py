"""Running a pipeline on this machine: relay its events, and leave no process or open run behind."""

import json
import os
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from wildtally.errors import WildtallyError
from wildtally.progress import EVENTS_VARIABLE, Event, emit
from wildtally.storage.files import remove
from wildtally.storage.leases import lease
from wildtally.storage.processes import read_entries, tethered
from wildtally.storage.threads import SIDE_BY_SIDE_VARIABLE
from wildtally.storage.workspace import HOME_VARIABLE, home, workspace
from wildtally.tracking.environment import TRACKING_URI

_EVENTS, _LOG, _LOCK = "events.jsonl", "log.txt", "lock"
# kfp.local runs a fan-out two at a time.
_SIDE_BY_SIDE = 2


class CrashError(WildtallyError):
    """A step ended without saying why."""

    def __init__(self, step: str, log: Path) -> None:
        super().__init__(
            f"the step {step!r} crashed or was killed, perhaps for want of memory. Its log is {log}"
        )
        self.log = log


def run_locally(pipeline: str, arguments: Mapping[str, object]) -> None:
    _try_mlflow()
    close_abandoned()  # For callers in Python: the command line does it before any command.
    with lease("pipelines"):
        folder = workspace("pipelines", f"{pipeline}-{uuid.uuid4().hex[:8]}")
        (alive := FileLock(folder / _LOCK)).acquire()
    try:
        succeeded = _supervise(pipeline, arguments, folder)
    except BaseException:
        _close(folder, "KILLED")
        raise
    else:
        if succeeded:
            remove(folder)
        else:
            error = _cause(folder)
            _close(folder, "FAILED")
            raise error
    finally:
        alive.release()


def _try_mlflow() -> None:
    """A misspelt address is answered at once here. A step would wait for it as for an outage."""
    if os.environ.get(TRACKING_URI, "").startswith("http"):
        from wildtally.tracking.client import connect

        with connect() as client:
            client.search_experiments(max_results=1)


def _supervise(pipeline: str, arguments: Mapping[str, object], folder: Path) -> bool:
    (folder / _EVENTS).touch()
    environment = {
        # OpenMP's threads spin while they wait, which is ruinous once anything else wants a core.
        "GOMP_SPINCOUNT": "3000",
        **os.environ,
        EVENTS_VARIABLE: str(folder / _EVENTS),
        HOME_VARIABLE: str(workspace()),
        SIDE_BY_SIDE_VARIABLE: str(_SIDE_BY_SIDE),
        # A file of the user's, such as a select.py, must not take the place of a module.
        "PYTHONSAFEPATH": "1",
    }
    command = ["-m", "wildtally.kubeflow.runner", pipeline, json.dumps(arguments), str(folder)]
    with tethered([sys.executable, *command], environment=environment, log=folder / _LOG) as runner:
        for event in _follow(folder / _EVENTS, runner):
            if event.kind != "error":
                emit(event)
    return runner.returncode == 0


def _follow(path: Path, runner: subprocess.Popen[bytes]) -> Iterator[Event]:
    position, running = 0, True
    while running:
        time.sleep(0.1)
        running = runner.poll() is None
        entries, position = read_entries(path, position)
        yield from (Event(**entry) for entry in entries)


def _said(folder: Path, kind: str) -> list[str]:
    path = folder / _EVENTS
    events = read_entries(path)[0] if path.exists() else []
    return [event["text"] for event in events if event["kind"] == kind]


def _cause(folder: Path) -> WildtallyError:
    if errors := _said(folder, "error"):
        return WildtallyError(errors[0])
    log = (folder / _LOG).replace(workspace("logs") / f"{folder.name}.txt")
    return CrashError((_said(folder, "step") or ["Start"])[-1], log)


def _close(folder: Path, status: Literal["FAILED", "KILLED"]) -> None:
    from wildtally.tracking.runs import Run

    # A run that cannot be reached must not hide the cause, nor stop later pipelines.
    with suppress(WildtallyError):
        for run_id in _said(folder, "run"):
            Run(run_id).end(status)
    remove(folder)


def close_abandoned() -> None:
    """Close the runs of pipelines that were killed. Their locks are free."""
    for folder in list(home().glob("pipelines/*/")):
        with lease("pipelines"), suppress(Timeout), FileLock(folder / _LOCK, timeout=0):
            _close(folder, "KILLED")
