"""The real MLflow server, with authentication, on PostgreSQL and S3."""

import re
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
