"""Reruns, kills, overlapping runs, promotions and rollbacks, on three seasons."""

import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from wildtally.counting.count import count
from wildtally.seasons.shards import count_shard
from wildtally.seasons.store import SeasonStore
from wildtally.steps import season as steps
from wildtally.tracking import registry
from wildtally.tracking.client import connect
from wildtally.tracking.registration import register
from wildtally.tracking.runs import Run

KILLED_IN_THE_THIRD_SURVEY = """
import os, signal, sys
from pathlib import Path
from wildtally.counting import count as counting
from wildtally.seasons.shards import count_shard

rows, count_row = [], counting.count_row
def fatal(*arguments):
    rows.append(count_row(*arguments))
    return os.kill(os.getpid(), signal.SIGKILL) if len(rows) == 8 else rows[-1]
counting.count_row = fatal
count_shard(Path(sys.argv[1]), 0, Path(sys.argv[2]))
"""


def totals(archive):
    return (archive.out / "totals.csv").read_text()


@pytest.mark.parametrize("combine", ["mean", "max"])
def test_repeat_surveys_are_combined_and_an_unsurveyed_site_is_missing(archive, combine):
    archive.run(f"season.combine={combine}")
    a, b = (
        count(archive.bundle.folder, folder, out=archive.folder / folder.name)["total"]
        for folder in sorted(archive.folder.glob("archive/2024/cape/*"))
    )
    rows = archive.rows()
    assert min(a, b) > 1
    expected = (a + b) / 2 if combine == "mean" else max(a, b)
    assert float(rows["2024/cape"]["total"]) == pytest.approx(expected, abs=0.01)
    assert (rows["2024/cape"]["surveys"], rows["2024/cape"]["basis"]) == ("2", "sum over photos")
    assert (rows["2024/bay"]["total"], rows["2024/bay"]["status"]) == ("", "missing")
    assert rows["2024/cape"]["model_digest"] == archive.bundle.digest()
    assert rows["2024/cape"]["training_data_digest"] == archive.bundle.card.data_digest
    assert len({row["imagery_digest"] for row in rows.values()}) == len(rows) == 6


def test_a_rerun_counts_only_what_is_new(archive, inferred):
    archive.run()
    first = totals(archive)
    assert len(inferred) == 18
    inferred.clear()
    for photo in archive.folder.glob("archive/2023/**/*.jpg"):
        photo.touch()
    assert archive.run().plan.shards == []
    assert (inferred, totals(archive)) == ([], first)

    new = archive.add("2025/bay/b")
    archive.run()
    assert inferred == sorted(map(str, new.iterdir()))


def test_a_shard_lists_the_whole_archive_once_and_not_for_each_survey(archive, monkeypatch):
    plan, planned = archive.plan("season.shards=1")
    patterns, find = [], SeasonStore._find
    monkeypatch.setattr(SeasonStore, "_find", lambda *call: patterns.append(call[1]) or find(*call))
    count_shard(planned, 0, archive.out)
    assert len(archive.count_folders()) == len(plan.surveys) == 6
    assert sum(pattern.startswith("counts/*/") for pattern in patterns) == 1


def test_a_kill_in_the_middle_and_a_rerun_give_the_same_totals(archive, inferred):
    archive.run()
    undisturbed = totals(archive)
    shutil.rmtree(archive.out)
    inferred.clear()

    _, planned = archive.plan("season.shards=1")
    command = [sys.executable, "-c", KILLED_IN_THE_THIRD_SURVEY, planned, archive.out]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert len(list(archive.out.glob("counts/*/.partial-*"))) == 1
    assert not (archive.out / "totals.csv").exists()

    archive.run()
    assert totals(archive) == undisturbed
    assert len(inferred) == 12
    assert not list(archive.out.rglob(".partial-*"))


def test_two_overlapping_runs_record_nothing_twice(archive, inferred):
    plans = [archive.plan(), archive.plan()]
    assert all(sum(map(len, plan.shards)) == 6 for plan, _ in plans)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda planned: archive.finish(*planned), plans))
    assert len(inferred) == len(set(inferred)) == 18
    assert len(archive.count_folders()) == 6
    assert len(totals(archive).splitlines()) == 1 + 6


