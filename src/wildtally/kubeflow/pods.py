"""What a step knows of the pod that it runs in."""

import os
from dataclasses import dataclass

from wildtally.errors import WildtallyError

GPU_RESOURCE = "nvidia.com/gpu"
# The chart's network policies admit pods on which this is "true".
CLIENT_LABEL = "wildtally/client"
# The compiled pipelines have Kubernetes set these variables from the pod's fields.
POD_FIELDS = {"WILDTALLY_POD": "metadata.name", "WILDTALLY_NAMESPACE": "metadata.namespace"}
_KUBEFLOW_AUDIENCE = "pipelines.kubeflow.org"


@dataclass(frozen=True)
class Pod:
    name: str
    namespace: str

    def kubeflow_token(self) -> str:
        """Of the pod's own account. Kubeflow does not take the one that Kubernetes mounts."""
        from kubernetes import client, config

        config.load_incluster_config()
        core, asked = client.CoreV1Api(), {"spec": {"audiences": [_KUBEFLOW_AUDIENCE]}}
        try:
            account = core.read_namespaced_pod(self.name, self.namespace).spec.service_account_name
            made = core.create_namespaced_service_account_token(account, self.namespace, asked)
        except client.ApiException as error:
            raise WildtallyError(f"no token could be made for Kubeflow: {error.reason}") from None
        return str(made.status.token)


def in_pod() -> bool:
    return all(variable in os.environ for variable in POD_FIELDS)


def own_pod() -> Pod:
    return Pod(*(os.environ[variable] for variable in POD_FIELDS))


def launching_pod(nodes: int) -> Pod:
    """This step's pod, from which training on several `nodes` is launched."""
    if not in_pod():
        raise WildtallyError(
            f"`training.nodes` is {nodes}, which needs a Kubernetes cluster with Kubeflow Trainer. "
            "On this machine, set `training.nodes=1`, and `training.devices` for several processes"
        )
    return own_pod()
