"""The connection to MLflow. Its calls outlast an outage, and make nothing twice."""

import logging
import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any, TypeVar, cast

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from requests import RequestException
from sqlalchemy import URL
from sqlalchemy.exc import SQLAlchemyError

from wildtally.errors import StoreError
from wildtally.storage.leases import lease
from wildtally.storage.retry import defaulting, with_retries
from wildtally.storage.workspace import home, workspace
from wildtally.tracking.environment import CREDENTIALS, TRACKING_URI
from wildtally.tracking.relocation import DATABASE, follow_workspace

# A random mark on what a request makes, by which it can be found if the reply is lost.
REQUEST_TAG = "wildtally.request"
# MLflow gives these the same code as its other faults, and a failed download only quotes them.
_UNANSWERED = re.compile(
    r"failed with (timeout )?exception|error code 5\d\d|Server Error|Connection broken"
    r"|TEMPORARILY_UNAVAILABLE|OperationalError\) .*(connect|server)"
)

T = TypeVar("T")


class RetryingClient:
    """An MlflowClient whose calls are repeated, but for those that create: see `once`."""

    def __init__(self, client: MlflowClient) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._client, name)
        if name.startswith("create_") or name == "log_outputs":
            return method
        return lambda *given, **named: retry_mlflow(partial(method, *given, **named))


def once(create: Callable[[], T], *, find: Callable[[], T | None]) -> T:
    """Before it is tried again, `find` tells whether the attempt that went unanswered took."""
    attempts = count()
    return retry_mlflow(lambda: (next(attempts) and find()) or create())


def made_by(request: str) -> str:
    return f"tags.`{REQUEST_TAG}` = '{request}'"


def retry_mlflow(call: Callable[[], T]) -> T:
    # MLflow's own retries are silent, and pause for minutes. They stay on for the user's calls.
    with defaulting("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0"):
        return with_retries("MLflow", call, _is_outage)


def _is_outage(error: BaseException) -> bool:
    if isinstance(error, RequestException) and error.response is None:
        return True
    known = isinstance(error, MlflowException | RequestException)
    return known and bool(_UNANSWERED.search(str(error)))


_REGISTRY_URI = "MLFLOW_REGISTRY_URI"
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
    return URL.create("sqlite", database=str(workspace() / DATABASE)).render_as_string()


def registry_uri() -> str:
    return os.environ.get(_REGISTRY_URI) or tracking_uri()


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


@contextmanager
def connect() -> Iterator[MlflowClient]:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    uri = tracking_uri()
    if is_local() and uri not in _ours():
        os.environ[_OURS_VARIABLE] = "\n".join([*_ours(), uri])
    try:
        mlflow.set_tracking_uri(uri)
        yield cast(MlflowClient, RetryingClient(_client(uri)))
    except (MlflowException, RequestException, SQLAlchemyError, sqlite3.Error) as error:
        if getattr(error, "error_code", "") in ("UNAUTHENTICATED", "CUSTOMER_UNAUTHORIZED"):
            raise StoreError(
                f"MLflow refuses this client: set {' and '.join(CREDENTIALS)} to an account's"
            ) from None
        # These quote the address, password and all, and the message goes into tags and reports.
        message = re.sub(r"://\S*@", "://***@", str(error))
        raise StoreError(f"MLflow says: {message}") from None


def _client(uri: str) -> MlflowClient:
    if is_server(uri):
        return MlflowClient(uri, registry_uri())
    # The first client makes a new database's tables, and two must not do so at once.
    with lease("connect", uri):
        client = MlflowClient(uri, registry_uri())
        if uri.startswith("sqlite:") and (home() / DATABASE).is_file():
            follow_workspace()
    return client


def is_missing(error: MlflowException) -> bool:
    return error.error_code in _MISSING
