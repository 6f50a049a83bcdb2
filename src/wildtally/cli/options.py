"""Arguments and options that several commands take."""

from typing import Annotated

from typer import Argument, Option

StudyFile = Annotated[str, Argument(help="The study's YAML file.", show_default=False)]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, such as training.epochs=3."),
]
Results = Annotated[
    str | None, Option("--out", metavar="DIR", help="For the results. [default: under runs/NAME]")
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
