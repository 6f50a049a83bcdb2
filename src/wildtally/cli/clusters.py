"""What the commands that can run on a cluster share."""

from __future__ import annotations

from typing import Any

import wildtally
from wildtally.cli.display import say
from wildtally.errors import WildtallyError


def chosen(
    url: str, namespace: str, token_file: str, gpus: int = 0, image: str = "", follow: bool = False
) -> wildtally.Cluster | None:
    if url:
        return wildtally.Cluster(
            url, namespace=namespace, token_file=token_file, gpus=gpus, image=image, follow=follow
        )
    if namespace or token_file or gpus or image or follow:
        raise WildtallyError(
            "--namespace, --token-file, --gpus, --image and --follow need --cluster URL. "
            "On this machine, training uses the GPUs that it finds"
        )
    return None


def is_only_a_link(result: dict[str, Any]) -> bool:
    return not {"report", "trained"} & set(result)


def say_link(result: dict[str, Any]) -> None:
    if result["state"] == "SUCCEEDED":
        say(f"The run succeeded, and its report is at {result['kubeflow_url']}")
        say("To have results printed here, set WILDTALLY_STORE and the AWS_* variables.")
    else:
        say(f"Submitted: {result['kubeflow_url']}")
