"""From labelled photos to totals on a calendar. Later checks use the first one's champion."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest

from tests.real_kubeflow.installation import Command, eventually, main, parameters
from wildtally import list_models
from wildtally.storage.files import read_json
from wildtally.tracking.client import connect

SEARCH = {"trials": 2, "workers": 2, "epochs": 1, "space": {"model.encoder": "fixed"}}


@pytest.fixture(scope="module")
def trained(kubeflow, new_study):
    """`train` with a search, whose `fit` pod is deleted after its second epoch."""
    study, remote = new_study(search=SEARCH)
    command = kubeflow.start("train", study, "--follow")
    run_id = command.run_id()

    def training():
        assert not command.is_over(), command.wait().said
        return [pod for pod in kubeflow.running(run_id, "fit") if "Epoch 2 of" in kubeflow.log(pod)]

    (deleted,) = eventually(training)
    kubeflow.delete(deleted)
    result = command.wait().succeeded()
    return SimpleNamespace(study=study, remote=remote, run_id=run_id, result=result)


def totals(result):
    return {(row["site"], row["season"]): row["total"] for row in result["totals"]}


def test_train_with_a_search_ends_in_a_promoted_model(trained):
    assert (trained.result["state"], trained.result["promoted"]) == ("SUCCEEDED", True)
    assert [(it.version, it.champion) for it in list_models(trained.remote.name)] == [(1, True)]
    print(f"\nTest figures: {trained.result['test']}")


def test_two_workers_shared_the_search(kubeflow, trained):
    workers = kubeflow.pods(trained.run_id, "run_trials")
    assert [pod["status"]["phase"] for pod in workers] == ["Succeeded"] * 2
    with connect() as client:
        run = client.get_run(trained.result["run_id"])
        query = f"tags.`mlflow.parentRunId` = '{run.info.run_id}'"
        assert len(client.search_runs([run.info.experiment_id], query)) == 2
    assert run.data.tags["wildtally.kubeflow_run"] == trained.run_id


def test_a_deleted_fit_pod_is_retried_and_resumes(kubeflow, trained):
    assert "Resuming after epoch" in kubeflow.log(kubeflow.pods(trained.run_id, "fit")[-1])
    with connect() as client:
        epochs = client.get_metric_history(trained.result["run_id"], "val_error")
        assert client.get_run(trained.result["run_id"]).info.status == "FINISHED"
    assert sorted(point.step for point in epochs) == [1, 2, 3, 4, 5, 6]


def test_kubeflow_records_the_metrics_and_the_report(kubeflow, trained):
    kubeflow.assert_recorded(trained.run_id, "gate", "mae")


def test_steps_have_cpu_limits_and_share_no_disk(kubeflow, trained):
    for step in ("validate", "run_trials", "fit", "gate"):
        pod = kubeflow.pods(trained.run_id, step)[-1]
        assert main(pod)["resources"]["limits"]["cpu"]
        assert not any("persistentVolumeClaim" in volume for volume in pod["spec"]["volumes"])


@pytest.fixture(scope="module")
def scheduled(kubeflow, trained):
    """A schedule that fires every minute. The seasons that fail run meanwhile, to save time."""
    out = trained.remote / "scheduled"
    made = kubeflow.start("schedule", trained.study, "--cron", "* * * * *", "--out", out).wait()
    recurring_id = made.succeeded()["kubeflow_url"].rsplit("/", 1)[1]

    def two_runs():
        try:
            eventually(lambda: kubeflow.runs("recurring_run_id", recurring_id)[1:], every_s=5)
            published = read_json(out / "metrics.json")
        finally:
            kubeflow.start("schedule", "--remove", trained.remote.name).wait().succeeded()
        runs = kubeflow.runs("recurring_run_id", recurring_id)
        ended = [eventually(partial(kubeflow.ended, run["run_id"]), every_s=5) for run in runs]
        return ended, published, read_json(out / "metrics.json")

    with ThreadPoolExecutor() as pool:
        yield pool.submit(two_runs)


@pytest.fixture(scope="module")
def bad_labels(kubeflow, seals, new_study, trained, tmp_path_factory):
    """A season whose new labels name a damaged photo, under way."""
    (damaged := tmp_path_factory.mktemp("photos") / "damaged.jpg").write_bytes(b"no picture")
    table = seals[0][:20].assign(image=[damaged, *seals[0]["image"][1:20]])
    study, remote = new_study(table, name=trained.remote.name)
    return kubeflow.start("season", study, "--out", remote / "season", "--follow")


@pytest.mark.usefixtures("scheduled", "bad_labels")
def test_the_other_surveys_are_published_when_a_shard_fails(kubeflow, trained):
    command = kubeflow.start(
        "season", trained.study, "--out", trained.remote / "failing", "--follow"
    )
    run_id = command.run_id()

    def crash_each_attempt():
        for pod in kubeflow.running(run_id, "count_shard"):
            if not parameters(pod)["shard"]:
                kubeflow.crash(pod)
        return command.is_over()

    eventually(crash_each_attempt, every_s=1)
    result = command.wait().result
    assert (command.status, result["state"]) == (1, "FAILED"), command.said
    statuses = sorted(row["status"] for row in result["totals"])
    # The shard that crashes may get through one of its two surveys first.
    assert (statuses[:2], statuses[-1]) == (["complete"] * 2, "not counted")
    assert "'count-shard' failed" in command.said


def test_the_champion_counts_when_retraining_fails(bad_labels):
    result = bad_labels.wait().result
    assert (bad_labels.status, result["state"]) == (1, "FAILED"), bad_labels.said
    assert "damaged.jpg" in result["retraining"]["reason"]
    assert [row["status"] for row in result["totals"]] == ["complete"] * 4


def test_a_schedule_publishes_a_local_seasons_totals_and_counts_nothing_twice(
    kubeflow, trained, scheduled
):
    archive = f"surveys={trained.study.parent}/archive/{{season}}/{{site}}/*.jpg"
    local = Command("season", trained.study, "--set", archive, "--out", "local").wait().succeeded()
    (first, second), published, again = scheduled.result()
    assert (first["state"], second["state"]) == ("SUCCEEDED", "SUCCEEDED")
    assert first["finished_at"] <= second["created_at"]
    assert [len(kubeflow.pods(it["run_id"], "count_shard")) for it in (first, second)] == [2, 0]
    assert len(totals(local)) == 4
    # Another processor may count in another of the precisions that the model passed.
    assert totals(published) == pytest.approx(totals(local), rel=0.01)
    assert totals(again) == totals(published)
    assert again["run_id"] != published["run_id"]
    print(f"\nScheduled: {totals(published)}\nLocal: {totals(local)}")
