"""The chart on a real API server, with its controllers, admission and authorisation."""

import json
from urllib.parse import quote

import pytest
from kubernetes import client

from infra.programs import ServerError
from tests.platform.releases import INGRESS, SCHEDULE, Release, eventually, variables

SERVERS = {"mlflow", "postgresql", "s3"}


@pytest.fixture
def release(control_plane):
    return Release(control_plane)


@pytest.fixture(scope="module")
def installed(control_plane):
    release = Release(control_plane)
    release.install(schedules=[SCHEDULE], **INGRESS)
    return release


def test_every_pod_is_admitted_under_restricted_pod_security(installed):
    with pytest.raises(ServerError, match="violates PodSecurity"):
        installed.kubectl("run", "careless", "--image=none")
    eventually(lambda: installed.servers() == SERVERS)
    installed.helm("test", "w")
    installed.kubectl("create", "job", "now", "--from=cronjob/wildtally-backup")
    eventually(lambda: installed.finish_jobs() == ["sync", "check", "backup"])
    installed.kubectl("create", "job", "back", "--from=cronjob/wildtally-restore-files")
    eventually(lambda: installed.finish_jobs()[3:] == ["restore-files"])


def test_passwords_and_volumes_outlive_upgrade_rollback_and_uninstall(release):
    def volumes():
        return {name: it["metadata"]["uid"] for name, it in release.get("pvc").items()}

    def servers():
        return {name: it["spec"] for name, it in release.get("deployment,statefulset").items()}

    notes = release.install()
    first = release.secrets(), volumes()
    assert len(first[1]) == 3
    assert first[0]["wildtally-mlflow"]["admin-password"] not in notes
    before = servers()

    release.install(mlflow={"image": "wildtally-mlflow:next"})
    assert (release.secrets(), volumes()) == first
    assert [name for name, now in servers().items() if now != before[name]] == ["wildtally-mlflow"]

    release.helm("rollback", "w", "1")
    assert (release.secrets(), volumes(), servers()) == (*first, before)

    release.helm("uninstall", "w")
    assert (servers(), volumes()) == ({}, first[1])

    release.install()
    assert (release.secrets(), volumes(), servers()) == (*first, before)
    hooks = ["sync", "backup", "sync", "sync", "unschedule", "sync"]
    assert release.finished == hooks


def test_a_deleted_secret_is_replaced_for_its_server_and_the_steps_alike(release):
    release.install(kubeflow={"sync": False})
    old = release.secrets()
    release.kubectl("delete", "secret", "wildtally-s3")
    release.install(kubeflow={"sync": False})
    new = release.secrets()
    key = new["wildtally-s3"]["secret-access-key"]
    assert old["wildtally"]["AWS_SECRET_ACCESS_KEY"] != key
    assert new["wildtally"]["AWS_SECRET_ACCESS_KEY"] == key
    assert new["wildtally-mlflow"] == old["wildtally-mlflow"]
    assert release.get("statefulset")["wildtally-s3"]["metadata"]["generation"] == 2


def test_mlflow_can_use_an_external_database_and_store(release):
    password = "p@ss: w/rd+%$(x)'é"
    release.add_secret("db", {"mlflow-password": "other", "optuna-password": password})
    release.add_secret("keys", {"access-key-id": "id", "secret-access-key": "key"})
    release.install(
        postgresql={"bundled": False, "existingSecret": "db", "external": {"host": "db.test"}},
        s3={
            "bundled": False,
            "existingSecret": "keys",
            "external": {"endpoint": "https://s3.test"},
        },
    )
    eventually(lambda: release.servers() == {"mlflow"})
    assert not release.get("pvc,statefulset,cronjob")
    search = f"postgresql://optuna:{quote(password, safe='')}@db.test:5432/optuna?sslmode=require"
    assert release.secrets()["wildtally"]["WILDTALLY_SEARCH_DATABASE"] == search
    given = variables(release.get("deployment")["wildtally-mlflow"])
    assert given["AWS_ENDPOINT_URL"] == "https://s3.test"
    assert "CREATE_BUCKET" not in given


