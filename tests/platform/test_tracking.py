"""The real MLflow server, with authentication, on PostgreSQL and S3."""

import os
import re
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

from tests.faults import first, proxy_for
from wildtally import list_models, promote, rollback
from wildtally.errors import WildtallyError
from wildtally.models.bundle import Bundle
from wildtally.steps.lifecycle import link_to_run
from wildtally.tracking.client import connect
from wildtally.tracking.lease import ModelLease, champion_lease
from wildtally.tracking.registration import register
from wildtally.tracking.registry import fetch
from wildtally.tracking.runs import Run

STORED = Path(__file__).parents[1] / "stored/format-1"
pytestmark = pytest.mark.usefixtures("on_platform")


@pytest.fixture
def name():
    return f"seals-{uuid.uuid4().hex[:6]}"


@pytest.fixture
def proxy(on_platform, monkeypatch):
    with proxy_for(on_platform.mlflow.url) as proxy:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy.url)
        yield proxy


def add(name, task):
    return register(name, Bundle.load(STORED / task), run_id=Run.start(name, pipeline="train").id)


@pytest.mark.parametrize(
    "path", ["", "api/2.0/mlflow/registered-models/search", "api/2.0/mlflow-artifacts/artifacts"]
)
def test_a_request_without_credentials_is_refused(platform, path):
    assert requests.get(f"{platform.mlflow.url}/{path}").status_code == 401


def test_a_wrong_password_is_answered_with_what_to_set(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "a wrong password")
    with pytest.raises(WildtallyError, match="set MLFLOW_TRACKING_USERNAME and"):
        list_models()


def test_with_every_kind_of_reply_lost_once_nothing_is_made_twice(proxy, name):
    seen = set()

    def is_new(method, path):
        kind = method, re.sub(r"\?.*", "", path)
        return kind not in seen and not seen.add(kind)

    proxy.loses_reply = is_new
    promote(name, add(name, "regression"))
    lost = {path.rpartition("mlflow/")[2] for _, path in seen}
    assert {"runs/create", "model-versions/create", "logged-models"} <= lost
    with fetch(name) as (bundle, _):
        assert bundle.digest() == Bundle.load(STORED / "regression").digest()
    with connect() as client:
        experiment = [client.get_experiment_by_name(name).experiment_id]
        (run,) = client.search_runs(experiment)
        (logged,) = client.search_logged_models(experiment)
        outputs = client.get_run(run.info.run_id).outputs.model_outputs
    assert [output.model_id for output in outputs] == [logged.model_id]
    assert [(it.version, it.champion) for it in list_models(name)] == [(1, True)]


def test_a_request_that_never_arrived_is_made_again(proxy, name):
    proxy.refuses = first(2, "POST", "/create")
    assert add(name, "regression") == 1


def test_promotions_at_once_leave_a_line_that_can_be_rolled_back(name):
    versions = [add(name, task) for task in ("regression", "detection")]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda version: promote(name, version), versions))
    (champion,) = (it.version for it in list_models(name) if it.champion)
    assert {champion, rollback(name).version} == {1, 2}


def test_a_laptop_that_knows_only_mlflow_waits_for_the_gate(name, monkeypatch, tmp_path):
    version = add(name, "regression")
    laptop = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith(("AWS_", "WILDTALLY_"))
    }
    command = [sys.executable, "-c", f"import wildtally; wildtally.promote({name!r}, {version})"]
    with champion_lease(name) as confirm:
        promoting = subprocess.Popen(command, env=laptop, cwd=tmp_path, stderr=subprocess.PIPE)
        assert any(b"Waiting for another run" in line for line in promoting.stderr)
        confirm()
        assert not list_models(name)[0].champion
    promoting.communicate()
    assert (promoting.returncode, list_models(name)[0].champion) == (0, True)


def test_the_lease_has_one_holder_at_a_time_and_leaves_no_tag(name):
    add(name, "regression")
    inside = []

    def hold(_):
        with ModelLease(client, name, term_s=10) as held:
            inside.append(held)
            held.confirm()
            return inside.pop() is held and not inside

    with connect() as client, ThreadPoolExecutor(3) as pool:
        assert all(pool.map(hold, range(6)))
        assert not client.get_registered_model(name).tags


def test_a_holder_that_falls_silent_loses_the_lease_and_learns_of_it(name):
    add(name, "regression")
    with connect() as client, ModelLease(client, name, term_s=3600) as silent:
        with ModelLease(client, name, term_s=0.1):
            pass
        with pytest.raises(WildtallyError, match="another run took over"):
            silent.confirm()


def test_ending_a_run_prints_nothing_that_would_spoil_json(name, capsys):
    Run.start(name, pipeline="train").end("KILLED")
    assert capsys.readouterr().out == ""


def test_the_two_runs_link_to_each_other(platform, name, monkeypatch, tmp_path):
    monkeypatch.setenv("WILDTALLY_KUBEFLOW_RUN", "4f2a")
    monkeypatch.setenv("WILDTALLY_KUBEFLOW_URL", "https://kubeflow.example/pipeline/")
    run_id = link_to_run(Run.start(name, pipeline="train").id, tmp_path / "link")
    with connect() as client:
        run = client.get_run(run_id)
    assert run.data.tags["wildtally.kubeflow_run"] == "4f2a"
    note = run.data.tags["mlflow.note.content"]
    assert note.endswith("(https://kubeflow.example/pipeline/#/runs/details/4f2a)")
    page = f"{platform.mlflow.url}/#/experiments/{run.info.experiment_id}/runs/{run_id}"
    assert (tmp_path / "link").read_text().endswith(f"]({page})")
