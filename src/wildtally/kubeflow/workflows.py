"""The pipelines as functions. Each runs its compiled definition, and returns its metrics.json.

Given a `cluster`, each submits it there instead: see `cluster.submitting.submit`.
"""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wildtally.kubeflow.cluster.address import Cluster
from wildtally.kubeflow.outputs import read_results
from wildtally.kubeflow.supervising import run_locally
from wildtally.storage.outputs import results_of
from wildtally.storage.places import Place, place
from wildtally.study.loading import load_study


def train(
    study: str | Place,
    *,
    out: str | Place | None = None,
    overrides: Sequence[str] = (),
    cluster: str | Cluster | None = None,
) -> dict[str, Any]:
    """Validate, split, train, evaluate, register and gate. "report" is the report's path."""
    return run_study("train", study, out, overrides, cluster)


def crossval(
    study: str | Place,
    *,
    out: str | Place | None = None,
    overrides: Sequence[str] = (),
    repeats: int | None = None,
    labels: Sequence[str] = (),
    cluster: str | Cluster | None = None,
) -> dict[str, Any]:
    """Leave each site out in turn, `repeats` times for each set of training `labels`."""
    chosen = {"repeats": repeats, "labels": list(labels) or None}
    more = [f"crossval.{key}={json.dumps(it)}" for key, it in chosen.items() if it is not None]
    return run_study("crossval", study, out, [*overrides, *more], cluster)


def refine(
    study: str | Place,
    *,
    out: str | Place | None = None,
    overrides: Sequence[str] = (),
    partial: bool = False,
    cluster: str | Cluster | None = None,
) -> dict[str, Any]:
    """Take back the recount sheets, train if they are complete, and write the next.

    "next" says what to do. If "trained" is true, all that `train` returns is there too.
    """
    return run_study("refine", study, out, overrides, cluster, partial=partial)


def run_study(
    pipeline: str,
    study: str | Place,
    out: str | Place | None,
    overrides: Sequence[str],
    cluster: str | Cluster | None = None,
    **more: object,
) -> dict[str, Any]:
    if cluster:
        from wildtally.kubeflow.cluster.submitting import submit

        return submit(pipeline, study, out, overrides, cluster, **more)
    # Read here too, so that a slip in the file is answered at once.
    folder = results_of(pipeline, load_study(study, overrides).name, out)
    if isinstance(folder, Path):
        folder.mkdir(parents=True, exist_ok=True)
    else:
        folder.is_dir()  # So is a misspelt bucket or endpoint.
    arguments = {
        "study_uri": str(place(study).absolute()),
        "overrides": shlex.join(overrides),
        "output_uri": str(folder.absolute()),
    }
    run_locally(pipeline, {**arguments, **more})
    return read_results(pipeline, folder)
