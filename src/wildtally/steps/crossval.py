"""Leave one site out: plan the folds, train and judge each, and bring them together."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

from wildtally.datasets.dataset import Dataset
from wildtally.datasets.splits import NothingUnseenError, hold_out_site
from wildtally.errors import WildtallyError
from wildtally.progress import concerning, note
from wildtally.reports.crossval import Fold, assess_folds
from wildtally.reports.page import Report, counted
from wildtally.steps.lifecycle import (
    conclude,
    failing,
    for_kubeflow,
    output_folder,
    retried_step_of,
    step_of,
)
from wildtally.storage.files import read_json, write_json
from wildtally.storage.threads import share_cores
from wildtally.study.loading import study_of
from wildtally.study.settings import Study
from wildtally.tasks.assessment import assess_once
from wildtally.tracking.runs import new_epoch_logger, resume_or_start_child
from wildtally.training.train import train_bundle


def plan_folds(run_id: str, dataset: Path) -> list[int]:
    with step_of(run_id, "Plan the folds"):
        folds = _folds(checked := Dataset.load(dataset))
        sites = {site for site in {fold.site for fold in folds} if _can_judge(checked, site)}
        if not (indices := [index for index, fold in enumerate(folds) if fold.site in sites]):
            raise WildtallyError("`model.start_from` leaves no site to judge on: go without it")
        note(counted(len(indices), "fold"))
    return indices


def _can_judge(dataset: Dataset, site: str) -> bool:
    try:
        return not dataset.parent or bool(hold_out_site(dataset, site))
    except NothingUnseenError as error:
        note(f"There is no fold without {site}: {error}")
        return False


def fit_fold(run_id: str, dataset: Path, index: int, result: Path) -> None:
    checked = Dataset.load(dataset)
    folds = _folds(checked)
    share_cores(len(folds))
    fold, study = folds[index], checked.study
    name = _fold_name(study, fold)
    with (
        concerning(name),
        retried_step_of(run_id, "Train and evaluate", task=name) as parent,
        failing(resume_or_start_child(parent, name)) as run,
    ):
        run.log_params({"held_out": fold.site, "labels": fold.labels, "repeat": fold.repeat})
        data = hold_out_site(replace(checked, study=_fold_study(study, fold)), fold.site)
        judged, _ = assess_once(data, train_bundle(data, on_epoch=new_epoch_logger(run)))
        run.log_metrics({"test": judged.metrics["test"]})
        write_json(result, {"index": index, "fold": asdict(replace(fold, metrics=judged.metrics))})
        run.end("FINISHED")


def summarise_folds(
    run_id: str, dataset: Path, results: Sequence[Path], output_uri: str, page: Path
) -> dict[str, float]:
    with step_of(run_id, "Summarise") as run:
        stored = sorted(map(read_json, results), key=lambda result: result["index"])
        judged = assess_folds([Fold(**result["fold"]) for result in stored])
        run.log_metrics({"test": judged.metrics["test"]})
        name = study_of(dataset).name
        report = Report(
            title=f"{name}: leave one site out",
            subtitle="Each site is counted by a model that has never seen it.",
            headlines=judged.headlines,
            sections=judged.sections,
        )
        conclude(run, output_folder("crossval", name, output_uri), report, judged.metrics, page)
    return for_kubeflow(judged.metrics["test"])


def _folds(dataset: Dataset) -> list[Fold]:
    study, sites = dataset.study, sorted(dataset.images["site"].unique())
    if len(sites) < 2 or "" in sites:
        raise WildtallyError("to leave one site out, every image needs a `site`, of two or more")
    own = study.training.labels or study.ground_truth
    label_sets = list(dict.fromkeys(study.crossval.labels or [own]))
    label_sets.sort(key=lambda labels: labels != own)
    plan = product(label_sets, range(study.crossval.repeats), sites)
    return [Fold(site, labels, repeat, {}) for labels, repeat, site in plan]


def _fold_study(study: Study, fold: Fold) -> Study:
    labels = fold.labels if study.crossval.labels else study.training.labels
    # The folds are already spread over the cluster, so each keeps to one node.
    training = study.training.model_copy(update={"labels": labels, "nodes": 1})
    return study.model_copy(update={"training": training, "seed": study.seed + fold.repeat})


def _fold_name(study: Study, fold: Fold) -> str:
    labels = f", {fold.labels}" if study.crossval.labels else ""
    repeat = f", repeat {fold.repeat + 1}" if study.crossval.repeats > 1 else ""
    return f"Without {fold.site}{labels}{repeat}"
