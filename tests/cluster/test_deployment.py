"""One cluster, used in the order that a new user would. Later tests build on the earlier ones."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
import requests

from infra.testcluster import images
from infra.testcluster.node import add_disk
from wildtally.onboarding.synthetic.albatrosses import make_albatross_survey
from wildtally.onboarding.synthetic.seals import make_seal_survey

_SETTINGS = """
training: {epochs: 6}
search: {trials: 2, workers: 2, epochs: 2, space: {model.encoder: fixed}}
surveys: "archive/{season}/{site}/*.jpg"
season: {quiet_minutes: 0, shards: 2}
"""
_STUDY = "s3://wildtally/seals/study.yaml"
_RESULTS = "s3://wildtally/store/runs/demo-seals"


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    study = make_seal_survey(tmp_path_factory.mktemp("seals"), n_photos=96, size_px=64)
    study.write_text(study.read_text() + _SETTINGS)
    return study.parent


@pytest.fixture(scope="module")
def trained(platform, survey):
    """`train` in one pod, which starts from the weights that the image carries."""
    platform.upload(survey, "seals")
    return platform.wildtally("train", "train", _STUDY, "--out", _RESULTS)


@pytest.fixture(scope="module")
def season(platform, survey, trained):
    """`season`, for which the same photos were taken in two years."""
    for year in (2026, 2027):
        platform.upload(survey / "new-survey", f"seals/archive/{year}/beach-a")
    return platform.wildtally("season", "season", _STUDY, "--out", f"{_RESULTS}/season")


def stored(platform, ending):
    (found,) = [
        it
        for it in platform.s3.Bucket("wildtally").objects.filter(Prefix="store/")
        if it.key.endswith(ending)
    ]
    return found.get()["Body"].read().decode()


def test_the_chart_is_ready_under_restricted_pod_security(platform):
    for part in ("mlflow", "postgresql", "s3"):
        (pod,) = platform.get("pods", f"--selector=app.kubernetes.io/component={part}")["items"]
        (status,) = pod["status"]["containerStatuses"]
        assert (status["ready"], status["restartCount"]) == (True, 0)


def test_helm_test_passes(platform):
    assert platform.helm("test", "wildtally", "--logs").count("ok: ") >= 5


def test_mlflow_refuses_a_request_without_credentials(platform):
    url = f"{platform.given['MLFLOW_TRACKING_URI']}/api/2.0/mlflow/registered-models/search"
    assert requests.get(url, timeout=60).status_code == 401


def test_train_ends_in_a_promoted_model(platform, trained):
    champion = platform.mlflow("registered-models/alias", name="demo-seals", alias="champion")
    run = platform.mlflow("runs/get", run_id=champion["model_version"]["run_id"])["run"]
    tags = {tag["key"]: tag["value"] for tag in run["data"]["tags"]}
    assert (run["info"]["status"], tags["wildtally.promoted"]) == ("FINISHED", "true")


def test_a_season_counts_with_the_champion_and_publishes(platform, survey, season):
    totals = list(csv.DictReader(io.StringIO(stored(platform, "season/totals.csv"))))
    photos = csv.DictReader((survey / "new-survey-truth.csv").read_text().splitlines())
    truth = sum(int(photo["count"]) for photo in photos)
    assert [row["season"] for row in totals] == ["2026", "2027"]
    assert [float(row["total"]) for row in totals] == pytest.approx([truth, truth], rel=0.35)


def test_the_image_reads_scenes_and_shapefiles_from_the_store(platform, tmp_path):
    make_albatross_survey(tmp_path, size_px=320)
    platform.upload(tmp_path, "albatrosses")
    said = platform.wildtally("scenes", "validate", "s3://wildtally/albatrosses/study.yaml")
    assert "3 labelled images" in said


def test_a_search_keeps_its_trials_in_postgresql(platform, trained):
    ended = "SELECT count(*) FROM trials WHERE state IN ('COMPLETE', 'PRUNED')"
    assert platform.postgresql("psql", "--dbname=optuna", "-Atc", ended) == "2\n"


def test_the_backup_job_dumps_both_databases(platform, trained):
    platform.run_job("backup", "job", "backup", "--from=cronjob/wildtally-backup")
    for database, held in {"mlflow": "demo-seals", "optuna": "CREATE TABLE public.trials"}.items():
        dumped = platform.postgresql("sh", "-c", f"pg_restore --file=- /backups/*/{database}.dump")
        assert held in dumped


def test_an_upgrade_registers_the_pipelines_and_a_schedule(platform, kubeflow):
    schedule = {
        "name": "seals",
        "cron": "0 3 * * 1",
        "study_uri": _STUDY,
    }
    values = {"kubeflow": {"sync": True}, "schedules": [schedule]}
    platform.release("upgrade", values, "--reuse-values")
    assert len(kubeflow.all("pipeline")) == 4
    (recurring,) = kubeflow.all("recurring_run")
    assert kubeflow.parameters(recurring)["image"] == images.STEPS


def test_nothing_looks_for_a_host_outside_the_cluster(platform, trained, season):
    lines = Path(platform.plane.folder, "coredns", "log").read_text().splitlines()
    names = {line.split()[-1] for line in lines if "asked for" in line}
    assert "wildtally-s3.kubeflow.svc.cluster.local." in names
    assert not {name for name in names if not name.endswith((".cluster.local.", ".arpa."))}


def test_no_secret_is_in_a_log_a_pod_an_object_or_a_database(platform, trained, season):
    kept = {f"log of {pod}": log.encode() for pod, log in platform.logs().items()}
    kept["pods"] = json.dumps(platform.get("pods")).encode()
    for database in ("mlflow", "optuna"):
        kept[database] = platform.postgresql("pg_dump", database).encode()
    for bucket in platform.s3.buckets.all():
        kept |= {it.key: it.get()["Body"].read() for it in bucket.objects.all()}
    secrets = {
        key: value.encode()
        for part in ("mlflow", "postgresql", "s3")
        for key, value in platform.secret(f"wildtally-{part}").items()
        if key.endswith(("password", "key"))
    }
    assert len(secrets) == 6
    assert not [(key, where) for key in secrets for where in kept if secrets[key] in kept[where]]


def test_the_champion_survives_an_uninstall(platform, trained):
    platform.helm("uninstall", "wildtally", "--no-hooks", "--wait", "--cascade=foreground")
    platform.release("install", platform.values)
    champion = platform.mlflow("registered-models/alias", name="demo-seals", alias="champion")
    assert champion["model_version"]["version"] == "1"
    assert json.loads(stored(platform, "demo-seals/metrics.json"))["promoted"]


def test_the_champion_counts_again_after_both_volumes_were_lost(platform, survey, trained):
    def champion_counts(name):
        photos = "s3://wildtally/seals/new-survey"
        return platform.wildtally(name, "count", "demo-seals", photos, "--out", name, "--json")

    def total(said):
        return re.search(r'"total": ([\d.]+)', said)[1]

    before = total(champion_counts("before"))
    platform.run_job("last", "job", "last", "--from=cronjob/wildtally-backup")
    platform.helm("uninstall", "wildtally", "--no-hooks", "--wait", "--cascade=foreground")
    platform.kubectl("delete", "pvc", "wildtally-postgresql", "wildtally-s3")
    for disk in ("fourth", "fifth"):
        add_disk(platform.plane, disk)
    platform.release("install", platform.values)
    assert not platform.mlflow("registered-models/search")

    platform.kubectl("scale", "deployment", "wildtally-mlflow", "--replicas=0")
    platform.kubectl(
        "wait",
        "pods",
        "--selector=app.kubernetes.io/component=mlflow",
        "--for=delete",
        "--timeout=2m",
    )
    latest = platform.postgresql("sh", "-c", "ls -d /backups/*Z").split()[-1]
    platform.postgresql("sh", "/scripts/restore.sh", latest)
    platform.run_job("restore", "job", "restore", "--from=cronjob/wildtally-restore-files")
    platform.kubectl("scale", "deployment", "wildtally-mlflow", "--replicas=1")
    platform.kubectl("rollout", "status", "deployment/wildtally-mlflow", "--timeout=5m")
    platform.upload(survey / "new-survey", "seals/new-survey")
    assert total(champion_counts("after")) == before