def test_a_run_that_ends_late_does_not_bring_back_the_former_champion(archive, other_bundle):
    slow = archive.plan()
    archive.run(bundle=other_bundle, version=2)
    newest = totals(archive)
    archive.finish(*slow)
    assert totals(archive) == newest
    assert "models:/seals/1" in next(archive.out.glob("series/v1-*/totals.csv")).read_text()


def test_a_run_that_ends_late_adds_its_counts_and_drops_no_newer_survey(archive):
    slow = archive.plan()
    archive.add("2026/bay/a")
    archive.run(season="2026")
    archive.finish(*slow)
    assert {row["status"] for row in archive.rows("survey-totals.csv").values()} == {"complete"}
    assert "2026/bay" in archive.rows()


def test_one_season_alone_never_stands_beside_another_models_totals(
    archive, other_bundle, inferred
):
    archive.run()
    inferred.clear()
    series = archive.run(bundle=other_bundle, version=2, season="2025")
    assert len(inferred) == 6
    assert all("/2025/" in image for image in inferred)
    assert series.problems == []
    rows = archive.rows()
    assert (rows["2023/bay"]["total"], rows["2023/bay"]["status"]) == ("", "not counted")
    assert {row["model_uri"] for row in rows.values() if row["total"]} == {"models:/seals/2"}


def test_a_failed_shard_costs_only_its_own_surveys(archive):
    plan, planned = archive.plan("season.shards=2")
    count_shard(planned, 0, archive.out)
    series = archive.finish(plan.model_copy(update={"shards": []}), planned)
    assert len(series.problems) == len(plan.shards[1])
    assert [survey.total is not None for survey in series.surveys] == [
        index in plan.shards[0] for index in range(6)
    ]


def test_a_promotion_reprocesses_the_archive_and_a_rollback_restores_the_series(
    archive, other_bundle, inferred, monkeypatch
):
    monkeypatch.setenv("WILDTALLY_HOME", str(archive.folder / "workspace"))
    study, out = (str(archive.study), "season.retrain=false"), str(archive.out)

    def run_steps():
        inferred.clear()
        run_id = steps.open_season(*study, out, "")
        assert steps.find_labels(run_id, *study, out) == ""
        for shard in steps.plan_season(run_id, *study, out, "", plan := archive.folder / run_id):
            steps.count_shard(plan, shard, out)
        steps.publish_season(run_id, plan, out, plan / "page.html")
        return totals(archive)

    def promote(bundle):
        trained = Run.start("seals", pipeline="train")
        registry.promote("seals", register("seals", bundle, run_id=trained.id))

    monkeypatch.setattr(steps, "share_cores", lambda width: None)
    promote(archive.bundle)
    first = run_steps()
    promote(other_bundle)
    second = run_steps()
    assert len(inferred) == 18
    assert "models:/seals/1" not in second
    assert [row["total"] for row in archive.rows().values()] != [
        line.split(",")[2] for line in first.splitlines()[1:]
    ]
    assert next(archive.out.glob("series/v1-*/totals.csv")).read_text() == first
    assert "change of model, not of population" in (archive.out / "report.html").read_text()

    registry.rollback("seals")
    assert run_steps() == first
    assert (inferred, len(archive.count_folders())) == ([], 12)
    assert next(archive.out.glob("series/v2-*/totals.csv")).read_text() == second

    run_id = json.loads((archive.out / "metrics.json").read_text())["run_id"]
    with connect() as client:
        run, files = client.get_run(run_id), client.list_artifacts(run_id)
    assert run.info.status == "FINISHED"
    assert {"totals.csv", "report.html"} <= {file.path for file in files}
    assert run.data.metrics["total.bay.2023"] == float(archive.rows()["2023/bay"]["total"])
    assert "total.bay.2024" not in run.data.metrics
