"""A season: look for new labels, fix a model, count what is new in shards, and publish."""

import shlex
from contextlib import ExitStack
from pathlib import Path
from shutil import copyfile

from wildtally.errors import StoreError, WildtallyError
from wildtally.progress import note
from wildtally.reports.page import counted, named
from wildtally.seasons.archive import list_surveys
from wildtally.seasons.plan import Retraining, SeasonPlan
from wildtally.seasons.store import SeasonStore
from wildtally.steps.lifecycle import (
    begin_pipeline,
    failing,
    output_folder,
    publishing,
    step,
    step_of,
)
from wildtally.storage.paths import AnyPath
from wildtally.storage.threads import share_cores
from wildtally.storage.workspace import REPORT, results_of
from wildtally.study.loading import load_study
from wildtally.study.settings import Study
from wildtally.tracking import registry, runs
from wildtally.tracking.runs import Run

TRAINING = "training"


def open_season(study_uri: str, overrides: str, output_uri: str, season: str) -> str:
    """Returns the id of the run."""
    with step("Find the surveys"):
        begin_pipeline()
        study = load_study(study_uri, shlex.split(overrides))
        store = SeasonStore(_results(study.name, output_uri))
        with failing(Run.start(study.name, pipeline="season")) as run:
            run.log_params({**study.model_dump(mode="json"), "only_season": season})
            surveys = list_surveys(study, season=season).surveys
            store.claim()
            seasons = counted(len({place.season for place in surveys}), "season")
            note(f"{counted(len(surveys), 'survey')} in {seasons}")
    return run.id


def find_labels(run_id: str, study_uri: str, overrides: str, output_uri: str) -> str:
    """The folder for a training's results; blank if the gate has judged these labels before.

    A fault here must not end the season's run, so it is left for the training to report.
    """
    with step("Look for new labels"):
        study, run = load_study(study_uri, shlex.split(overrides)), Run(run_id)
        if not study.season.retrain:
            return ""
        from wildtally.datasets.validation import validate_study

        dataset = validate_study(study).dataset
        if dataset and runs.gated(run, dataset.digest):
            run.tag(labels="known")
            note("They are as before, so nothing is trained")
            return ""
        run.tag(labels="new", labels_digest=dataset.digest if dataset else "")
        return str(_results(study.name, output_uri) / TRAINING)


def plan_season(
    run_id: str, study_uri: str, overrides: str, output_uri: str, season: str, planned: Path
) -> list[int]:
    """Returns the numbers of the shards."""
    from wildtally.seasons import shards

    with step_of(run_id, "Fix the model, and find what is new") as run, ExitStack() as stack:
        study = load_study(study_uri, shlex.split(overrides))
        retraining = _retraining(study, run)
        try:
            bundle, uri = stack.enter_context(registry.fetch(study.name))
        except StoreError:
            raise
        except WildtallyError as error:
            raise WildtallyError(_no_champion(error, retraining)) from None
        store = SeasonStore(_results(study.name, output_uri))
        plan = shards.plan_season(
            study, bundle, uri, store, planned, season=season, retraining=retraining
        )
        run.tag(model_uri=uri, retraining=retraining.status)
        note(f"{counted(sum(map(len, plan.shards)), 'survey')} to count with {uri}")
    return list(range(len(plan.shards)))


def count_shard(planned: Path, shard: int, output_uri: str) -> None:
    """A shard that fails leaves the run open, so that the other surveys are still published."""
    plan = SeasonPlan.load(planned)
    share_cores(len(plan.shards))
    from wildtally.seasons import shards

    with step(f"Count shard {shard + 1} of {len(plan.shards)}"):
        shards.count_shard(planned, shard, _results(plan.study, output_uri))


def publish_season(run_id: str, planned: Path, output_uri: str, page: Path) -> None:
    from wildtally.seasons.report import publish

    with step_of(run_id, "Publish the totals") as run:
        plan = SeasonPlan.load(planned)
        with publishing(run, None) as draft:
            series = publish(plan, _results(plan.study, output_uri), draft, run_id=run_id)
            copyfile(draft / REPORT, page)
        figures: dict[str, dict[str, dict[str, float]]] = {}
        for row in series.site_rows():
            # A metric has no room to say that it is incomplete.
            if row["status"] == "complete":
                for name in ("total", "audited_total", "audited_low", "audited_high"):
                    site = figures.setdefault(name, {}).setdefault(named(row["site"]), {})
                    site[row["season"]] = row[name]
        run.log_metrics({**figures, "problems": len(series.problems)})
        run.tag(problem=next(iter(series.problems), ""))
        run.end("FINISHED")


def check_season(run_id: str) -> None:
    with step("Check the run"):
        tags = runs.own_tags(run := Run(run_id))
        if not runs.has_finished(run):
            run.end("FAILED")
            raise WildtallyError(tags.get("error", "nothing was published: a step was killed"))
        if problem := tags.get("problem"):
            note("The totals are published, and their report says what needs attention")
            raise WildtallyError(problem)


def _results(study_name: str, output_uri: str) -> AnyPath:
    """The next run needs the counts, so a season always has a folder."""
    folder = output_folder("season", study_name, output_uri) or results_of("season", study_name, "")
    return folder.absolute()


def _retraining(study: Study, run: Run) -> Retraining:
    """A training that fails hands nothing on, so what became of it is read from MLflow."""
    tags = runs.own_tags(run)
    if not study.season.retrain:
        return Retraining(status="off")
    if tags.get("labels") == "known":
        return Retraining(status="no new labels")
    if tags.get("labels_digest") and (verdict := runs.gated(run, tags["labels_digest"])):
        status = "promoted" if verdict.promoted else "refused"
        return Retraining(status=status, reason=verdict.reason)
    reason = runs.training_error(run) or "a step crashed or was killed"
    return Retraining(status="failed", reason=reason)


def _no_champion(error: WildtallyError, retraining: Retraining) -> str:
    cause = {
        "off": "Train one with `wildtally train`, or let `season.retrain` do so",
        "failed": f"Training one failed: {retraining.reason}",
        "refused": f"The gate refused the model just trained. {retraining.reason}",
    }.get(retraining.status, "")
    return f"nothing was counted, for want of a champion: {error}. {cause}".strip()
