import json

import pytest

from tests.standin.serving import befalling
from wildtally import Cluster, sync, train
from wildtally.errors import WildtallyError


@pytest.mark.parametrize(
    ("command", "own"),
    [
        (["train"], {}),
        (["crossval", "--repeats", 2], {"overrides": "crossval.repeats=2"}),
        (["refine", "--partial"], {"partial": True}),
        (["season", "--season", 2026, "--gpus", 2], {"season": "2026", "gpus": 2}),
        (["train", "--image", "mine:2"], {"image": "mine:2"}),
        (["train", "--out", "s3://results/a"], {"output_uri": "s3://results/a"}),
    ],
)
def test_a_submission_runs_the_charts_version(wildtally, server, study, chart, command, own):
    versions = sync(chart(), cluster=server.url)["pipelines"]
    code, out, _ = wildtally(*command, study, "--cluster", server.url)
    [run] = server.kubeflow.all("run")
    assert (code, out) == (0, f"Submitted: {server.url}/#/runs/details/{run['run_id']}\n")
    assert run["runtime_config"]["parameters"] == {"study_uri": study, **own}
    assert run["service_account"] == "runner"
    used = run["pipeline_version_reference"]["pipeline_version_id"]
    assert server.kubeflow.stored["pipeline_version"][used]["name"] == versions[command[0]]


def test_without_a_chart_the_pipeline_is_registered_once(server, study):
    runs = {train(study, cluster=server.url)["kubeflow_run"] for _ in range(2)}
    assert runs == set(server.kubeflow.stored["run"])
    assert (len(runs), len(server.kubeflow.all("pipeline_version"))) == (2, 1)


@pytest.mark.parametrize("mishap", ["lost", "late", "unheard", 503])
def test_whatever_befalls_the_request_there_is_one_run(server, study, mishap):
    for _ in range(3):
        earlier = set(server.kubeflow.stored["run"])
        server.mishap = befalling("CreateRun", mishap if len(earlier) == 2 else None)
        started = train(study, cluster=server.url)
        assert set(server.kubeflow.stored["run"]) - earlier == {started["kubeflow_run"]}


def test_a_run_in_doubt_is_named_so_that_it_is_not_sent_twice(server, study):
    server.mishap = befalling("CreateRun", 500)
    with pytest.raises(WildtallyError, match="may have begun: look for 'train seals "):
        train(study, cluster=server.url)
    assert server.operations.count("CreateRun") == 1


def test_many_users_need_a_namespace_and_a_token(wildtally, shared_server, study, tmp_path):
    command = ["train", study, "--cluster", shared_server.url, "--json"]
    assert "--token-file" in wildtally(*command)[2]
    (tmp_path / "token").write_text(f"{shared_server.token}\r\n", encoding="utf-8-sig")
    command += ["--token-file", "token"]
    assert "give yours with --namespace" in wildtally(*command)[2]
    assert "Check --namespace" in wildtally(*command, "--namespace", "physics")[2]
    assert not shared_server.kubeflow.all("pipeline")
    code, out, _ = wildtally(*command, "--namespace", "ecology")
    assert (code, json.loads(out)["state"]) == (0, "PENDING")
    assert shared_server.token not in str(shared_server.kubeflow.stored)


@pytest.mark.parametrize("slip", ["wrong", "two lines", "as the file", "in the address"])
def test_a_token_is_never_printed(wildtally, shared_server, study, monkeypatch, slip):
    monkeypatch.setenv("WILDTALLY_KUBEFLOW_TOKEN", "hush\nhush" if slip == "two lines" else "hush")
    url = shared_server.url.replace("//", "//me:hush@" if slip == "in the address" else "//")
    more = ["--token-file", "hush"] if slip == "as the file" else []
    code, out, err = wildtally("train", study, "--cluster", url, *more)
    assert code == 1
    assert "token" in err.lower()
    assert "hush" not in out + err


def test_a_redirect_is_reported_and_not_followed(server, study, monkeypatch):
    monkeypatch.setenv("WILDTALLY_KUBEFLOW_TOKEN", "hush")
    server.mishap = lambda _: 307
    with pytest.raises(WildtallyError, match=f"redirects to {server.url}/sign-in: "):
        train(study, cluster=server.url)
    assert server.operations == ["GetHealthz"]


def test_no_credentials_are_sent_unless_given(server, study, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password hush")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    train(study, cluster=Cluster(f"{server.url}/#/pipelines"))
    assert server.authorisations == {None}


def test_a_study_in_a_store_out_of_reach_is_left_for_the_cluster(server, study, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "a stranger")
    train(study, cluster=server.url)
    assert server.kubeflow.all("run")[0]["runtime_config"]["parameters"] == {"study_uri": study}


def test_a_clusters_options_are_refused_without_one(wildtally):
    assert "need --cluster URL" in wildtally("train", "study.yaml", "--gpus", 1)[2]
