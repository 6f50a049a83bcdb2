"""Logging a bundle as an MLflow model, and giving it a version."""

import tempfile
import uuid
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from wildtally import __version__
from wildtally.models.bundle import Bundle
from wildtally.storage.leases import shared_lease
from wildtally.tracking.client import REQUEST_TAG, connect, is_missing, made_by, once
from wildtally.tracking.pyfunc import SCRIPT
from wildtally.tracking.registry import DIGEST_TAG, FIT_TAG, every_version


def register(name: str, bundle: Bundle, *, run_id: str) -> int:
    """Log a bundle with its run, and give its version: a new one, unless it has one already."""
    tags = {DIGEST_TAG: bundle.digest(), FIT_TAG: bundle.provenance().fit_digest}

    def find() -> ModelVersion | None:
        same = (v for v in every_version(client) if v.tags.get(DIGEST_TAG) == tags[DIGEST_TAG])
        return next((version for version in same if version.name == name), None)

    with connect() as client, shared_lease("register", name) as confirm:
        if not (version := find()):
            logged = _log_model(client, bundle, run_id)
            if not _registered(client, name):
                once(
                    lambda: client.create_registered_model(name),
                    find=lambda: _registered(client, name),
                )
            confirm()
            version = once(
                lambda: client.create_model_version(
                    name, logged.model_uri, run_id, tags, model_id=logged.model_id
                ),
                find=find,
            )
        return int(version.version)


def _log_model(client: MlflowClient, bundle: Bundle, run_id: str) -> LoggedModel:
    experiment_id = client.get_run(run_id).info.experiment_id
    request = uuid.uuid4().hex
    logged: LoggedModel = once(
        lambda: client.create_logged_model(experiment_id, "model", run_id, {REQUEST_TAG: request}),
        find=lambda: next(
            iter(client.search_logged_models([experiment_id], made_by(request))), None
        ),
    )
    with tempfile.TemporaryDirectory() as scratch:
        script = Path(scratch, "counting_model.py")
        script.write_text(SCRIPT)
        mlflow.pyfunc.save_model(
            Path(scratch, "model"),
            python_model=str(script),
            artifacts={"bundle": str(bundle.folder.absolute())},
            pip_requirements=[f"wildtally>={__version__}"],
            mlflow_model=mlflow.models.Model(run_id=run_id, model_id=logged.model_id),
        )
        client.log_model_artifacts(logged.model_id, str(Path(scratch, "model")))
    client.finalize_logged_model(logged.model_id, "READY")
    output = LoggedModelOutput(logged.model_id, 0)
    once(
        lambda: client.log_outputs(run_id, [output]),
        find=lambda: logged.model_id in _outputs(client, run_id),
    )
    return logged


def _outputs(client: MlflowClient, run_id: str) -> list[str]:
    outputs = client.get_run(run_id).outputs
    return [output.model_id for output in outputs.model_outputs] if outputs else []


def _registered(client: MlflowClient, name: str) -> RegisteredModel | None:
    try:
        return client.get_registered_model(name)
    except MlflowException as error:
        if is_missing(error):
            return None
        raise
