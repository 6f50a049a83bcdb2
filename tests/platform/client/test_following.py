import json

import pytest

from tests.standin.serving import befalling
from wildtally import Cluster, season, train
from wildtally.errors import WildtallyError
from wildtally.storage.files import write_json

METRICS = {
    "test": {"mae": 1.5},
    "intervals": {},
    "model_uri": "models:/seals/3",
    "promoted": True,
    "reason": "It is the first.",
    "problems": [],
}


def nodes(**states):
    """As Argo has them, with a driver and an executor for each task."""
    listed = [("root", "RUNNING"), ("root-driver", "SUCCEEDED")]
    for name, state in states.items():
        name = name.replace("_", "-")
        listed += [(f"{name}-driver", "SUCCEEDED"), (name, state), ("executor(0)", "FAILED")]
    return listed


def ending(state, tasks, results=None):
    yield "PENDING", []
    yield "RUNNING", nodes(validate="RUNNING")
    if results:
        write_json(results / "metrics.json", METRICS)
    yield state, tasks


def test_a_followed_run_shows_its_tasks_and_then_its_results(wildtally, server, study, store):
    done = nodes(validate="SUCCEEDED", run_trials="SKIPPED", plan_gpus="SUCCEEDED")
    server.kubeflow.states = ending("SUCCEEDED", done, store / "runs/seals")
    server.mishap = befalling("GetRun", None, "unheard", 502, 500)
    code, out, err = wildtally("train", study, "--cluster", server.url, "--follow")
    assert code == 0
    assert [line for line in err.splitlines() if line[0] != " "][1:] == ["Validate", "Plan gpus"]
    assert "/#/runs/details/" in err
    assert "models:/seals/3 is the champion" in out
    assert f"Report: {store}/runs/seals/report.html" in out


def test_results_out_of_reach_leave_the_link(wildtally, server, study):
    server.kubeflow.states = ending("SUCCEEDED", [])
    code, out, _ = wildtally("season", study, "--cluster", server.url, "--follow", "--json")
    assert (code, set(json.loads(out))) == (0, {"kubeflow_run", "kubeflow_url", "state"})


@pytest.mark.parametrize(
    ("state", "tasks", "said"),
    [
        ("FAILED", nodes(validate="SUCCEEDED", fit="FAILED"), "the task 'fit' failed"),
        ("FAILED", [("split-driver", "FAILED")], "the task 'split' failed"),
        ("FAILED", [], "the run failed"),
        ("CANCELED", [], "the run was cancelled"),
    ],
)
def test_a_failed_run_exits_1_and_names_its_task(wildtally, server, study, state, tasks, said):
    server.kubeflow.states = ending(state, tasks)
    code, out, err = wildtally("train", study, "--cluster", server.url, "--follow")
    assert (code, out) == (1, "")
    assert f"Error: {said}\nIts log is at {server.url}/#/runs/details/" in err


def test_the_failed_steps_own_message_is_fetched_from_mlflow(server, study, tmp_path, monkeypatch):
    from wildtally.tracking.runs import Run, blame

    def failing():
        monkeypatch.setenv("WILDTALLY_KUBEFLOW_RUN", server.kubeflow.all("run")[0]["run_id"])
        blame(Run.start("seals", pipeline="train"), "Validate", "a.jpg is truncated", final=True)
        yield "FAILED", nodes(validate="FAILED")

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)
    server.kubeflow.states = failing()
    with pytest.raises(WildtallyError, match=r"'validate' failed: a\.jpg is truncated"):
        train(study, cluster=Cluster(server.url, follow=True))


def test_a_failed_season_gives_totals_only_if_it_published_them(server, study, s3):
    cluster, tasks = Cluster(server.url, follow=True), nodes(count_shard="FAILED")
    server.kubeflow.states = ending("FAILED", tasks, s3 / "out")
    [problem] = season(study, out=s3 / "out", cluster=cluster)["problems"]
    assert problem.startswith("the task 'count-shard' failed")
    server.kubeflow.states = ending("FAILED", tasks)
    with pytest.raises(WildtallyError, match="'count-shard' failed"):
        season(study, out=s3 / "out", cluster=cluster)


def test_a_seasons_own_check_adds_no_problem(server, study, s3):
    server.kubeflow.states = ending("FAILED", nodes(check_season="FAILED"), s3 / "out")
    result = season(study, out=s3 / "out", cluster=Cluster(server.url, follow=True))
    assert (result["state"], result["problems"]) == ("FAILED", METRICS["problems"])


def test_ctrl_c_leaves_the_run_going_and_says_so(wildtally, server, study, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("wildtally.kubeflow.runs._events", interrupt)
    code, _, err = wildtally("train", study, "--cluster", server.url, "--follow")
    assert code == 130
    assert "The run goes on" in err
    assert server.operations[-1] == "GetRun"


def test_a_server_that_stays_away_leaves_the_run_going(server, study, monkeypatch):
    monkeypatch.setenv("WILDTALLY_PATIENCE_S", "0.2")
    server.mishap = lambda operation: 503 if operation == "GetRun" else None
    with pytest.raises(WildtallyError, match="The run was not stopped"):
        train(study, cluster=Cluster(server.url, follow=True))
