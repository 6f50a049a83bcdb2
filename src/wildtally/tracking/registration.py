"""Logging a bundle as an MLflow model, and giving it a version."""

import tempfile
import uuid
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import mlflow
from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from wildtally.models.bundle import Bundle
from wildtally.storage.leases import shared_lease
from wildtally.tracking.client import (
    REQUEST_TAG,
    connect,
    is_missing,
    is_server,
    made_by,
    once,
    registry_uri,
    tracking_uri,
)
from wildtally.tracking.registry import DIGEST_TAG, FIT_TAG, every_version

_LIBRARY = "library.zip"
# A logged model is this script and a bundle. No index has wildtally, and whatever one offers under
# that name is someone else's. So the model brings a copy, for where none is installed.
_SCRIPT = f"""\
import sys
from pathlib import Path

from mlflow.models import set_model

sys.path.append(str(Path(__file__).with_name("{_LIBRARY}")))

from wildtally.tracking.pyfunc import CountingModel

set_model(CountingModel())
"""


def register(name: str, bundle: Bundle, *, run_id: str) -> int:
    """Log a bundle with its run, and give its version: a new one, unless it has one already.

    The run is named after it.
    """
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
            source, model_id = _source(logged)
            confirm()
            version = once(
                lambda: client.create_model_version(name, source, run_id, tags, model_id=model_id),
                find=find,
            )
        client.update_run(run_id, name=f"{name} v{version.version}")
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
        script.write_text(_SCRIPT)
        mlflow.pyfunc.save_model(
            model := Path(scratch, "model"),
            python_model=str(script),
            artifacts={"bundle": str(bundle.folder.absolute())},
            pip_requirements=_requirements(),
            mlflow_model=mlflow.models.Model(run_id=run_id, model_id=logged.model_id),
        )
        _pack_library(model / _LIBRARY)
        client.log_model_artifacts(logged.model_id, str(model))
    client.finalize_logged_model(logged.model_id, "READY")
    output = LoggedModelOutput(logged.model_id, 0)
    once(
        lambda: client.log_outputs(run_id, [output]),
        find=lambda: logged.model_id in _outputs(client, run_id),
    )
    return logged


def _source(logged: LoggedModel) -> tuple[str, str | None]:
    """A registry on another server has never heard of the logged model, so it is told where."""
    is_apart = registry_uri() != tracking_uri() and is_server(registry_uri())
    if is_apart and not logged.artifact_location.startswith("mlflow-artifacts:"):
        return logged.artifact_location, None
    return logged.model_uri, logged.model_id


def _requirements() -> list[str]:
    return [line for line in metadata.requires("wildtally") or () if "extra ==" not in line]


def _pack_library(archive: Path) -> None:
    package = Path(__file__).parents[1]
    with ZipFile(archive, "w", ZIP_DEFLATED, strict_timestamps=False) as packed:
        for file in package.rglob("*"):
            if "__pycache__" not in file.parts:
                packed.write(file, file.relative_to(package.parent))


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
