"""Training on several nodes: create a Kubeflow Trainer TrainJob, follow it, and remove it."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from kubernetes import client, config
from kubernetes.client.exceptions import ApiException
from urllib3.exceptions import HTTPError

from wildtally.errors import WildtallyError
from wildtally.kubeflow.job_manifest import (
    GROUP,
    KEY_VARIABLE,
    VERSION,
    Manifest,
    train_job_manifest,
)
from wildtally.kubeflow.pods import Pod, launching_pod
from wildtally.progress import note
from wildtally.storage.places import Place, S3Path
from wildtally.storage.workspace import STORE_VARIABLE
from wildtally.training.nodes import IsRunning, Nodes, RanksLostError, node_arguments

_REQUEST_TIMEOUT_S = 20
_PATIENCE_S = 600


def cluster_nodes(count: int, gpus: int) -> Nodes:
    """Nodes of the cluster that this step runs in. No kubeconfig is ever read."""
    pod = launching_pod(count)
    config.load_incluster_config()
    return Nodes(gpus, TrainJobs(client.ApiClient(), pod, count, on_gpus=gpus > 0).start)


@dataclass(frozen=True)
class TrainJobs:
    api: Any
    pod: Pod
    nodes: int
    on_gpus: bool
    interval_s: float = 3

    @contextmanager
    def start(self, job: Place, devices: int) -> Iterator[IsRunning]:
        if not isinstance(job, S3Path):
            raise WildtallyError(
                f"other nodes cannot reach {job}: set {STORE_VARIABLE} to an s3:// prefix, "
                "or set `training.nodes=1`"
            )
        # Named for the fit and not for the attempt, so that an attempt replaces the one before.
        name = f"wildtally-{job.parent.name[:16]}"
        manifest = train_job_manifest(
            name,
            self._own_pod(),
            command=[sys.executable, *node_arguments(job)],
            nodes=self.nodes,
            devices=devices,
            on_gpus=self.on_gpus,
            has_keys=bool(os.environ.get(KEY_VARIABLE)),
        )
        failed = False
        try:
            self._create(name, manifest)
            note(f"Created the TrainJob {name} in the namespace {self.pod.namespace}")
            yield self._watcher(name)
        except RanksLostError:
            # It has stopped, and its pods' logs say why.
            failed = True
            raise
        finally:
            if not failed:
                with suppress(ApiException, HTTPError):
                    self._call("delete", name, propagation_policy="Foreground")

    def _own_pod(self) -> Manifest:
        with _explained("read its own pod"):
            pod = client.CoreV1Api(self.api).read_namespaced_pod(
                self.pod.name, self.pod.namespace, _request_timeout=_REQUEST_TIMEOUT_S
            )
        return dict(self.api.sanitize_for_serialization(pod))

    def _create(self, name: str, manifest: Manifest) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        with _explained("create a TrainJob"):
            while True:
                try:
                    self._call("create", manifest)
                    return
                except ApiException as error:
                    if error.status == HTTPStatus.NOT_FOUND:
                        raise WildtallyError(
                            "this cluster has no Kubeflow Trainer: install it, "
                            "or set `training.nodes=1`"
                        ) from None
                    if error.status != HTTPStatus.CONFLICT or time.monotonic() > deadline:
                        raise
                with _unless_gone():
                    self._call("delete", name, propagation_policy="Foreground")
                time.sleep(self.interval_s)

    def _watcher(self, name: str) -> IsRunning:
        answered = time.monotonic()

        def is_running() -> bool:
            nonlocal answered
            time.sleep(self.interval_s)
            with _explained("follow its TrainJob"):
                try:
                    found = self._call("get", name)
                except (ApiException, HTTPError) as error:
                    if getattr(error, "status", None) == HTTPStatus.NOT_FOUND:
                        raise RanksLostError(f"the TrainJob {name} was deleted") from None
                    # The nodes train on while the API server is away.
                    if time.monotonic() - answered > _PATIENCE_S or _is_refusal(error):
                        raise
                    return True
            answered = time.monotonic()
            conditions = found.get("status", {}).get("conditions", [])
            true = {it["type"]: it["message"] for it in conditions if it["status"] == "True"}
            if "Failed" in true:
                raise RanksLostError(f"the TrainJob {name} failed: {true['Failed']}")
            return "Complete" not in true

        return is_running

    def _call(self, verb: str, subject: str | Manifest, **options: str) -> Any:
        method = getattr(client.CustomObjectsApi(self.api), f"{verb}_namespaced_custom_object")
        place = GROUP, VERSION, self.pod.namespace, "trainjobs"
        return method(*place, subject, _request_timeout=_REQUEST_TIMEOUT_S, **options)


def _is_refusal(error: Exception) -> bool:
    return getattr(error, "status", None) in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except ApiException as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise


@contextmanager
def _explained(deed: str) -> Iterator[None]:
    try:
        yield
    except (ApiException, HTTPError) as error:
        cause = (
            "its service account must be allowed to get pods, and to create, get and delete "
            f"trainjobs.{GROUP}"
            if _is_refusal(error)
            else getattr(error, "body", None) or error
        )
        raise WildtallyError(f"the training step cannot {deed}: {cause}") from None
