"""Training on several nodes: create a Kubeflow Trainer TrainJob, follow it, and remove it."""

import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from kubernetes import client, config
from kubernetes.client.exceptions import ApiException
from urllib3.exceptions import HTTPError

from wildtally.errors import WildtallyError
from wildtally.kubeflow.pods import CLIENT_LABEL, GPU_RESOURCE, Pod, launching_pod
from wildtally.progress import note
from wildtally.storage.paths import AnyPath, S3Path
from wildtally.storage.workspace import STORE_VARIABLE
from wildtally.training.nodes import IsRunning, Nodes, RanksLostError, node_arguments

GROUP, VERSION = "trainer.kubeflow.org", "v1alpha1"
KEY_VARIABLE = "AWS_ACCESS_KEY_ID"
# Trainer installs this runtime, in which both the Job and its container are called "node".
_RUNTIME, _NODE = "torch-distributed", "node"
_STEP_CONTAINER = "main"
# In a profile's namespace, Istio's sidecar would stand between the nodes.
_LABELS = {CLIENT_LABEL: "true", "sidecar.istio.io/inject": "false"}
# Nodes reach S3 and each other, so they get nothing that opens MLflow or a database.
_KEYS = (KEY_VARIABLE, "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_SETTINGS = (STORE_VARIABLE, "AWS_ENDPOINT_URL", "AWS_DEFAULT_REGION", "AWS_REGION")
_TUNING = ("WILDTALLY_CACHE", "WILDTALLY_PATIENCE", "NCCL_", "GLOO_")
_RESTRICTED = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
_UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
_IDENTITY = ("runAsUser", "runAsGroup")

Manifest = dict[str, Any]


def train_job_manifest(
    name: str,
    pod: Manifest,
    *,
    command: Sequence[str],
    nodes: int,
    devices: int,
    on_gpus: bool,
    has_keys: bool = True,
) -> Manifest:
    """Without keys to S3, the step must owe its access to its service account."""
    step = next(it for it in pod["spec"]["containers"] if it["name"] == _STEP_CONTAINER)
    resources = step.get("resources", {})
    gpus = {GPU_RESOURCE: str(devices if on_gpus else 0)}
    account = {} if has_keys else _chosen(pod["spec"], "serviceAccountName")
    template = {"metadata": {"labels": _LABELS}, "spec": _node(pod, step) | account}
    node = {"name": _NODE, "template": {"spec": {"template": template}}}
    owner = {"apiVersion": "v1", "kind": "Pod", **_chosen(pod["metadata"], "name", "uid")}
    return {
        "apiVersion": f"{GROUP}/{VERSION}",
        "kind": "TrainJob",
        "metadata": {
            "name": name,
            "labels": {"app.kubernetes.io/managed-by": "wildtally"},
            # If the step's pod is deleted before it can tidy up, Kubernetes does so.
            "ownerReferences": [owner],
        },
        "spec": {
            "runtimeRef": {"name": _RUNTIME},
            "trainer": {
                "image": step["image"],
                "command": list(command),
                "env": _environment(step),
                "numNodes": nodes,
                "numProcPerNode": devices,
                "resourcesPerNode": {
                    kind: {**resources.get(kind, {}), **gpus} for kind in ("requests", "limits")
                },
            },
            "runtimePatches": [
                {
                    "manager": "wildtally/fit",
                    "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [node]}}},
                }
            ],
        },
    }


def _environment(step: Manifest) -> list[Manifest]:
    """The step's own entries, so what it takes from a Secret or a ConfigMap stays a reference."""
    entries = step.get("env", [])
    if spelt_out := [it["name"] for it in entries if it["name"] in _KEYS and it.get("value")]:
        raise WildtallyError(
            f"{spelt_out[0]} is written out in the step's pod, and will not be copied into a "
            "TrainJob: keep it in the Secret that the pipeline's `secret` names"
        )
    return [
        it for it in entries if it["name"] in _KEYS + _SETTINGS or it["name"].startswith(_TUNING)
    ]


def _node(pod: Manifest, step: Manifest) -> Manifest:
    """Scratch of its own, the step's shared memory, and what restricted Pod Security asks for."""
    spec = pod["spec"]
    shared_memory = [it for it in step.get("volumeMounts", []) if it["mountPath"] == "/dev/shm"]
    names = {mount["name"] for mount in shared_memory}
    volumes = [it for it in spec.get("volumes", []) if it["name"] in names]
    own = _chosen(step.get("securityContext", {}), *_IDENTITY, "readOnlyRootFilesystem")
    container = {
        "name": _NODE,
        "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}, *shared_memory],
        "securityContext": own | _UNPRIVILEGED,
    }
    identity = _chosen(spec.get("securityContext", {}), *_IDENTITY, "fsGroup")
    return {
        **_chosen(spec, "tolerations", "nodeSelector", "imagePullSecrets"),
        "securityContext": identity | _RESTRICTED,
        "volumes": [{"name": "scratch", "emptyDir": {}}, *volumes],
        "containers": [container],
    }


def _chosen(fields: Mapping[str, Any], *names: str) -> Manifest:
    """Those that are set. User 0 is not among them, which leaves the image's own."""
    return {name: fields[name] for name in names if fields.get(name)}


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
    def start(self, job: AnyPath, devices: int) -> Iterator[IsRunning]:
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
