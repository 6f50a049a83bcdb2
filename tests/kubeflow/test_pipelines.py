"""Whole pipelines, through the command that users call."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.storage.test_processes import is_alive
from wildtally.kubeflow.local import close_abandoned
from wildtally.onboarding.synthetic.albatrosses import make_albatross_survey
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.storage.ownership import MANIFEST
from wildtally.tracking.client import connect

pytestmark = pytest.mark.pipeline

WILDTALLY = Path(sys.executable).with_name("wildtally")
QUICK = ["--set", "model.pretrained=false", "--set", "training.epochs=15"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A place whose name holds what kfp, a shell and a database URI would each like to read."""
    folder = tmp_path / "python3 île's $HOME 100%?"
    folder.mkdir()
    (folder / "select.py").write_text("raise SystemExit('a file of the user was imported')")
    monkeypatch.chdir(folder)
    monkeypatch.delenv("WILDTALLY_HOME")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return folder


def wildtally(*arguments):
    return subprocess.run([WILDTALLY, *arguments], capture_output=True, text=True, check=False)


def runs(study):
    with connect() as client:
        return client.search_runs([client.get_experiment_by_name(study).experiment_id])


def test_bad_data_stops_the_run_before_training_and_names_the_row(folder):
    make_seal_survey(folder, n_photos=12, size_px=64)
    next(folder.glob("photos/*_0003.jpg")).unlink()
    failed = wildtally("train", "study.yaml", "--out", "run")
    assert failed.returncode == 1
    assert "row 4" in failed.stderr
    assert "_0003.jpg" in failed.stderr
    assert "Traceback" not in failed.stderr
    assert {path.name for path in Path("run").iterdir()} == {MANIFEST, "validation.html"}
    assert [run.info.status for run in runs("demo-seals")] == ["FAILED"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_a_stopped_pipeline_leaves_no_process_and_no_open_run(folder, how):
    make_seal_survey(folder, n_photos=24, size_px=64)
    command = [WILDTALLY, "train", "study.yaml", "--out", "run", *QUICK]
    # A shell has its background jobs ignore Ctrl-C, and the tests may be one.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        next(line for line in process.stderr if line.startswith("Split"))
        descendants = psutil.Process(process.pid).children(recursive=True)
        os.kill(process.pid, how)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert descendants
    deadline = time.monotonic() + 30
    while any(map(is_alive, descendants)):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    if how == signal.SIGKILL:
        close_abandoned()
    assert [run.info.status for run in runs("demo-seals")] == ["KILLED"]
    assert not Path("run/metrics.json").exists()


def test_crossval_leaves_each_site_out_in_a_run_of_its_own(folder):
    make_albatross_survey(folder, n_islands=2, size_px=512)
    settings = ["--set", "model.pretrained=false", "--set", "training={epochs: 2, crop_px: 64}"]
    done = wildtally("crossval", "study.yaml", "--out", "folds", "--labels", "mixed", *settings)
    assert done.returncode == 0, done.stderr
    metrics = json.loads(Path("folds/metrics.json").read_text())
    folds = [(fold["site"], fold["labels"]) for fold in metrics["folds"]]
    assert folds == [("island1", "mixed"), ("island2", "mixed")]
    assert metrics["map"] == pytest.approx(
        sum(f["metrics"]["test"]["ap"] for f in metrics["folds"]) / 2
    )
    parents = [run.data.tags.get("mlflow.parentRunId") for run in runs("demo-albatrosses")]
    assert sorted(parents, key=bool) == [None, metrics["run_id"], metrics["run_id"]]
    assert {run.info.status for run in runs("demo-albatrosses")} == {"FINISHED"}
