"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

StudyFile = Annotated[Path, Argument(help="The study's YAML file.", show_default=False)]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, such as training.epochs=3."),
]
Results = Annotated[
    Path | None, Option("--out", metavar="DIR", help="For the results. [default: under runs/NAME]")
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
