"""What a pipeline is given on a cluster, where no step sees this machine's disk."""

import shlex
from collections.abc import Sequence

from wildtally.errors import WildtallyError
from wildtally.storage.places import Place, S3Path, place


def remote_results(out: str | Place | None) -> str:
    if out and not isinstance(place(out), S3Path):
        raise WildtallyError(
            f"a cluster cannot write results to {out} on this disk: give a folder on s3://, "
            "or none, to have them in the cluster's store"
        )
    return str(place(out)) if out else ""


def run_parameters(
    study_uri: str, overrides: Sequence[str], output_uri: str, /, **more: object
) -> dict[str, object]:
    """What is blank is left to the defaults that were registered."""
    given = {"study_uri": study_uri, "overrides": shlex.join(overrides), "output_uri": output_uri}
    chosen = {name: value for name, value in {**given, **more}.items() if value}
    for name, value in chosen.items():
        if "{{" in str(value):
            raise WildtallyError(f"Kubeflow would take the {{{{ in {name} for a template: {value}")
    return chosen
