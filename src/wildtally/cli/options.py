"""Arguments and options that several commands take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Argument, Option

import wildtally
from wildtally.cli.display import say
from wildtally.errors import WildtallyError

StudyFile = Annotated[str, Argument(help="The study's YAML file.", show_default=False)]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, such as training.epochs=3."),
]
Results = Annotated[
    str | None, Option("--out", metavar="DIR", help="For the results. [default: under runs/NAME]")
]
Availability = Annotated[
    tuple[float, float, float] | None,
    Option(
        metavar="SHARE LOW HIGH",
        help="The share of the population that can be seen, with its 95% limits.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print the results as JSON.")]

ClusterUrl = Annotated[
    str, Option("--cluster", metavar="URL", help="The address of Kubeflow Pipelines to use.")
]
Namespace = Annotated[str, Option(metavar="NAME", help="Yours, on a Kubeflow with many users.")]
TokenFile = Annotated[
    str,
    Option(metavar="PATH", help="Holds a token for Kubeflow. Or set WILDTALLY_KUBEFLOW_TOKEN."),
]
Gpus = Annotated[
    int, Option(min=0, metavar="N", help="On a cluster: for each task that trains or counts.")
]
Image = Annotated[str, Option(metavar="NAME", help="On a cluster: in place of the chart's image.")]
Follow = Annotated[bool, Option("--follow", help="On a cluster: wait, and print the results.")]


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


def is_only_a_link(result: Mapping[str, Any]) -> bool:
    return not {"report", "trained"} & set(result)


def say_link(result: Mapping[str, Any]) -> None:
    if result["state"] == "SUCCEEDED":
        say(f"The run succeeded, and its report is at {result['kubeflow_url']}")
        say("To have results printed here, set WILDTALLY_STORE and the AWS_* variables.")
    else:
        say(f"Submitted: {result['kubeflow_url']}")


Observer = Annotated[
    str | None, Option(help="Whose name the labels get. The default is your login.")
]
PagePort = Annotated[int | None, Option(help="Where the page listens. The default is any.")]
NoBrowser = Annotated[bool, Option("--no-browser", help="Only print the page's link.")]
