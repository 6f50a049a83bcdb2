import pytest

from tests.standin.compiler import graphs
from tests.standin.serving import befalling
from wildtally import Cluster, list_schedules, sync
from wildtally.errors import WildtallyError


def newest_defaults(server):
    """What Kubeflow's form would offer, by pipeline."""
    newest = {one["pipeline_id"]: one for one in server.kubeflow.all("pipeline_version")}
    return [
        server.kubeflow.parameters(
            {"pipeline_version_reference": version, "runtime_config": {"parameters": {}}}
        )
        for version in newest.values()
    ]


def test_kubeflows_form_gets_the_charts_defaults(server, chart):
    sync(chart(), cluster=server.url)
    forms = newest_defaults(server)
    assert len(forms) == 4
    for form in forms:
        assert (form["image"], form["secret"]) == ("example.org/wildtally:1", "steps")
        assert form["tolerations"] == [
            {"key": "gpu", "operator": "Exists", "tolerationSeconds": 60}
        ]
        assert form["node_selector"] == {"fast": "y"}


def test_a_schedule_has_its_settings_no_catch_up_and_no_overlap(shared_server, chart, monkeypatch):
    monkeypatch.setenv("WILDTALLY_KUBEFLOW_TOKEN", shared_server.token)
    given = {"output_uri": "s3://results/seals", "gpus": 1}
    file = chart({"name": "seals", "season": 2026, "overrides": ["a=b c", "d=e"], **given})
    sync(file, cluster=Cluster(shared_server.url, namespace="ecology"))
    [recurring] = shared_server.kubeflow.all("recurring_run")
    assert recurring["trigger"] == {"cron_schedule": {"cron": "0 0 3 * * 1"}}
    assert (recurring["no_catchup"], recurring["max_concurrency"]) == (True, "1")
    assert (recurring["status"], recurring["service_account"]) == ("ENABLED", "runner")
    assert recurring["runtime_config"]["parameters"] == {
        "study_uri": "s3://surveys/study.yaml",
        "season": "2026",
        "overrides": "'a=b c' d=e",
        **given,
    }


def test_a_second_sync_only_reads(server, chart):
    file = chart(*({"name": f"site-{n}", "enabled": n > 0} for n in range(5)))
    sync(file, cluster=server.url)
    server.operations.clear()
    assert {one["change"] for one in sync(file, cluster=server.url)["schedules"]} == {"unchanged"}
    assert all(name.startswith(("Get", "List")) for name in server.operations)


def test_a_rollback_makes_the_earlier_pipelines_the_newest_again(server, chart):
    names = []
    for image in ("wildtally:1", "wildtally:2", "wildtally:1"):
        done = sync(chart({"name": "seals"}, image=image), cluster=server.url)
        names.append(done["pipelines"]["train"].rpartition("-r")[0])
        assert {form["image"] for form in newest_defaults(server)} == {image}
        [recurring] = server.kubeflow.all("recurring_run")
        assert server.kubeflow.parameters(recurring)["image"] == image
    assert names[0] == names[2] != names[1]


def test_only_the_owners_unlisted_schedules_are_removed(server, chart):
    sync(chart({"name": "seals"}, owner="another"), cluster=server.url)
    sync(chart({"name": "seals"}, {"name": "birds"}), cluster=server.url)
    ours = server.kubeflow.all("recurring_run")[1]
    fields = {key: value for key, value in ours.items() if key != "recurring_run_id"}
    theirs = [
        server.kubeflow.add("recurring_run", {**fields, **change})
        for change in [{"display_name": "Clone of season seals"}, {"description": "Mine"}]
    ]
    assert sync(chart({"name": "birds"}), cluster=server.url)["removed"] == ["seals"]
    left = [(one["owner"], one["name"]) for one in list_schedules(cluster=server.url)]
    assert left == [("another", "seals"), ("platform", "birds")]
    assert all(one in server.kubeflow.all("recurring_run") for one in theirs)


def test_sync_waits_for_kubeflow_to_start(server, chart):
    server.mishap = befalling("GetHealthz", "unheard", 503, 500)
    assert len(sync(chart(), cluster=server.url)["pipelines"]) == 4


@pytest.mark.parametrize(
    "operation",
    [
        *("CreatePipeline", "UploadPipelineVersion", "CreateExperiment"),
        *("CreateRecurringRun", "EnableRecurringRun"),
    ],
)
def test_a_lost_reply_makes_nothing_twice(server, chart, operation):
    server.mishap = befalling(operation, "lost")
    sync(chart({"name": "seals"}), cluster=server.url)
    numbers = {kind: len(made) for kind, made in server.kubeflow.stored.items()}
    assert numbers == {"pipeline": 4, "pipeline_version": 4, "experiment": 1, "recurring_run": 1}


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        ({"name": "b", "cron": "0 0 3 * * 1"}, "'b': the cron"),
        ({"name": "b", "study_uri": "study.yaml"}, "put the study on s3://"),
        ({"name": "b", "output_uri": "/results"}, "give a folder on s3://"),
        ({"name": "b", "overrides": ["epochs"]}, "should look like"),
        ({"name": "b", "overrides": ["name={{x}}"]}, "template"),
        ({"name": "b", "gpu": 1}, "schedules.1.gpu"),
        ({"name": "a"}, "two schedules are called 'a'"),
    ],
)
def test_a_faulty_file_is_refused_before_any_call(server, chart, schedule, cause):
    with pytest.raises(WildtallyError, match=cause):
        sync(chart({"name": "a"}, schedule), cluster=server.url)
    assert not server.operations


@pytest.mark.parametrize(
    ("version", "policy"), [("2.16.1", None), ("", None), ("2.18.0", "POLICY_ALWAYS")]
)
def test_a_retry_policy_is_sent_only_to_a_server_that_knows_of_it(server, chart, version, policy):
    server.kubeflow.version = version
    sync(chart(), cluster=server.url)
    sent = [parts[0] for parts in server.kubeflow.documents.values()]
    tasks = [task for pipeline in sent for graph in graphs(pipeline) for task in graph.values()]
    assert {task["retryPolicy"].get("policy") for task in tasks if "retryPolicy" in task} == {
        policy
    }
