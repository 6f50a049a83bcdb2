"""Calls to MLflow that outlast an outage, and that make nothing twice when a reply is lost."""

import re
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any, TypeVar

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from requests import RequestException

from wildtally.storage.outages import defaulting, outlasting

# A random mark on what a request makes, by which it can be found if the reply is lost.
REQUEST_TAG = "wildtally.request"
# MLflow gives these the same code as its other faults, and a failed download only quotes them.
_UNANSWERED = re.compile(
    r"failed with (timeout )?exception|error code 5\d\d|Server Error|Connection broken"
    r"|TEMPORARILY_UNAVAILABLE|OperationalError\) .*(connect|server)"
)

T = TypeVar("T")


class PatientClient:
    """An MlflowClient whose calls are repeated, but for those that create: see `once`."""

    def __init__(self, client: MlflowClient) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._client, name)
        if name.startswith("create_") or name == "log_outputs":
            return method
        return lambda *given, **named: patiently(partial(method, *given, **named))


def once(create: Callable[[], T], *, find: Callable[[], T | None]) -> T:
    """Before it is tried again, `find` tells whether the attempt that went unanswered took."""
    attempts = count()
    return patiently(lambda: (next(attempts) and find()) or create())


def made_by(request: str) -> str:
    return f"tags.`{REQUEST_TAG}` = '{request}'"


def patiently(call: Callable[[], T]) -> T:
    # MLflow's own retries are silent, and pause for minutes. They stay on for the user's calls.
    with defaulting("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0"):
        return outlasting("MLflow", call, _is_outage)


def _is_outage(error: BaseException) -> bool:
    if isinstance(error, RequestException) and error.response is None:
        return True
    known = isinstance(error, MlflowException | RequestException)
    return known and bool(_UNANSWERED.search(str(error)))
