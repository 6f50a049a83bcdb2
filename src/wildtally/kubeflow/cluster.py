"""Where Kubeflow is, who asks it, and the parameters that a run there is given."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from urllib.parse import urlsplit

from wildtally.errors import WildtallyError
from wildtally.storage.files import read_text
from wildtally.storage.paths import AnyPath, S3Path, as_path
from wildtally.tracking.environment import KUBEFLOW_UI

TOKEN_VARIABLE = "WILDTALLY_KUBEFLOW_TOKEN"


@dataclass(frozen=True)
class Cluster:
    """
    >>> Cluster("https://example.org/_/pipeline/?ns=seals#/runs").root
    'https://example.org/pipeline'
    """

    url: str
    _: KW_ONLY
    namespace: str = ""
    token_file: str | Path | None = None
    gpus: int = 0
    image: str = ""
    """Blank for the one that the chart registered."""
    follow: bool = False

    def __post_init__(self) -> None:
        # The address is not quoted back, since it may hold a password.
        if not re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?([/?#]\S*)?", self.url):
            raise WildtallyError(
                "the cluster's address should look like https://example.org/pipeline or "
                "http://localhost:8080, with no password: give a token with --token-file"
            )
        if self.gpus < 0:
            raise WildtallyError("the number of GPUs cannot be negative")

    @property
    def root(self) -> str:
        """People paste the address of a page, which Kubeflow's dashboard frames under /_/."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc}{parts.path.replace('/_/', '/', 1)}".rstrip("/")

    def link(self, page: str) -> str:
        return f"{(os.environ.get(KUBEFLOW_UI) or self.root).rstrip('/')}/#/{page}"

    def token(self) -> str:
        """Read for each request, because Kubernetes rotates a pod's token."""
        if not self.token_file:
            source, text = TOKEN_VARIABLE, os.environ.get(TOKEN_VARIABLE, "")
        elif Path(self.token_file).is_file():
            source, text = str(self.token_file), read_text(Path(self.token_file))
        else:
            # What was given may be the token itself.
            raise WildtallyError("--token-file does not name a file: save the token in one")
        token = text.strip().removeprefix("Bearer ")
        if not re.fullmatch(r"[!-~]*", token):
            raise WildtallyError(f"{source} should hold the token alone, on one line")
        return token


def as_cluster(given: str | Cluster) -> Cluster:
    return Cluster(given) if isinstance(given, str) else given


def remote_results(out: str | AnyPath | None) -> str:
    if out and not isinstance(as_path(out), S3Path):
        raise WildtallyError(
            f"a cluster cannot write results to {out} on this disk: give a folder on s3://, "
            "or none, to have them in the cluster's store"
        )
    return str(as_path(out)) if out else ""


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
