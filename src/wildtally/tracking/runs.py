"""A pipeline run is one MLflow run, which each step takes up by its id."""

import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from mlflow import MlflowClient
from mlflow.entities import Metric, Param

from wildtally import __version__
from wildtally.errors import WildtallyError
from wildtally.progress import Event, emit
from wildtally.storage.leases import shared_lease
from wildtally.storage.workspace import workspace
from wildtally.tracking.connection import connect, is_local
from wildtally.tracking.links import kubeflow_tags
from wildtally.tracking.patience import REQUEST_TAG, made_by, once
from wildtally.versions import VERSIONS


@dataclass(frozen=True)
class Run:
    id: str

    @classmethod
    def start(cls, experiment: str, *, pipeline: str) -> Self:
        tags = {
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
            tags = {"mlflow.parentRunId": self.id, "mlflow.runName": name}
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
