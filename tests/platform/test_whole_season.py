"""Train, promote and season from S3 with the real services, each of which goes away for 30 s."""

import json
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wildtally
from wildtally.kubeflow.pipelines import compiled
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.storage.paths import S3Path
from wildtally.storage.transfers import download, upload
from wildtally.tracking.client import connect

OUTAGE_S = 30
MANY = 1003
FOLDER = S3Path("wildtally", "île aux phoques")
SETTINGS = """\
model: {pretrained: false}
training: {epochs: 15, augmentation: {scale: 0}}
surveys: "archive/{season}/{site}/{survey}/*.png"
season: {quiet_minutes: 0}
"""


def make_archive(folder):
    """Two surveys, one of which takes more than a page to list."""
    photos = [np.array(Image.open(path)) for path in sorted(folder.glob("new-survey/*"))]
    for survey, size in {"2024/cape/june": 12, "2025/cape/june": MANY}.items():
        (target := folder / "archive" / survey).mkdir(parents=True)
        for number in range(size):
            pixels = photos[number % len(photos)].copy()
            pixels[0, 0] = *divmod(number, 256), size % 256
            Image.fromarray(pixels).save(target / f"{number:04}.png")


def command(*arguments, outages):
    """Run it, and stop each server for a while once the line that it waits for is printed."""
    said = []
    line = [Path(sys.executable).with_name("wildtally"), *arguments, "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        for text in run.stderr:
            said.append(text)
            for cue in [cue for cue in outages if text.startswith(cue)]:
                (server := outages.pop(cue)).stop()
                time.sleep(OUTAGE_S)
                server.start()
        result = run.stdout.read()
    assert (run.returncode, outages) == (0, {}), "".join(said)
    return json.loads(result), "".join(said)


@pytest.fixture(scope="module")
def done(platform, tmp_path_factory):
    local = tmp_path_factory.mktemp("survey")
    study = make_seal_survey(local, n_photos=96, size_px=64)
    study.write_text(study.read_text() + SETTINGS)
    make_archive(local)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in platform.environment().items():
            patch.setenv(name, value)
        upload(local, FOLDER)
        patch.setenv("WILDTALLY_HOME", str(tmp_path_factory.mktemp("first-machine")))
        trained, training_log = command(
            *("train", f"{FOLDER}/study.yaml", "--out", f"{FOLDER}/run"),
            outages={"Train": platform.mlflow, "Register": platform.postgresql},
        )
        wildtally.promote("demo-seals", 1)
        patch.setenv("WILDTALLY_HOME", str(tmp_path_factory.mktemp("second-machine")))
        season, season_log = command(
            *("season", f"{FOLDER}/study.yaml", "--out", f"{FOLDER}/season"),
            outages={"Count shard": platform.s3},
        )
        download(S3Path(FOLDER.bucket), stored := tmp_path_factory.mktemp("bucket"))
        with connect() as client:
            runs = client.search_runs([client.get_experiment_by_name("demo-seals").experiment_id])
            curve = client.get_metric_history(trained["run_id"], "val_error")
        results = {"trained": trained, "season": season, "runs": runs, "curve": curve}
        logs = {"training_log": training_log, "season_log": season_log}
        yield SimpleNamespace(local=local, stored=stored, **results, **logs)


def test_each_outage_was_met_and_waited_out(done):
    assert done.training_log.count("MLflow does not answer") >= 2
    assert "S3 does not answer" in done.season_log
    assert "Traceback" not in done.training_log + done.season_log


def test_the_outages_lost_no_epoch_and_made_no_second_run_or_version(done):
    pipelines = [(run.data.tags["wildtally.pipeline"], run.info.status) for run in done.runs]
    assert sorted(pipelines) == [("season", "FINISHED"), ("train", "FINISHED")]
    assert len(done.curve) == len({point.step for point in done.curve}) == 15
    assert [(it.version, it.champion) for it in wildtally.list_models("demo-seals")] == [(1, True)]
    assert done.trained["test"]["r2"] > 0.3


def test_the_season_has_the_same_counts_as_local_files_give(done, tmp_path):
    assert done.season["problems"] == []
    for row in done.season["totals"]:
        photos = done.local / "archive" / row["season"]
        local = wildtally.count("demo-seals", photos, out=tmp_path / row["season"])
        (table,) = (done.stored / FOLDER.key / "season").rglob(f"{row['season']}_*/*/counts.csv")
        ours, theirs = pd.read_csv(table), pd.read_csv(tmp_path / row["season"] / "counts.csv")
        assert list(ours["count"]) == list(theirs["count"])
        assert ours["image"].str.startswith(f"{FOLDER}/archive/").all()
        assert row["total"] == pytest.approx(local["total"], abs=0.01)
    assert (len(done.season["totals"]), len(ours)) == (2, MANY)


def test_no_secret_is_in_a_pipeline_a_parameter_a_log_or_an_artifact(done, platform):
    files = [*done.stored.rglob("*"), *compiled("train").parent.iterdir()]
    assert any(file.name == "MLmodel" for file in files)
    texts = [done.training_log, done.season_log, *(str(run.to_dictionary()) for run in done.runs)]
    contents = [*map(str.encode, texts), *(file.read_bytes() for file in files if file.is_file())]
    for secret in platform.passwords.values():
        assert not any(secret.encode() in content for content in contents)
