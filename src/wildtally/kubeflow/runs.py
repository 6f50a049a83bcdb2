"""Watching a run on a cluster, task by task, until it ends."""

import time
from collections import Counter
from collections.abc import Collection, Iterator

from wildtally.errors import WildtallyError
from wildtally.kubeflow.client import Api, Json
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


def failed_tasks(run: Json, pipeline: str) -> list[str]:
    """Without the one that ends a season, which only passes on that something went wrong."""
    tasks = _tasks(run, _task_names(pipeline) - {"check-season"})
    return [name for name, states in tasks.items() if states["FAILED"]]


def what_failed(run: Json, pipeline: str) -> str:
    if run["state"] != "FAILED":
        return "the run was cancelled"
    failed = failed_tasks(run, pipeline)
    subject = f"the task {' and '.join(map(repr, failed))}" if failed else "the run"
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
