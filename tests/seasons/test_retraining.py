"""When a season trains, and what it does when training gives no new champion."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.seasons.plan import SeasonPlan
from wildtally.steps import season as steps
from wildtally.tracking import registry, runs
from wildtally.tracking.client import connect
from wildtally.tracking.registration import register
from wildtally.tracking.runs import Run


def test_without_a_champion_nothing_is_counted_and_the_message_says_why(archive, capsys):
    study = str(archive.study), "name=untrained season.retrain=false", str(archive.out)
    run_id = steps.open_season(*study, "")
    with pytest.raises(SystemExit):
        steps.plan_season(run_id, *study, "", archive.folder / "plan")
    assert "for want of a champion" in (said := capsys.readouterr().err)
    assert "wildtally train" in said
    assert not (archive.out / "totals.csv").exists()


def test_labels_are_trained_on_once_and_a_refusal_leaves_the_champion_to_count(archive):
    labels = pd.read_csv(archive.labelled)
    labels["image"] = [Path(archive.labelled).parent / image for image in labels["image"]]
    labels.to_csv(archive.folder / "labels.csv", index=False)
    study = str(archive.study), "name=refusing images=labels.csv", str(archive.out)
    training = Run.start("refusing", pipeline="train")
    registry.promote("refusing", register("refusing", archive.bundle, run_id=training.id))

    run_id = steps.open_season(*study, "")
    assert steps.find_labels(run_id, *study)
    training.log_params({"data": {"digest": runs.own_tags(Run(run_id))["labels_digest"]}})
    training.tag(promoted="false", reason="It is no better.")
    training.end("FINISHED")
    assert steps.plan_season(run_id, *study, "", archive.folder / "plan") == [0, 1, 2, 3]
    plan = SeasonPlan.load(archive.folder / "plan")
    assert (plan.retraining.status, plan.model.uri) == ("refused", "models:/refusing/1")

    labels.to_csv(archive.folder / "labels.csv", index=False, sep=";")
    assert not steps.find_labels(run_id, *study)
    labels.assign(count=labels["count"] + 1).to_csv(archive.folder / "labels.csv", index=False)
    assert steps.find_labels(run_id, *study)


@pytest.mark.pipeline
def test_the_pipeline_trains_a_first_champion_and_outlives_a_failed_retraining(
    tmp_path, monkeypatch
):
    folder = tmp_path / "python3 île's $HOME"
    study = make_seal_survey(folder, n_photos=96, size_px=64)
    study.write_text(
        study.read_text() + "model: {pretrained: false}\ntraining: {epochs: 15}\n"
        'surveys: "archive/{season}/{site}/*.jpg"\nseason: {quiet_minutes: 0, shards: 2}\n'
    )
    monkeypatch.chdir(folder)
    monkeypatch.delenv("WILDTALLY_HOME")
    photos = iter(sorted(folder.glob("new-survey/*.jpg")))

    def run_after(*places):
        for place in places:
            Path("archive", place).mkdir(parents=True)
            shutil.copy(next(photos), Path("archive", place))
        command = [Path(sys.executable).with_name("wildtally"), "season", "study.yaml", "--json"]
        ended = subprocess.run(command, capture_output=True, text=True, check=False)
        assert ended.stdout, ended.stderr
        return ended.returncode, json.loads(ended.stdout)

    status, first = run_after("2023/007", "2024/007")
    assert (status, first["retraining"]["status"]) == (0, "promoted")
    assert Path("runs/demo-seals/season/training/report.html").exists()

    min(folder.glob("photos/*.jpg")).unlink()
    status, second = run_after("2025/007")
    assert (status, second["model_uri"]) == (1, first["model_uri"])
    (problem,) = second["problems"]
    assert problem.startswith("retraining failed: validation found 1 error")
    assert second["totals"][:2] == first["totals"]
    assert [(row["site"], row["status"]) for row in second["totals"]] == [("007", "complete")] * 3
    with connect() as client:
        runs = client.search_runs([client.get_experiment_by_name("demo-seals").experiment_id])
    assert [(run.data.tags["wildtally.pipeline"], run.info.status) for run in runs] == [
        *[("train", "FAILED"), ("season", "FINISHED")],
        *[("train", "FINISHED"), ("season", "FINISHED")],
    ]
