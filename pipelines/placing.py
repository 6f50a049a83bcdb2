"""Where and how the tasks of a pipeline run on a cluster. `kfp.local` heeds only the retries."""

from dataclasses import dataclass
from typing import Any

from kfp import dsl, kubernetes
from kfp.dsl.pipeline_channel import extract_pipeline_channels_from_any

from components.fit import fit
from components.plan_gpus import plan_gpus
from wildtally.inference.runtimes import PRECISION_VARIABLE
from wildtally.kubeflow.pods import CLIENT_LABEL, GPU_RESOURCE, POD_FIELDS
from wildtally.storage.workspace import STORE_VARIABLE
from wildtally.tracking.environment import (
    CREDENTIALS,
    KUBEFLOW_API,
    KUBEFLOW_RUN,
    KUBEFLOW_UI,
    MLFLOW_UI,
    TRACKING_URI,
)
from wildtally.training.search.database import DATABASE_VARIABLE

SECRET = _CONFIG_MAP = "wildtally"
_SETTINGS = (
    *(TRACKING_URI, STORE_VARIABLE, MLFLOW_UI, KUBEFLOW_API, KUBEFLOW_UI, PRECISION_VARIABLE),
    *("AWS_ENDPOINT_URL", "AWS_DEFAULT_REGION"),
)
_SECRETS = (*CREDENTIALS, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", DATABASE_VARIABLE)
_FIELDS = {**POD_FIELDS, KUBEFLOW_RUN: "metadata.labels['pipeline/runid']"}
# Loaders' workers hand over their batches through /dev/shm, of which a pod has 64 MB by default.
_SHARED_MEMORY = "8Gi"
CPUS = "4"
_RETRIES = 3
# Argo counts this from the first attempt's start, and kills a retry when it is up.
_RETRY_WITHIN = "365d"


@dataclass(frozen=True)
class Placement:
    """Made from a pipeline's parameters, and applied to each of its tasks."""

    gpus: int
    image: str
    secret: str
    tolerations: list[dict[str, Any]]
    node_selector: dict[str, str]
    cpus: str
    """Like a count of GPUs, this is text, since Kubeflow's driver reads nothing from a number."""

    def __call__(self, task: dsl.PipelineTask) -> dsl.PipelineTask:
        kubernetes.use_config_map_as_env(task, _CONFIG_MAP, _as_named(_SETTINGS), optional=True)
        kubernetes.use_secret_as_env(task, self.secret, _as_named(_SECRETS), optional=True)
        kubernetes.add_pod_label(task, CLIENT_LABEL, "true")
        kubernetes.set_security_context(task, run_as_non_root=True)
        # A pod that asks for nothing is the first to be evicted.
        task.set_cpu_request("500m").set_memory_request("2Gi").set_cpu_limit(self.cpus)
        _carry(task, self.cpus)
        for variable, field in _FIELDS.items():
            kubernetes.use_field_path_as_env(task, variable, field)
        # Kubeflow's cache goes by paths and not by contents, so the steps keep their own.
        return task.set_container_image(self.image).set_caching_options(False)

    def training(
        self, task: dsl.PipelineTask, *, gpus: str, retries: int = _RETRIES
    ) -> dsl.PipelineTask:
        """A task that trains: it gets the GPUs, and goes on where it was if it is pre-empted."""
        task.set_accelerator_type(GPU_RESOURCE).set_accelerator_limit(gpus)
        _carry(task, gpus)
        kubernetes.empty_dir_mount(task, "shm", "/dev/shm", "Memory", _SHARED_MEMORY)
        kubernetes.add_toleration_json(task, self.tolerations)
        kubernetes.add_node_selector_json(task, self.node_selector)
        self(task).set_cpu_request("1").set_memory_request("4Gi")
        # Registering adds the `policy`, for a server that knows of it.
        return task.set_retry(retries, backoff_max_duration=_RETRY_WITHIN)

    def fit(self, *, data: dsl.Dataset, **arguments: object) -> dsl.PipelineTask:
        """The `fit` component, which holds no GPU while it only follows a TrainJob."""
        own_gpus = self(plan_gpus(data=data, gpus=self.gpus)).output
        return self.training(fit(data=data, gpus=self.gpus, **arguments), gpus=own_gpus)


def _as_named(keys: tuple[str, ...]) -> dict[str, str]:
    return {key: key for key in keys}


def _carry(task: dsl.PipelineTask, amount: str) -> None:
    """Unless told, kfp neither carries an amount into a loop nor waits for the task it is from."""
    task.register_pipeline_channels(extract_pipeline_channels_from_any(amount))
