"""MLflow runs whose pods were given no time to close them."""

import pytest

from wildtally import list_schedules
from wildtally.steps.lifecycle import begin_pipeline
from wildtally.tracking.client import connect
from wildtally.tracking.runs import Run


@pytest.fixture
def runs(server, tmp_path, monkeypatch):
    """Open ones, by the state of their Kubeflow run."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)
    made = {"local": Run.start("seals", pipeline="train")}
    for state in ("RUNNING", "FAILED", "CANCELED", "unknown"):
        run_id = (
            state if state == "unknown" else server.kubeflow.add("run", {"state": state})["run_id"]
        )
        monkeypatch.setenv("WILDTALLY_KUBEFLOW_RUN", run_id)
        made[state] = Run.start("seals", pipeline="train")
    return made | {f"{state} fold": made[state].start_child("a") for state in ("RUNNING", "FAILED")}


@pytest.fixture
def in_pod(server, monkeypatch):
    for name in ("WILDTALLY_POD", "WILDTALLY_NAMESPACE"):
        monkeypatch.setenv(name, "kubeflow")
    monkeypatch.setenv("WILDTALLY_STORE", "s3://wildtally/store")
    monkeypatch.setenv("WILDTALLY_KUBEFLOW_API", server.url)


def killed(runs):
    with connect() as client:
        return {
            name for name, run in runs.items() if client.get_run(run.id).info.status == "KILLED"
        }


def test_a_command_closes_only_those_that_kubeflow_says_have_ended(server, runs):
    list_schedules(cluster=server.url)
    assert killed(runs) == {"FAILED", "FAILED fold", "CANCELED"}


def test_the_next_run_closes_them_and_goes_on_if_kubeflow_cannot_say(server, runs, in_pod, capsys):
    server.mishap = lambda operation: 503 if operation == "GetRun" else None
    begin_pipeline()
    assert "may still be open" in capsys.readouterr().err
    assert not killed(runs)
    server.mishap = lambda _: None
    begin_pipeline()
    assert killed(runs) == {"FAILED", "FAILED fold", "CANCELED"}
