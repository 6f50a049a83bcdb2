"""The workflows as functions. All but `validate` run a compiled pipeline, here or on a cluster."""

import json
import shlex
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, cast

from wildtally.arguments import public
from wildtally.errors import WildtallyError
from wildtally.kubeflow.cluster import Cluster
from wildtally.kubeflow.local import CrashError, run_locally
from wildtally.kubeflow.pipelines import read_results
from wildtally.progress import Event, listening
from wildtally.results import (
    CrossvalResult,
    RefineResult,
    SeasonResult,
    TrainResult,
    ValidationResult,
)
from wildtally.storage.files import read_json
from wildtally.storage.ownership import publishing
from wildtally.storage.paths import AnyPath
from wildtally.storage.workspace import METRICS, REPORT, VALIDATION_REPORT, results_of
from wildtally.study.inputs import StudyLike, study_file
from wildtally.study.loading import load_study


@public
def train(
    study: StudyLike,
    *,
    out: str | AnyPath | None = None,
    overrides: Sequence[str] = (),
    cluster: str | Cluster | None = None,
) -> TrainResult:
    """Validate, split, train, evaluate, register and gate.

    Args:
        study: A study's file or folder, a `Study`, or a dict of its settings.
        out: The folder for the results. The default is runs/NAME.
        overrides: Changes to the study, such as "training.epochs=3".
        cluster: Kubeflow's address, or a `Cluster`, to submit the run there.

    Returns:
        Its metrics.json, and the path of its "report".

    Example:
        metrics = wildtally.train("study.yaml", out="run", overrides=["training.epochs=3"])
        print(metrics["test"]["mae"], metrics["promoted"])
    """
    return cast(TrainResult, _run_pipeline("train", study, out, overrides, cluster))


@public
def crossval(
    study: StudyLike,
    *,
    out: str | AnyPath | None = None,
    overrides: Sequence[str] = (),
    repeats: int | None = None,
    labels: Sequence[str] = (),
    cluster: str | Cluster | None = None,
) -> CrossvalResult:
    """Leave each site out in turn, to see how a model does where it has never been.

    Args:
        study: A study's file or folder, a `Study`, or a dict of its settings.
        out: The folder for the results. The default is runs/NAME/crossval.
        overrides: Changes to the study, such as "training.epochs=3".
        repeats: Trainings of each fold, each with its own seed.
        labels: Sets of training labels to compare, such as observers' names.
        cluster: Kubeflow's address, or a `Cluster`, to submit the run there.

    Returns:
        Its metrics.json, and the path of its "report".

    Example:
        metrics = wildtally.crossval("study.yaml", repeats=2)
        print(metrics["test"]["mae"], list(metrics["by_site"]))
    """
    chosen = {"repeats": repeats, "labels": list(labels) or None}
    more = [f"crossval.{key}={json.dumps(it)}" for key, it in chosen.items() if it is not None]
    return cast(CrossvalResult, _run_pipeline("crossval", study, out, [*overrides, *more], cluster))


@public
def refine(
    study: StudyLike,
    *,
    out: str | AnyPath | None = None,
    overrides: Sequence[str] = (),
    partial: bool = False,
    cluster: str | Cluster | None = None,
) -> RefineResult:
    """Take back the recount sheets, train if they are complete, and write the next.

    Args:
        study: A study's file or folder, a `Study`, or a dict of its settings.
        out: The folder for the results. The default is runs/NAME/refine.
        overrides: Changes to the study, such as "training.epochs=3".
        partial: Train now, although some rows are still blank.
        cluster: Kubeflow's address, or a `Cluster`, to submit the run there.

    Returns:
        Where refinement stands, and what to do "next". If "trained" is true, all that `train`
        returns is there too.

    Example:
        standing = wildtally.refine("study.yaml")
        print(standing["next"])
    """
    return cast(
        RefineResult, _run_pipeline("refine", study, out, overrides, cluster, partial=partial)
    )


def _run_pipeline(
    pipeline: str,
    study: StudyLike,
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
        "study_uri": str(study_file(study).absolute()),
        "overrides": shlex.join(overrides),
        "output_uri": str(folder.absolute()),
    }
    run_locally(pipeline, {**arguments, **more})
    return read_results(pipeline, folder)


@public
def season(
    study: StudyLike,
    *,
    out: str | AnyPath | None = None,
    overrides: Sequence[str] = (),
    season: str | int = "",
    cluster: str | Cluster | None = None,
) -> SeasonResult:
    """Retrain if labels are new, count what is new, and publish the totals.

    Args:
        study: A study's file or folder, a `Study`, or a dict of its settings.
        out: The folder that keeps the counts from run to run. The default is runs/NAME/season.
        overrides: Changes to the study, such as "training.epochs=3".
        season: Count only this season.
        cluster: Kubeflow's address, or a `Cluster`, to submit the run there.

    Returns:
        Its metrics.json. What went wrong without stopping the run, such as a failed image or
        training, is among its "problems".

    Example:
        archive = "surveys=archive/{season}/{site}/{survey}/*.jpg"
        result = wildtally.season("study.yaml", overrides=[archive])
        print(result["totals"], result["problems"])
    """
    events: list[Event] = []
    try:
        with listening(lambda event: events.append(event) if event.kind == "run" else None):
            return cast(
                SeasonResult,
                _run_pipeline("season", study, out, overrides, cluster, season=str(season)),
            )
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
        return cast(SeasonResult, {**metrics, "report": str(folder / REPORT)})


@public
def validate(
    study: StudyLike, *, out: str | AnyPath | None = None, overrides: Sequence[str] = ()
) -> ValidationResult:
    """Check a study's images and labels, without training.

    Args:
        study: A study's file or folder, a `Study`, or a dict of its settings.
        out: The folder for validation.html. The default is runs/NAME.
        overrides: Changes to the study, such as "training.epochs=3".

    Returns:
        Whether it is "valid", with its "errors" and "warnings".

    Example:
        study = {"name": "seals", "task": "regression", "images": "images.csv"}
        found = wildtally.validate(study)
        assert found["valid"], found["errors"]
    """
    from wildtally.datasets.validation import Validation, validate_study
    from wildtally.evaluation.gate import foreseen_warnings
    from wildtally.reports.validation import VALIDATION_FILE, validation_report

    loaded = load_study(study, overrides)
    checking: AbstractContextManager[Validation]
    if loaded.model.start_from:
        # Only a parent is worth the start of MLflow.
        from wildtally.steps.parent import validated

        checking = validated(loaded, "train")
    else:
        checking = nullcontext(validate_study(loaded))
    with checking as validation:
        if dataset := validation.dataset:
            dataset = replace(dataset, warnings=(*dataset.warnings, *foreseen_warnings(dataset)))
            validation = replace(validation, dataset=dataset)
    report = results_of("train", loaded.name, out) / VALIDATION_REPORT
    with publishing(report.parent, VALIDATION_FILE) as draft:
        validation_report(loaded.name, validation).write(draft / report.name)
    return {
        "valid": dataset is not None,
        "errors": list(validation.errors),
        "warnings": list(dataset.warnings) if dataset else [],
        "images": len(dataset.images) if dataset else None,
        "animals": int(dataset.images["count"].sum()) if dataset else None,
        "passed_over": list(validation.passed_over),
        "report": str(report),
    }
