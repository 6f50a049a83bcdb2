"""Work that was cut short goes on in the MLflow run that it began in."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from mlflow import MlflowClient
from mlflow.entities import Run as StoredRun
from mlflow.exceptions import RestException

from wildtally.progress import Event, emit, note
from wildtally.storage.leases import shared_lease
from wildtally.tracking.connection import connect
from wildtally.tracking.links import kubeflow_tags
from wildtally.tracking.runs import Run

_ERROR, _FAILED_TASK, _FINAL = (f"wildtally.{name}" for name in ("error", "failed_task", "final"))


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
        query = f"tags.`mlflow.parentRunId` = '{parent.id}'"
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
