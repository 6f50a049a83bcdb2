"""The local services, which run the chart's own scripts."""

import os
import subprocess
import sys

import boto3
import psycopg
import pytest
import requests

from infra.programs import CHART


def ask(platform, path, account=None, method="POST", **body):
    account = account or ("wildtally", platform.passwords["steps"])
    url = f"{platform.mlflow.url}/api/2.0/mlflow/{path}"
    return requests.request(method, url, json=body, auth=account, timeout=30)


def helm_test(environment):
    command = [sys.executable, CHART / "files" / "check.py"]
    return subprocess.run(
        command, env={**os.environ, **environment}, capture_output=True, text=True
    )


def test_the_charts_check_passes(platform):
    done = helm_test(platform.environment())
    assert (done.returncode, done.stdout.count("ok: ")) == (0, 5), done.stdout


def test_the_charts_check_names_what_fails_and_no_password(platform):
    right = platform.environment()
    search = right["WILDTALLY_SEARCH_DATABASE"].replace(platform.passwords["optuna"], "mistyped")
    wrong = {"MLFLOW_TRACKING_PASSWORD": "mistyped", "AWS_SECRET_ACCESS_KEY": "mistyped"}
    done = helm_test({**right, **wrong, "WILDTALLY_SEARCH_DATABASE": search})
    assert (done.returncode, done.stdout.count("FAILED: ")) == (1, 3)
    assert "mistyped" not in done.stdout + done.stderr


@pytest.mark.parametrize("path", ["", "api/2.0/mlflow-artifacts/artifacts", "ajax-api/2.0/mlflow/"])
def test_mlflow_refuses_a_request_without_credentials(platform, path):
    assert requests.get(f"{platform.mlflow.url}/{path}", timeout=30).status_code == 401


def test_the_steps_carry_on_a_study_that_a_person_began_but_administer_nothing(platform):
    admin = "admin", platform.passwords["admin"]
    experiment = ask(platform, "experiments/create", admin, name="begun").json()
    assert ask(platform, "registered-models/create", admin, name="begun").ok

    run = ask(platform, "runs/create", **experiment).json()["run"]["info"]
    version = {"name": "begun", "source": run["artifact_uri"], "run_id": run["run_id"]}
    assert ask(platform, "model-versions/create", **version).ok
    assert ask(platform, "registered-models/alias", name="begun", alias="champion", version="1").ok

    assert ask(platform, "experiments/delete", **experiment).status_code == 403
    assert ask(platform, "users/create", username="ada", password="x" * 12).status_code == 403


def test_the_steps_cannot_enter_mlflows_database(platform):
    search = platform.environment()["WILDTALLY_SEARCH_DATABASE"]
    with pytest.raises(psycopg.OperationalError, match="permission denied for database"):
        psycopg.connect(search, dbname="mlflow")


def test_a_restart_keeps_data_and_addresses(on_platform):
    platform = on_platform
    experiment = ask(platform, "experiments/create", name="restarted").json()
    address = {"Bucket": "wildtally", "Key": "restarted"}
    boto3.Session().client("s3").put_object(**address, Body=b"seals" * 100_000)
    for server in (platform.postgresql, platform.s3):
        server.stop()
        assert not server.is_ready()
        server.start()
    assert boto3.Session().client("s3").get_object(**address)["Body"].read() == b"seals" * 100_000
    assert ask(platform, "runs/create", **experiment).ok


def test_no_password_is_in_a_log_or_a_command_line(platform):
    for server in platform.servers:
        shown = f"{server.command()} {server.log.read_text()}"
        assert not [name for name, password in platform.passwords.items() if password in shown]
