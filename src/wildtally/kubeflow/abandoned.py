"""Closing the MLflow runs that a cancelled or killed Kubeflow run had no time to close."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from urllib.parse import quote

from wildtally.errors import WildtallyError
from wildtally.kubeflow.client import Api, KubeflowError
from wildtally.kubeflow.cluster import TOKEN_VARIABLE, Cluster
from wildtally.kubeflow.pods import own_pod
from wildtally.kubeflow.runs import ENDED
from wildtally.progress import note
from wildtally.storage.retry import defaulting, impatient
from wildtally.tracking.environment import KUBEFLOW_API, TRACKING_URI


def close_abandoned_runs(api: Api) -> None:
    """A run that this Kubeflow does not know, or will not tell of, may be another's and is left."""
    if not os.environ.get(TRACKING_URI):
        return
    from wildtally.tracking.runs import close_ended

    @cache
    def has_ended(run_id: str) -> bool:
        try:
            return api.call("GET", f"runs/{quote(run_id, safe='')}").get("state") in ENDED
        except KubeflowError as error:
            if error.is_in_doubt:
                raise
            return False

    with _in_passing():
        close_ended(has_ended)


def close_from_pod() -> None:
    if not (url := os.environ.get(KUBEFLOW_API)):
        return
    with _in_passing():
        api = Api(Cluster(url, namespace=(pod := own_pod()).namespace))
        with defaulting(TOKEN_VARIABLE, pod.kubeflow_token() if api.has_many_users else ""):
            close_abandoned_runs(api)


@contextmanager
def _in_passing() -> Iterator[None]:
    """Tidying up must neither stop nor hold up the work that was asked for."""
    try:
        with impatient():
            yield
    except WildtallyError as error:
        note(f"Runs that Kubeflow has ended may still be open in MLflow: {error}")
