"""TrainJobs, through the real client, against a stand-in for the API server on loopback."""

import json
import os
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import jsonschema
import pytest
import yaml
from kubernetes import client

from wildtally.errors import WildtallyError
from wildtally.kubeflow.pods import POD_FIELDS, Pod
from wildtally.kubeflow.trainjob import TrainJobs, cluster_nodes
from wildtally.storage.files import whole
from wildtally.storage.paths import S3Path
from wildtally.training.nodes import Nodes, RanksLostError

JOBS = "/apis/trainer.kubeflow.org/v1alpha1/namespaces/seals/trainjobs"
TOLERATIONS = [{"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}]
JOB = S3Path("store", f"checkpoints/{'0f' * 16}/job-1")
SETTINGS = ["WILDTALLY_STORE", "AWS_ENDPOINT_URL", "AWS_DEFAULT_REGION"]
KEYS = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]


def referred(kind, names):
    source = {"name": "wildtally", "optional": True}
    return [{"name": name, "valueFrom": {kind: {**source, "key": name}}} for name in names]


FOR_S3 = referred("configMapKeyRef", SETTINGS) + referred("secretKeyRef", KEYS)


def step_pod():
    mounts = {"tmp": "/tmp", "shm": "/dev/shm", "var-run-argo": "/var/run/argo"}
    step = {
        "name": "main",
        "image": "wildtally:cuda",
        "env": [
            {"name": "NCCL_DEBUG", "value": "WARN"},
            *FOR_S3,
            *referred("secretKeyRef", ["MLFLOW_TRACKING_PASSWORD", "WILDTALLY_SEARCH_DATABASE"]),
        ],
        "resources": {"limits": {"memory": "32Gi", "nvidia.com/gpu": "0"}},
        "securityContext": {"runAsUser": 0},
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in mounts.items()],
    }
    spec = {
        "containers": [{"name": "wait", "image": "argoexec"}, step],
        "tolerations": TOLERATIONS,
        "nodeSelector": {"pool": "a100"},
        "securityContext": {"runAsUser": 10001},
        "serviceAccountName": "pipeline-runner",
        "volumes": [
            {"name": "tmp", "emptyDir": {}},
            {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "8Gi"}},
            {"name": "var-run-argo", "emptyDir": {}},
        ],
    }
    return {"metadata": {"name": "fit-1", "uid": "1234"}, "spec": spec}


class Cluster(HTTPServer):
    """Keeps TrainJobs. `answers` are what the next polls get: a status code or a condition."""

    def __init__(self, pod):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pod, self.jobs, self.created, self.answers = pod, {}, [], []
        self.refusal = None

    def answer(self, method, url, body):
        if url.path == "/api/v1/namespaces/seals/pods/fit-1":
            return 200, self.pod
        if (method, url.path) == ("POST", JOBS):
            name = body["metadata"]["name"]
            if status := self.refusal or (name in self.jobs and 409):
                return status, {}
            self.jobs[name] = body
            self.created.append(body)
            self.admit(body)
            return 201, body
        if (name := url.path.removeprefix(f"{JOBS}/")) not in self.jobs:
            return 404, {}
        if method == "DELETE":
            assert parse_qs(url.query) == {"propagationPolicy": ["Foreground"]}
            return 200, self.jobs.pop(name)
        if isinstance(state := self.state(), int):
            return state, {}
        conditions = [
            {"type": kind, "status": str(kind == state), "message": "a node was lost"}
            for kind in ("Complete", "Failed")
        ]
        return 200, {**self.jobs[name], **({"status": {"conditions": conditions}} if state else {})}

    def admit(self, job):
        pass

    def state(self):
        return self.answers.pop(0) if self.answers else None

    def train_jobs(self, *, on_gpus=True):
        api = client.ApiClient(client.Configuration(f"http://127.0.0.1:{self.server_port}"))
        return TrainJobs(api, Pod("fit-1", "seals"), 2, on_gpus, interval_s=0.01)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = self.server.answer(
            self.command, urlsplit(self.path), json.loads(sent or "0")
        )
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / "workspace"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tester")
    with Cluster(step_pod()) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def follow(cluster, job=JOB):
    with cluster.train_jobs().start(job, 4) as is_running:
        while is_running():
            pass


