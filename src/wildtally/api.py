"""The workflows as functions: validate, train, crossval, refine and season.

The pipelines as functions. Each runs its compiled definition, and returns its metrics.json.

Given a `cluster`, each submits it there instead: see `kubeflow.submit`.
"""

import json
import shlex
from collections.abc import Sequence
from typing import Any

from wildtally.errors import WildtallyError
from wildtally.kubeflow.cluster import Cluster
from wildtally.kubeflow.local import CrashError, run_locally
from wildtally.kubeflow.pipelines import read_results
from wildtally.progress import Event, listening
from wildtally.storage.files import read_json
from wildtally.storage.listing import snapshot
from wildtally.storage.ownership import publishing
from wildtally.storage.paths import AnyPath, as_path
from wildtally.storage.workspace import METRICS, REPORT, VALIDATION_REPORT, results_of
from wildtally.study.loading import load_study


def train(
    study: str | AnyPath,
    *,
    out: str | AnyPath | None = None,
    overrides: Sequence[str] = (),
    cluster: str | Cluster | None = None,
) -> dict[str, Any]:
    """Validate, split, train, evaluate, register and gate. "report" is the report's path."""
    return run_study("train", study, out, overrides, cluster)


def crossval(
    study: str | AnyPath,
    *,
    out: str | AnyPath | None = None,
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
    study: str | AnyPath,
    *,
    out: str | AnyPath | None = None,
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
    study: str | AnyPath,
    out: str | AnyPath | None,
    overrides: Sequence[str],
    cluster: str | Cluster | None = None,
    **more: object,
) -> dict[str, Any]:
    if cluster:
        from wildtally.kubeflow.submit import submit

        return submit(pipeline, study, out, overrides, cluster, **more)
    # Read here too, so that a slip in the file is answered at once.
    folder = results_of(pipeline, load_study(study, overrides).name, out)
    folder.mkdir(parents=True, exist_ok=True)
    arguments = {
        "study_uri": str(as_path(study).absolute()),
        "overrides": shlex.join(overrides),
        "output_uri": str(folder.absolute()),
    }
    run_locally(pipeline, {**arguments, **more})
    return read_results(pipeline, folder)


def season(
    study: str | AnyPath,
    *,
    out: str | AnyPath | None = None,
    overrides: Sequence[str] = (),
    season: str | int = "",
    cluster: str | Cluster | None = None,
) -> dict[str, Any]:
    """Retrain if labels are new, count what is new, and publish the totals.

    With `season`, only that season is counted. The result is metrics.json. What went wrong
    without stopping the run, such as a failed image or training, is among its "problems".
    """
    events: list[Event] = []
    try:
        with listening(lambda event: events.append(event) if event.kind == "run" else None):
            return run_study("season", study, out, overrides, cluster, season=str(season))
    except WildtallyError as error:
        if not events:
            raise
        from wildtally.tracking.runs import Run, has_finished, own_tags

        # Kubeflow calls a run failed if any task was, even where the totals were published.
        if not has_finished(run := Run(events[0].text)):
            raise WildtallyError(own_tags(run).get("error", str(error))) from None
        folder = results_of("season", load_study(study, overrides).name, out)
        metrics = read_json(folder / METRICS)
        cause = f"a step crashed: see {error.log}" if isinstance(error, CrashError) else str(error)
        if not any(cause in problem for problem in metrics["problems"]):
            metrics["problems"].append(cause)
        return {**metrics, "report": str(folder / REPORT)}


@snapshot()
def validate(
    study: str | AnyPath, *, out: str | AnyPath | None = None, overrides: Sequence[str] = ()
) -> dict[str, Any]:
    """Check a study's images and labels, and write `out`/validation.html."""
    from wildtally.datasets.validation import validate_study
    from wildtally.reports.validation import VALIDATION_FILE, validation_report

    loaded = load_study(study, overrides)
    validation = validate_study(loaded)
    report = results_of("train", loaded.name, out) / VALIDATION_REPORT
    with publishing(report.parent, VALIDATION_FILE) as draft:
        validation_report(loaded.name, validation).write(draft / report.name)
    dataset = validation.dataset
    return {
        "valid": dataset is not None,
        "errors": list(validation.errors),
        "warnings": list(dataset.warnings) if dataset else [],
        "images": len(dataset.images) if dataset else None,
        "animals": int(dataset.images["count"].sum()) if dataset else None,
        "passed_over": list(validation.passed_over),
        "report": str(report),
    }
