"""A pipeline run is one MLflow run, which each step takes up, and which a rerun resumes."""

import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, ViewType
from mlflow.entities import Run as StoredRun
from mlflow.exceptions import RestException

from wildtally import __version__
from wildtally.errors import WildtallyError
from wildtally.evaluation.gate import Verdict
from wildtally.progress import Event, emit, note
from wildtally.storage.leases import shared_lease
from wildtally.storage.workspace import workspace
from wildtally.tracking.client import REQUEST_TAG, connect, is_local, made_by, once
from wildtally.tracking.environment import KUBEFLOW_RUN, KUBEFLOW_UI, MLFLOW_UI
from wildtally.versions import VERSIONS

_ERROR, _FAILED_TASK, _FINAL = (f"wildtally.{name}" for name in ("error", "failed_task", "final"))
_KUBEFLOW_RUN, _PARENT = "wildtally.kubeflow_run", "mlflow.parentRunId"


def kubeflow_tags() -> dict[str, str]:
    """For the MLflow run that this step opens. MLflow shows the note on the run's page."""
    if not (run_id := os.environ.get(KUBEFLOW_RUN)):
        return {}
    link = _link(f"Kubeflow run {run_id}", KUBEFLOW_UI, f"runs/details/{run_id}")
    return {_KUBEFLOW_RUN: run_id, "mlflow.note.content": link}


def mlflow_link(run_id: str) -> str:
    """Markdown, for Kubeflow's UI."""
    with connect() as client:
        run = client.get_run(run_id).info
    page = f"experiments/{run.experiment_id}/runs/{run_id}"
    return _link(f"MLflow run {run.run_name} ({run_id})", MLFLOW_UI, page)


def runs_page() -> str:
    """The page of MLflow's UI with the runs of the study that ran last, as a URL's fragment.

    Left to itself, the UI opens on its view for language models, which shows no runs.
    """
    with connect() as client:
        latest = _search_everywhere(client, "", most=1)
    page = f"/{latest[0].info.experiment_id}/runs" if latest else ""
    return f"#/experiments{page}?workflowType=machine_learning"


def errors_of(kubeflow_run: str) -> list[str]:
    """What the failed steps of a Kubeflow run said, the latest MLflow run's first."""
    with connect() as client:
        runs = _search_everywhere(client, f"tags.`{_KUBEFLOW_RUN}` = '{kubeflow_run}'")
    return [error for run in runs if (error := run.data.tags.get(_ERROR))]


def close_ended(has_ended: Callable[[str], bool]) -> None:
    """Mark as killed the open runs, and their children, whose Kubeflow run `has_ended`."""
    with connect() as client:
        running = _search_everywhere(client, "attributes.status = 'RUNNING'")
        for run in running:
            if not ((owner := run.data.tags.get(_KUBEFLOW_RUN)) and has_ended(owner)):
                continue
            # A later Kubeflow run may have taken it up since the search.
            if client.get_run(run.info.run_id).data.tags[_KUBEFLOW_RUN] == owner:
                children = [it for it in running if it.data.tags.get(_PARENT) == run.info.run_id]
                for stored in [*children, run]:
                    Run(stored.info.run_id).end("KILLED")


def _search_everywhere(client: MlflowClient, condition: str, most: int = 1000) -> list[StoredRun]:
    """Newest first."""
    experiments = [one.experiment_id for one in client.search_experiments()]
    return list(client.search_runs(experiments, condition, max_results=most))


def _link(text: str, variable: str, page: str) -> str:
    address = os.environ.get(variable, "").rstrip("/")
    return f"[{text}]({address}/#/{page})" if address else text