def node_of(job):
    patch = job["spec"]["runtimePatches"][0]["trainingRuntimeSpec"]["template"]["spec"]
    return patch["replicatedJobs"][0]["template"]["spec"]["template"]


def test_nodes_are_like_the_step_with_gpus_and_only_its_way_to_s3(cluster):
    cluster.answers = [None, "Running", "Complete"]
    follow(cluster)
    assert not cluster.answers
    assert not cluster.jobs

    (job,) = cluster.created
    trainer = job["spec"]["trainer"]
    assert (trainer["numNodes"], trainer["numProcPerNode"]) == (2, 4)
    assert trainer["image"] == "wildtally:cuda"
    assert trainer["resourcesPerNode"]["limits"] == {"memory": "32Gi", "nvidia.com/gpu": "4"}
    assert trainer["env"] == [{"name": "NCCL_DEBUG", "value": "WARN"}, *FOR_S3]
    assert job["metadata"]["ownerReferences"][0]["uid"] == "1234"
    assert node_of(job)["metadata"]["labels"] == {
        "wildtally/client": "true",
        "sidecar.istio.io/inject": "false",
    }
    node = node_of(job)["spec"]
    assert (node["tolerations"], node["nodeSelector"]) == (TOLERATIONS, {"pool": "a100"})
    assert [volume["name"] for volume in node["volumes"]] == ["scratch", "shm"]
    assert all("emptyDir" in volume for volume in node["volumes"])
    assert "serviceAccountName" not in node
    assert node["securityContext"] == {
        "runAsUser": 10001,
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    assert node["containers"][0]["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    }


def test_where_there_are_no_keys_the_nodes_get_the_steps_service_account(cluster, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    cluster.answers = ["Complete"]
    follow(cluster)
    assert node_of(cluster.created[0])["spec"]["serviceAccountName"] == "pipeline-runner"


def test_a_key_that_is_written_out_is_not_copied(cluster):
    cluster.pod["spec"]["containers"][1]["env"] = [{"name": KEYS[1], "value": "hunter2"}]
    with pytest.raises(WildtallyError, match="keep it in the Secret") as refusal:
        follow(cluster)
    assert "hunter2" not in str(refusal.value)
    assert not cluster.created


def closed(schema):
    """The API server drops a field that it does not know, where a test should fail."""
    if isinstance(schema, dict):
        schema = {key: closed(value) for key, value in schema.items()}
        if schema.get("type") == "object" and "properties" in schema:
            schema.setdefault("additionalProperties", False)
    return schema


def test_the_train_job_fits_trainers_schema(cluster, reference_data):
    path = reference_data.parent / "specs/trainer.kubeflow.org_trainjobs.yaml"
    (version,) = yaml.load(path.read_text(), yaml.CSafeLoader)["spec"]["versions"]
    validator = jsonschema.Draft4Validator(closed(version["schema"]["openAPIV3Schema"]))
    cluster.answers = ["Complete"]
    follow(cluster)
    (job,) = cluster.created
    validator.validate(job)
    assert job["apiVersion"].endswith(version["name"])
    assert not validator.is_valid({**job, "spec": {**job["spec"], "podTemplateOverrides": []}})


def test_a_cancelled_step_removes_its_train_job(cluster):
    with pytest.raises(SystemExit), cluster.train_jobs().start(JOB, 1):  # noqa: PT012
        assert cluster.jobs
        raise SystemExit
    assert not cluster.jobs


def test_a_failed_train_job_keeps_its_logs_until_the_next_attempt_replaces_it(cluster):
    cluster.answers = ["Failed", "Complete"]
    with pytest.raises(RanksLostError, match="a node was lost"):
        follow(cluster)
    assert cluster.jobs
    follow(cluster)
    assert len(cluster.created) == 2
    assert not cluster.jobs


def test_an_api_server_that_is_away_does_not_end_the_training(cluster):
    cluster.answers = [503, 500, 429, "Complete"]
    follow(cluster)
    assert not cluster.answers


def test_a_train_job_that_someone_deletes_is_not_waited_for(cluster):
    cluster.answers = [None, 404]
    with pytest.raises(RanksLostError, match="was deleted"):
        follow(cluster)


@pytest.mark.parametrize(
    ("status", "cause"), [(404, "no Kubeflow Trainer"), (403, "service account must be allowed")]
)
def test_a_cluster_that_refuses_is_explained(cluster, status, cause):
    cluster.refusal = status
    with pytest.raises(WildtallyError, match=cause):
        follow(cluster)


def test_a_workspace_that_the_nodes_cannot_reach_is_refused(cluster, tmp_path):
    with pytest.raises(WildtallyError, match="set WILDTALLY_STORE"):
        follow(cluster, tmp_path)
    assert not cluster.created


def test_several_nodes_are_refused_outside_a_cluster(monkeypatch):
    for variable in POD_FIELDS:
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(WildtallyError, match="needs a Kubernetes cluster"):
        cluster_nodes(2, 0)


def test_two_nodes_that_share_only_the_store_train_one_model(cluster, s3, tmp_path, monkeypatch):
    from wildtally.datasets.splits import Ledger, split_dataset
    from wildtally.datasets.validation import validate_study
    from wildtally.onboarding.synthetic.seals import make_seal_survey
    from wildtally.study.loading import load_study
    from wildtally.training.train import read_history, train_bundle

    monkeypatch.setenv("WILDTALLY_STORE", str(s3))
    with whole(s3 / "seals") as draft:
        make_seal_survey(draft, n_photos=96, size_px=64)
    overrides = ["model.pretrained=false", "training={nodes: 2, epochs: 12}"]
    study = load_study(str(s3 / "seals/study.yaml"), overrides)
    data, _ = split_dataset(validate_study(study).dataset, Ledger())
    nodes = []

    def start_nodes(job):
        """What Trainer's torch plugin does, with loopback in the place of the first node's name."""
        trainer = job["spec"]["trainer"]
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        environment = {
            **{name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ},
            **{it["name"]: it.get("value") or os.environ[it["name"]] for it in trainer["env"]},
            "AWS_EC2_METADATA_DISABLED": "true",
            "PET_NNODES": str(trainer["numNodes"]),
            "PET_NPROC_PER_NODE": str(trainer["numProcPerNode"]),
            "PET_MASTER_ADDR": "127.0.0.1",
            "PET_MASTER_PORT": str(port),
            "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
            "CUDA_VISIBLE_DEVICES": "",
            "OMP_NUM_THREADS": "1",
        }
        for index in range(trainer["numNodes"]):
            home = str(tmp_path / f"node-{index}")
            node = {**environment, "PET_NODE_RANK": str(index), "WILDTALLY_HOME": home}
            nodes.append(subprocess.Popen(trainer["command"], env=node))

    def state():
        statuses = {node.poll() for node in nodes}
        return "Failed" if any(statuses) else "Complete" if statuses == {0} else None

    cluster.admit, cluster.state, epochs = start_nodes, state, []
    try:
        on_cluster = Nodes(0, cluster.train_jobs(on_gpus=False).start)
        bundle = train_bundle(data, on_epoch=epochs.append, nodes=on_cluster)
    finally:
        for node in nodes:
            node.kill()
    assert [node.wait() for node in nodes] == [0, 0]
    assert [epoch["epoch"] for epoch in epochs] == list(range(1, 13))
    errors = read_history(bundle)["val_error"]
    assert errors.min() < 0.8 * errors[0]
    assert all((tmp_path / f"node-{index}/cache/pixels").exists() for index in (0, 1))
    assert not list((s3 / "checkpoints").files())
    assert not cluster.jobs