def test_everything_can_be_external_on_multi_user_kubeflow(release):
    release.add_secret("db", {"optuna-password": "x"})
    release.add_secret("ml", {"steps-username": "ada", "steps-password": "y"})
    release.install(
        mlflow={"bundled": False, "existingSecret": "ml", "external": {"url": "https://ml.test/"}},
        postgresql={"bundled": False, "existingSecret": "db", "external": {"host": "db.test"}},
        s3={"bundled": False, "bucket": "ours"},
        kubeflow={"multiUser": True},
    )
    assert (release.servers(), release.finished) == (set(), ["sync"])
    assert release.get("configmap")["wildtally"]["data"] == {
        "MLFLOW_TRACKING_URI": "https://ml.test",
        "WILDTALLY_MLFLOW_URL": "https://ml.test",
        "WILDTALLY_KUBEFLOW_API": "http://ml-pipeline.kubeflow:8888",
        "WILDTALLY_STORE": "s3://ours/store",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    assert "AWS_ACCESS_KEY_ID" not in release.secrets()["wildtally"]
    assert {"create jobs", "use serviceaccounts/default-editor"} < rights(release, "wildtally-sync")
    token = "create serviceaccounts/token/default-editor"
    assert {"create trainjobs", "get runs", token} < rights(release, "default-editor")
    controller = rights(release, "ml-pipeline-scheduledworkflow", "kubeflow")
    assert controller == {"use serviceaccounts/default-editor"}


def test_the_models_are_backed_up_beside_an_external_database(release):
    release.add_secret("db", {"mlflow-password": "x", "optuna-password": "y"})
    release.install(
        postgresql={"bundled": False, "existingSecret": "db", "external": {"host": "db.test"}}
    )
    pod = release.get("cronjob")["wildtally-backup"]["spec"]["jobTemplate"]["spec"]["template"][
        "spec"
    ]
    assert ([it["name"] for it in pod["containers"]], pod.get("initContainers")) == (
        ["files"],
        None,
    )
    store = release.get("statefulset")["wildtally-s3"]["spec"]["template"]["spec"]
    assert pod["volumes"][-1] in store["volumes"]
    assert pod["securityContext"] == store["securityContext"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"secret-key": ""}, "found no secret-key in a Secret own"),
        ({"admin-password": "short"}, "MLflow needs 12 characters"),
        ({"admin-password": "written-with-echo\n"}, "ends with a space or a line break"),
        ({"steps-username": "admin"}, "cannot be admin"),
    ],
)
def test_a_faulty_secret_is_refused_before_anything_is_made(release, fault, message):
    keys = "admin-password", "secret-key", "steps-username", "steps-password"
    release.add_secret("own", dict.fromkeys(keys, "long-enough-too") | fault)
    with pytest.raises(ServerError, match=message):
        release.install(mlflow={"existingSecret": "own"})
    assert list(release.secrets()) == ["own"]


def rights(release, account, namespace=""):
    """Beyond those of any account, as the API server reckons them."""

    def of(name):
        user = {
            "Impersonate-User": f"system:serviceaccount:{namespace or release.namespace}:{name}"
        }
        api = client.ApiClient(release.api.configuration, *user.popitem())
        asked = {"spec": {"namespace": release.namespace}}
        review = client.AuthorizationV1Api(api).create_self_subject_rules_review(asked)
        return {
            f"{verb} {resource}/{name}".rstrip("/")
            for rule in review.status.resource_rules
            for verb in rule.verbs
            for resource in rule.resources
            for name in rule.resource_names or [""]
        }

    return of(account) - of("anyone")


def test_accounts_may_do_what_they_need_and_no_more(installed):
    training = {"get pods", "create trainjobs", "get trainjobs", "delete trainjobs"}
    assert rights(installed, "pipeline-runner") == training
    assert rights(installed, "wildtally-steps") - training == {
        "create workflowtaskresults",
        "patch workflowtaskresults",
        "get configmaps/kfp-launcher",
        "get secrets/mlpipeline-minio-artifact",
    }
    assert rights(installed, "wildtally-mlflow") == rights(installed, "wildtally-sync") == set()


def test_the_steps_account_can_make_a_train_job_that_trainers_crd_accepts(installed, specs):
    from tests.kubeflow.test_trainjob import step_pod
    from wildtally.kubeflow.trainjob import train_job_manifest

    definition = specs / "trainer.kubeflow.org_trainjobs.yaml"
    installed.kubectl("create", "--filename", definition)
    # kubectl cannot wait for a condition until the definition has some.
    for state in ("jsonpath={.status.acceptedNames.kind}=TrainJob", "condition=Established"):
        installed.kubectl("wait", f"--for={state}", "--filename", definition)
    eventually(installed.servers)
    pod = {**step_pod(), "metadata": installed.get("pods")["wildtally-s3-0"]["metadata"]}
    token = installed.kubectl("create", "token", "wildtally-steps").strip()

    def as_step(*arguments, sent=None):
        return installed.kubectl(f"--token={token}", *arguments, stdin=json.dumps(sent))

    for has_keys in (True, False):
        job = train_job_manifest(
            "fit", pod, command=["python3"], nodes=2, devices=4, on_gpus=True, has_keys=has_keys
        )
        as_step("create", "--validate=strict", "--filename=-", sent=job)
        kept = json.loads(as_step("get", "trainjob/fit", "--output=json"))
        assert kept["spec"]["trainer"] == job["spec"]["trainer"]
        as_step("delete", "trainjob/fit", "--wait=false")

    job["spec"]["trainer"]["nodes"] = 2
    with pytest.raises(ServerError, match="unknown field"):
        as_step("create", "--validate=strict", "--filename=-", sent=job)
    with pytest.raises(ServerError, match="Forbidden"):
        as_step("get", "secret/wildtally-mlflow")