@dataclass(frozen=True)
class Run:
    id: str

    @classmethod
    def start(cls, experiment: str, *, pipeline: str) -> Self:
        tags = {
            "mlflow.runName": f"{experiment} {pipeline}",
            "wildtally.pipeline": pipeline,
            "wildtally.version": __version__,
            "wildtally.code": ", ".join(f"{name} {number}" for name, number in VERSIONS.items()),
            **kubeflow_tags(),
        }
        with connect() as client:
            return cls._open(client, _experiment_id(client, experiment), tags)

    def start_child(self, name: str) -> Self:
        with connect() as client:
            experiment_id = client.get_run(self.id).info.experiment_id
            tags = {_PARENT: self.id, "mlflow.runName": name}
            return self._open(client, experiment_id, tags)

    @classmethod
    def _open(cls, client: MlflowClient, experiment_id: str, tags: dict[str, str]) -> Self:
        request = uuid.uuid4().hex
        made = once(
            lambda: client.create_run(experiment_id, tags={**tags, REQUEST_TAG: request}),
            find=lambda: next(iter(client.search_runs([experiment_id], made_by(request))), None),
        )
        run = cls(made.info.run_id)
        emit(Event("run", run.id))
        return run

    def log_params(self, params: Mapping[str, Any]) -> None:
        flat = [Param(key, str(value)[:6000]) for key, value in _flatten(params)]
        with connect() as client:
            client.log_batch(self.id, params=flat)

    def log_metrics(self, metrics: Mapping[str, Any], *, step: int = 0) -> None:
        """Log the numbers among `metrics`, in one call."""
        now = int(time.time() * 1000)
        numbers = [
            Metric(key, float(value), now, step)
            for key, value in _flatten(metrics)
            if isinstance(value, int | float) and value == value
        ]
        with connect() as client:
            client.log_batch(self.id, metrics=numbers)

    def log_epoch(self, epoch: Mapping[str, float]) -> None:
        figures = {key: value for key, value in epoch.items() if key != "epoch"}
        self.log_metrics(figures, step=int(epoch["epoch"]))

    def log_files(self, folder: Path) -> None:
        with connect() as client:
            client.log_artifacts(self.id, str(folder))

    def tag(self, **tags: str) -> None:
        with connect() as client:
            for key, value in tags.items():
                client.set_tag(self.id, f"wildtally.{key}", value[:5000])

    def end(self, status: Literal["FINISHED", "FAILED", "KILLED"]) -> None:
        """The first word on how a run ended stands."""
        with connect() as client:
            if client.get_run(self.id).info.status == "RUNNING":
                client.set_terminated(self.id, status)


def _experiment_id(client: MlflowClient, name: str) -> str:
    def find() -> str | None:
        found = client.get_experiment_by_name(name)
        if found and found.lifecycle_stage != "active":
            raise WildtallyError(
                f"the MLflow experiment {name!r} was deleted: restore it, or rename the study"
            )
        return str(found.experiment_id) if found else None

    folder = workspace("artifacts").as_uri() if is_local() else None
    # Otherwise MLflow's UI opens the experiment in its view for language models.
    kind = {"mlflow.experimentKind": "custom_model_development"}
    with shared_lease("experiment", name):
        return find() or once(lambda: client.create_experiment(name, folder, kind), find=find)


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        # Sites and classes are users' text, and MLflow allows only some characters in a key.
        name = prefix + "".join(c if c.isalnum() or c in "_- " else "_" for c in key)[:80]
        if isinstance(value, Mapping) and value:
            yield from _flatten(value, f"{name}.")
        else:
            yield name, value


def resume_or_start(experiment: str, *, pipeline: str, identity: str) -> Run:
    """`identity` is a digest of all that the run's parameters depend on, as they cannot change."""
    with connect() as client, shared_lease("resume", experiment):
        found = client.get_experiment_by_name(experiment)
        if found and found.lifecycle_stage == "active":
            query = f"tags.`wildtally.identity` = '{identity}'"
            for latest in client.search_runs([found.experiment_id], query, max_results=1):
                if _was_cut_short(latest):
                    note(f"Continuing the MLflow run {latest.info.run_name}, which was cut short")
                    return _reopen(client, latest)
    run = Run.start(experiment, pipeline=pipeline)
    run.tag(identity=identity)
    return run


def resume_or_start_child(parent: Run, name: str) -> Run:
    with connect() as client:
        experiment_id = client.get_run(parent.id).info.experiment_id
        query = f"tags.`{_PARENT}` = '{parent.id}'"
        for child in client.search_runs([experiment_id], query, max_results=50_000):
            if child.info.run_name == name:
                return _reopen(client, child)
    return parent.start_child(name)


