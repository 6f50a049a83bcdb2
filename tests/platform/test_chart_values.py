"""What the chart makes of its values, before any cluster sees it."""

import json
import re
import shlex
import tomllib

import pytest
import yaml

from infra.programs import CHART, ROOT, ServerError
from tests.platform.releases import INGRESS, SCHEDULE, container, decoded, render

OWN = {"bundled": False, "existingSecret": "own"}


@pytest.fixture(scope="module")
def usual():
    return render(**INGRESS)


def test_the_chart_has_the_projects_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version


def test_every_setting_is_documented():
    def names(values, above=""):
        for key, value in values.items():
            if isinstance(value, dict) and value and key != "resources":
                yield from names(value, f"{above}{key}.")
            else:
                yield above + key

    manual = (ROOT / "docs" / "deployment.md").read_text()
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    absent = [it for it in names(values) if not re.search(rf"[`.]{it.split('.')[-1]}[`=]", manual)]
    assert not absent


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"schedule": []}, "'schedule' not allowed"),
        ({"mlflow": {"adminPassword": "x"}}, "'adminPassword' not allowed"),
        ({"postgresql": {"backup": {"storage": {"sise": "1Gi"}}}}, "'sise' not allowed"),
        ({"postgresql": {"backup": {"keep": 0}}}, "/postgresql/backup/keep"),
        ({"postgresql": {"mlflow": {"user": "postgres"}}}, "/postgresql/mlflow/user"),
        ({"schedules": [{**SCHEDULE, "studyUri": "s3://a/b"}]}, "'studyUri' not allowed"),
        ({"schedules": [{**SCHEDULE, "cron": "0 0 3 * * 1"}]}, "/schedules/0/cron"),
        ({"schedules": [{**SCHEDULE, "study_uri": "study.yaml"}]}, "/schedules/0/study_uri"),
        ({"schedules": [{**SCHEDULE, "season": 2024.1}]}, "/schedules/0/season"),
        ({"kubeflow": {"url": "https://ada:hunter2@kubeflow.test"}}, "/kubeflow/url"),
        ({"schedules": [SCHEDULE, SCHEDULE]}, 'Two schedules are called "seals"'),
        ({"schedules": [SCHEDULE], "kubeflow": {"sync": False}}, "schedules need kubeflow.sync"),
        ({"postgresql": {"external": {"host": "db.test"}}}, "Set postgresql.bundled=false"),
        ({"mlflow": OWN}, "needs mlflow.external.url"),
        ({"s3": {"bundled": False, "external": {"endpoint": "https://s3.test"}}}, "s3.existingS"),
        ({"s3": OWN, "serviceHosts": {"s3": "s3.test"}}, "serviceHosts.s3 is for the bundled"),
        ({"s3": OWN}, "Create it first"),
        ({"s3": OWN, **INGRESS}, "ingress.s3Host needs s3.bundled"),
        ({"postgresql": {"optuna": {"database": "mlflow"}}}, "their tables clash"),
        ({"postgresql": {"optuna": {"user": "mlflow"}}}, "may not enter MLflow's database"),
        ({"steps": {"existingSecret": "own"}}, "Name mlflow.existingSecret too"),
        ({"ingress": {"mlflowHost": "mlflow.test"}}, "needs ingress.tlsSecret"),
        ({"ingress": INGRESS["ingress"]}, "networkPolicy.alsoFrom"),
    ],
)
def test_unknown_and_conflicting_values_are_refused(values, message):
    with pytest.raises(ServerError, match=re.escape(message)):
        render(**values)


def passwords(objects):
    held = [decoded(it["data"]) for name, it in objects.items() if "Secret/wildtally-" in name]
    return [value for data in held for key, value in data.items() if key != "steps-username"]


def test_no_password_is_a_default_or_used_twice(usual):
    both = passwords(usual) + passwords(render())
    assert len(set(both)) == len(both) == 14


def test_passwords_are_only_in_secrets(usual):
    rest = json.dumps([it for it in usual.values() if it["kind"] != "Secret"])
    assert not any(password in rest for password in passwords(usual))


def test_the_steps_get_the_servers_passwords_for_them_and_no_other(usual):
    steps, mlflow, postgresql, s3 = (
        decoded(usual[f"Secret/wildtally{part}"]["data"])
        for part in ("", "-mlflow", "-postgresql", "-s3")
    )
    database = "wildtally-postgresql.ecology.svc:5432/optuna"
    assert steps == {
        "MLFLOW_TRACKING_USERNAME": "wildtally",
        "MLFLOW_TRACKING_PASSWORD": mlflow["steps-password"],
        "AWS_ACCESS_KEY_ID": s3["access-key-id"],
        "AWS_SECRET_ACCESS_KEY": s3["secret-access-key"],
        "WILDTALLY_SEARCH_DATABASE": f"postgresql://optuna:{postgresql['optuna-password']}@{database}",
    }


def test_with_every_secret_named_rendering_needs_no_cluster_and_is_repeatable():
    named = {part: {"existingSecret": part} for part in ("mlflow", "postgresql", "s3", "steps")}
    objects = render(**named)
    assert objects == render(**named)
    assert "Secret" not in {it["kind"] for it in objects.values()}


def test_servers_have_probes_and_memory_limits(usual):
    for name in [name for name in usual if name.startswith(("Deployment/", "StatefulSet/"))]:
        assert {"startupProbe", "readinessProbe", "livenessProbe"} <= set(container(usual[name]))
        assert container(usual[name])["resources"]["limits"]["memory"]


def test_only_clients_and_mlflow_reach_the_database_and_it_reaches_nothing(usual):
    policy = usual["NetworkPolicy/wildtally-postgresql"]["spec"]
    mlflow = usual["Service/wildtally-mlflow"]["spec"]["selector"]
    peers = [{"podSelector": {"matchLabels": it}} for it in ({"wildtally/client": "true"}, mlflow)]
    assert policy["ingress"] == [{"ports": [{"port": 5432}], "from": peers}]
    assert "Egress" in policy["policyTypes"]
    assert "egress" not in policy


def test_the_hooks_schedule_users_text_as_written_and_remove_it_on_uninstall(specs, tmp_path):
    from tests.standin.serving import standing_in
    from wildtally import sync

    overrides = ['name="x" $(HOME) `id` #', "a=b\n---\nkind: Pod", "site=Año 🦭 <&> \\"]
    schedule = {**SCHEDULE, "name": "no", "season": 2024, "overrides": overrides}
    objects = render(schedules=[schedule], steps={"image": "ours:1", "nodeSelector": {"a": "on"}})
    with standing_in(specs / "kfp_api_single_file.swagger.json") as server:

        def run(job):
            name = container(objects[job])["args"][0].removeprefix("/sync/")
            (tmp_path / name).write_text(objects["ConfigMap/wildtally-sync"]["data"][name])
            sync(tmp_path / name, cluster=server.url)
            return server.kubeflow.all("recurring_run")

        (recurring,) = run("Job/wildtally-sync")
        given = server.kubeflow.parameters(recurring)
        assert (shlex.split(given["overrides"]), given["season"]) == (overrides, "2024")
        assert (given["image"], given["node_selector"]) == ("ours:1", {"a": "on"})
        assert given["cpus"] == "4"
        assert recurring["service_account"] == "wildtally-steps"
        assert run("Job/wildtally-unschedule") == []
