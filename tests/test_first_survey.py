"""The commands of docs/first-survey.md as they stand there, and what they leave behind."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from tests.services import free_port, missing
from wildtally.models.backbones import backbone_named
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.study.loading import load_study
from wildtally.tracking.client import connect

pytestmark = pytest.mark.pipeline

MANUAL = Path(__file__).parents[1] / "docs" / "first-survey.md"
EPOCHS = 8
# Every Python process of the run loads this. It refuses the network, and notes who asked.
WATCH = """
import os, sys

def note(text):
    with open(os.environ["SOCKET_LOG"], "a") as log:
        print(text, file=log)

def watch(event, arguments):
    connects = event == "socket.connect" and isinstance(arguments[1], tuple)
    if connects or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        note(f"{event} {arguments}")
        raise OSError("no network")

note("watching")
sys.addaudithook(watch)
"""


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    # The name holds what kfp, a shell and a database URI would each like to read.
    folder = tmp_path_factory.mktemp("manual") / "python3 île's $HOME 100%?"
    study = make_seal_survey(folder, n_photos=96, size_px=96)
    study.write_text(f"{study.read_text()}training: {{epochs: {EPOCHS}}}\n")
    backbone_named(load_study(study).model.encoder).build(bands=3, strides=[2], pretrained=True)
    (folder.parent / "sitecustomize.py").write_text(WATCH)
    watched = {"PYTHONPATH": str(folder.parent), "SOCKET_LOG": str(folder.parent / "sockets.txt")}
    script = "".join(re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("WILDTALLY_HOME")
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        done = subprocess.run(
            ["sh", "-ec", script], env=os.environ | watched, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        (folder.parent / "stderr.txt").write_text(done.stderr)
        yield folder


def test_a_model_is_trained_promoted_and_counts(survey):
    metrics = json.loads((survey / "run/metrics.json").read_text())
    assert (metrics["model_uri"], metrics["promoted"]) == ("models:/demo-seals/1", True)
    assert {"mae", "rmse", "r2", "total_bias"} <= set(metrics["test"])
    assert metrics["test"]["r2"] > 0.5
    summary = json.loads((survey / "counts/summary.json").read_text())
    assert (summary["model_uri"], summary["images"]) == (metrics["model_uri"], 12)
    assert len((survey / "counts/recount.csv").read_text().splitlines()) == 1 + 8
    assert not list(survey.glob(".wildtally/pipelines/*"))


def test_the_pipeline_is_one_mlflow_run_with_all_that_made_it(survey):
    metrics = json.loads((survey / "run/metrics.json").read_text())
    with connect() as client:
        (run,) = client.search_runs([client.get_experiment_by_name("demo-seals").experiment_id])
        curve = client.get_metric_history(run.info.run_id, "val_error")
        logged = {artifact.path for artifact in client.list_artifacts(run.info.run_id)}
    assert (run.info.run_id, run.info.status) == (metrics["run_id"], "FINISHED")
    assert {"training.epochs", "data.digest", "data.split_digest"} <= set(run.data.params)
    assert run.data.metrics["test.mae"] == metrics["test"]["mae"]
    assert len(curve) == EPOCHS
    assert {"report.html", "figures", "split"} <= logged


def test_with_cached_weights_nothing_opens_a_connection(survey):
    lines = (survey.parent / "sockets.txt").read_text().splitlines()
    assert set(lines) == {"watching"}
    # One for each command and its pipeline. The steps are forked, and keep the hook.
    assert len(lines) > 5


def test_the_terminal_shows_none_of_the_libraries_chatter(survey):
    assert not re.search(r"INFO|WARNING|Warning:|it/s", (survey.parent / "stderr.txt").read_text())


def browse(url, profile):
    """The page once its scripts have run. The browser can reach loopback alone."""
    if not (chromium := shutil.which("chromium")):
        missing("no chromium on the PATH")
    options = [
        *("--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *["--no-sandbox"] * (os.geteuid() == 0),
        *(f"--user-data-dir={profile}", "--window-size=1600,1000", "--virtual-time-budget=20000"),
    ]
    command = [chromium, *options, "--dump-dom", url]
    return subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout


def answers(address):
    with suppress(OSError), urllib.request.urlopen(address):
        return True
    return False


def comes_to(condition):
    deadline = time.monotonic() + 120
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return met


def test_a_browser_shows_the_report_and_finds_the_champion_in_mlflow(survey, tmp_path):
    report = browse((survey / "run/report.html").as_uri(), tmp_path)
    assert "Promoted to champion" in report
    assert set(re.findall(r'(?:src|href)="(\w+):', report)) == {"data"}

    address = f"http://127.0.0.1:{(port := free_port())}"
    with subprocess.Popen(
        ["wildtally", "ui", "--port", str(port)], stderr=subprocess.PIPE, text=True
    ) as ui:
        try:
            link = next(filter(None, (re.search(r"http://\S+", line) for line in ui.stderr)))[0]
            assert comes_to(lambda: answers(link))
            assert not answers(f"{address}/api/2.0/mlflow/registered-models/search")
            page = browse(f"{link.partition('#')[0]}#/models/demo-seals", tmp_path)
        finally:
            ui.kill()
    assert comes_to(lambda: not answers(link))
    assert "Version 1" in page
    assert "champion" in page
