"""Which MLflow: the one that ``MLFLOW_TRACKING_URI`` names, or SQLite in the workspace."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from requests import RequestException
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from wildtally.errors import StoreError
from wildtally.storage.leases import lease
from wildtally.storage.workspace import workspace
from wildtally.tracking.patience import PatientClient
from wildtally.tracking.variables import CREDENTIALS, TRACKING_URI

_MISSING = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")
# MLflow copies the URI that it is given into the environment, where it would pass for the user's.
# This lists those that we gave it, for the processes that inherit one.
_OURS_VARIABLE = "WILDTALLY_OWN_TRACKING_URIS"


def _ours() -> list[str]:
    return os.environ.get(_OURS_VARIABLE, "").splitlines()


def is_local() -> bool:
    return os.environ.get(TRACKING_URI, "") in ["", *_ours()]


def tracking_uri() -> str:
    if not is_local():
        return os.environ[TRACKING_URI]
    return URL.create("sqlite", database=str(workspace() / "mlflow.db")).render_as_string()


@contextmanager
def connect() -> Iterator[MlflowClient]:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    uri = tracking_uri()
    if is_local() and uri not in _ours():
        os.environ[_OURS_VARIABLE] = "\n".join([*_ours(), uri])
    try:
        mlflow.set_tracking_uri(uri)
        # The first client makes a new database's tables, and two must not do so at once.
        with lease("connect", uri):
            client = MlflowClient(uri, uri)
        yield cast(MlflowClient, PatientClient(client))
    except (MlflowException, RequestException, SQLAlchemyError) as error:
        if getattr(error, "error_code", "") in ("UNAUTHENTICATED", "CUSTOMER_UNAUTHORIZED"):
            raise StoreError(
                f"MLflow refuses this client: set {' and '.join(CREDENTIALS)} to an account's"
            ) from None
        # These quote the address, password and all, and the message goes into tags and reports.
        message = re.sub(r"://\S*@", "://***@", str(error))
        raise StoreError(f"MLflow says: {message}") from None


def is_missing(error: MlflowException) -> bool:
    return error.error_code in _MISSING
