"""A TrainJob whose nodes are made like the pod that asks for them."""

from collections.abc import Mapping, Sequence
from typing import Any

from wildtally.errors import WildtallyError
from wildtally.kubeflow.pods import CLIENT_LABEL, GPU_RESOURCE
from wildtally.storage.workspace import STORE_VARIABLE

GROUP, VERSION = "trainer.kubeflow.org", "v1alpha1"
KEY_VARIABLE = "AWS_ACCESS_KEY_ID"
# Trainer installs this runtime, in which both the Job and its container are called "node".
_RUNTIME, _NODE = "torch-distributed", "node"
_STEP_CONTAINER = "main"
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
    template = {"metadata": {"labels": {CLIENT_LABEL: "true"}}, "spec": _node(pod, step) | account}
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