def blame(run: Run, task: str, error: str, *, final: bool) -> None:
    """`final` says that to try `task` again would be of no use."""
    run.tag(error=error, failed_task=task, final=str(final).lower())
    run.end("FAILED")


def has_failed_for_good(run: Run, task: str) -> bool:
    with connect() as client:
        tags = client.get_run(run.id).data.tags
    return (tags.get(_FAILED_TASK), tags.get(_FINAL)) == (task, "true")


def reopen_for_retry(run: Run, task: str) -> None:
    """Take back what an earlier attempt at `task` said of the run. Another's failure stands."""
    with connect() as client:
        stored = client.get_run(run.id)
        if stored.info.status == "KILLED" or stored.data.tags.get(_FAILED_TASK) == task:
            _reopen(client, stored)


def new_epoch_logger(run: Run) -> Callable[[Mapping[str, float]], None]:
    """A resumed fit tells of all its epochs again, and those that the run has are passed over."""
    with connect() as client:
        logged = {metric.step for metric in client.get_metric_history(run.id, "seconds")}
    return lambda epoch: None if epoch["epoch"] in logged else run.log_epoch(epoch)


def _was_cut_short(stored: StoredRun) -> bool:
    """A run that failed and could not say why has had a step killed."""
    status = stored.info.status
    return bool(status == "KILLED" or (status == "FAILED" and _ERROR not in stored.data.tags))


def _reopen(client: MlflowClient, stored: StoredRun) -> Run:
    run = Run(stored.info.run_id)
    # Said first, so that whoever closes dead runs knows of this one however soon it dies.
    emit(Event("run", run.id))
    client.update_run(run.id, status="RUNNING")
    for key, value in kubeflow_tags().items():
        client.set_tag(run.id, key, value)
    for tag in {_ERROR, _FAILED_TASK, _FINAL} & set(stored.data.tags):
        # If the reply was lost, the repeat finds nothing to delete.
        with suppress(RestException):
            client.delete_tag(run.id, tag)
    return run


_TAG_PREFIX = "wildtally."


def own_tags(run: Run) -> dict[str, str]:
    """What `Run.tag` has set."""
    with connect() as client:
        return _ours(client.get_run(run.id).data.tags)


def has_finished(run: Run) -> bool:
    with connect() as client:
        return bool(client.get_run(run.id).info.status == "FINISHED")


def gated(run: Run, data_digest: str) -> Verdict | None:
    """What the gate first said of a model trained on these data, in this run's experiment."""
    found = _search(run, f"params.`data.digest` = '{data_digest}' AND status = 'FINISHED'")
    said = [tags for tags in found if "promoted" in tags]
    return Verdict(said[-1]["promoted"] == "true", said[-1]["reason"]) if said else None


def trained_data_digests(experiment: str | None = None) -> set[str]:
    """Of the labelled data of each training, or of one study's. They are the keys to provenance."""
    with connect() as client:
        if experiment:
            found = [client.get_experiment_by_name(experiment)]
        else:
            found = list(client.search_experiments(ViewType.ALL, 50_000))
        if not (ids := [one.experiment_id for one in found if one]):
            return set()
        tag = f"{_TAG_PREFIX}trained_on"
        runs = client.search_runs(ids, f"tags.`{tag}` != ''", ViewType.ALL, 50_000)
    return {run.data.tags[tag] for run in runs}


def training_error(run: Run) -> str:
    """The message of the last training to fail since this run began; blank if it left none."""
    with connect() as client:
        began = client.get_run(run.id).info.start_time
    since = _search(run, f"tags.`wildtally.pipeline` = 'train' AND attributes.created >= {began}")
    return next((tags["error"] for tags in since if "error" in tags), "")


def _search(run: Run, condition: str) -> list[dict[str, str]]:
    """Newest first."""
    with connect() as client:
        experiment_id = client.get_run(run.id).info.experiment_id
        return [_ours(found.data.tags) for found in client.search_runs([experiment_id], condition)]


def _ours(tags: dict[str, str]) -> dict[str, str]:
    return {
        key.removeprefix(_TAG_PREFIX): value
        for key, value in tags.items()
        if key.startswith(_TAG_PREFIX)
    }
