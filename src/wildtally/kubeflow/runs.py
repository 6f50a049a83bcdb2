"""Watching a run on a cluster, and telling when it is likely to end."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice

from wildtally.errors import WildtallyError
from wildtally.kubeflow.client import Api, Json, where
from wildtally.kubeflow.versions import documents
from wildtally.progress import Event, emit, note

POLL_S = 5.0
ENDED = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")
_BEGUN = ("RUNNING", "SUCCEEDED", "FAILED")


def follow(api: Api, pipeline: str, run_id: str) -> Json:
    """The run as it ended."""
    link, told = api.cluster.link(f"runs/details/{run_id}"), set[Event]()
    names = _task_names(pipeline)
    try:
        while run := api.find(f"runs/{run_id}"):
            for event in _events(_tasks(run, names)):
                if event not in told:
                    told.add(event)
                    emit(event)
            if run.get("state") in ENDED:
                return run
            time.sleep(POLL_S)
    except KeyboardInterrupt:
        note(f"The run goes on. Watch it or stop it at {link}")
        raise
    except WildtallyError as error:
        raise WildtallyError(f"{error}\nThe run was not stopped: see {link}") from None
    raise WildtallyError(f"Kubeflow no longer has the run: see {link}")


def what_failed(run: Json, pipeline: str) -> str:
    if run["state"] != "FAILED":
        return "the run was cancelled"
    tasks = _tasks(run, _task_names(pipeline))
    failed = [repr(name) for name, states in tasks.items() if states["FAILED"]]
    subject = f"the task {' and '.join(failed)}" if failed else "the run"
    said = run.get("error", {}).get("message")
    return f"{subject} failed" + (f" ({said})" if said else "")


def _task_names(pipeline: str) -> set[str]:
    """Those that run a step. Kubeflow also lists loops, conditions, drivers and each attempt."""
    specification = documents(pipeline)[0]
    components = specification["components"]
    return {
        name
        for component in [specification["root"], *components.values()]
        for name, task in component.get("dag", {}).get("tasks", {}).items()
        if "executorLabel" in components[task["componentRef"]["name"]]
    }


def _tasks(run: Json, names: Collection[str]) -> dict[str, Counter[str]]:
    """How many of each are in each state, in the order that they began. A loop has several."""
    tasks: dict[str, Counter[str]] = {}
    details = run.get("run_details", {}).get("task_details", [])
    for task in sorted(details, key=lambda task: task.get("start_time", "")):
        name, state = task.get("display_name", ""), task.get("state")
        # A task whose driver fails is never begun.
        name = name.removesuffix("-driver") if state == "FAILED" else name
        if name in names and state in _BEGUN:
            tasks.setdefault(name, Counter())[state] += 1
    return tasks


def _events(tasks: dict[str, Counter[str]]) -> Iterator[Event]:
    for name, states in tasks.items():
        title = name.replace("-", " ").capitalize()
        yield Event("step", title)
        if states.total() > 1 and states["SUCCEEDED"]:
            yield Event("note", f"{title}: {states['SUCCEEDED']} of {states.total()} done")
        if states["FAILED"]:
            yield Event("note", f"{title} failed")


_RUNS_RECALLED = 20
_LEAST_WAIT = timedelta(minutes=10)
# A run that was lost stays "running" for ever.
_LONGEST_WAIT = timedelta(days=1)


def busy_until(api: Api, recurring_run_ids: Iterable[str]) -> datetime | None:
    """When their runs should have ended, if one is under way."""
    runs: list[Json] = []
    for one in recurring_run_ids:
        query = {"sort_by": "created_at desc", **where("recurring_run_id", one), **api.scope}
        runs += islice(api.each("runs", "runs", **query), _RUNS_RECALLED)
    return likely_end(runs, datetime.now(UTC).replace(microsecond=0))


def likely_end(runs: Sequence[Json], now: datetime) -> datetime | None:
    """A run is allowed as long as the longest before it, or as long again as it has had."""
    began = [_time(run, "created_at") for run in runs if run.get("state") not in ENDED]
    if not began:
        return None
    ended = [run for run in runs if run.get("state") in ENDED and "finished_at" in run]
    usual = [max(began) + (_time(run, "finished_at") - _time(run, "created_at")) for run in ended]
    return min(max([*usual, now + (now - max(began)), now + _LEAST_WAIT]), now + _LONGEST_WAIT)


def _time(run: Json, field: str) -> datetime:
    return datetime.fromisoformat(run[field])
