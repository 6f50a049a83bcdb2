"""The chart on the test cluster, and the ways in to what it serves."""

import base64
import json
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import boto3
import requests

from infra.programs import CHART
from infra.testcluster import images
from infra.testcluster.node import add_disk

_RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


class Platform:
    namespace = "kubeflow"
    values: ClassVar = {
        "postgresql": {"image": images.POSTGRESQL},
        "s3": {"image": images.SEAWEEDFS},
        "kubeflow": {"sync": False},
    }
    """All else is as the chart has it."""

    def __init__(self, plane):
        self.plane = plane

    def install(self):
        self.plane.kubectl("create", "namespace", self.namespace)
        self.kubectl(
            "label", "namespace", self.namespace, "pod-security.kubernetes.io/enforce=restricted"
        )
        for disk in ("first", "second", "third"):
            add_disk(self.plane, disk)
        self.release("install", self.values)

    def release(self, verb, values, *options):
        waiting = ("--wait", "--timeout=10m", "--values=-", *options)
        self.helm(verb, "wildtally", CHART, *waiting, stdin=json.dumps(values))

    def kubectl(self, *arguments, stdin=""):
        return self.plane.kubectl(f"--namespace={self.namespace}", *arguments, stdin=stdin)

    def helm(self, *arguments, stdin=""):
        return self.plane.helm(f"--namespace={self.namespace}", *arguments, stdin=stdin)

    def run_job(self, name, *options, stdin=""):
        """Gives its log."""
        self.kubectl("create", *options, stdin=stdin)
        ended = "--for=jsonpath={.status.conditions[0].status}=True"
        self.kubectl("wait", f"job/{name}", ended, "--timeout=20m")
        log = self.kubectl("logs", f"job/{name}", "--all-containers")
        assert not self.get("job", name)["status"].get("failed"), log
        return log

    def wildtally(self, name, *arguments):
        """A command in the steps' image, with what the steps are given."""
        given = [{"configMapRef": {"name": "wildtally"}}, {"secretRef": {"name": "wildtally"}}]
        main = {"name": "main", "image": images.STEPS, "args": ["wildtally", *arguments]}
        main |= {"envFrom": given, "securityContext": _RESTRICTED}
        pod = {"spec": {"restartPolicy": "Never", "containers": [main]}}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}}
        job["spec"] = {"backoffLimit": 0, "template": pod}
        return self.run_job(name, "--filename=-", stdin=json.dumps(job))

    def postgresql(self, *command):
        return self.kubectl("exec", "wildtally-postgresql-0", "--", *command)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def secret(self, name):
        return {
            k: base64.b64decode(v).decode() for k, v in self.get("secret", name)["data"].items()
        }

    @cached_property
    def given(self):
        """The variables that the steps get."""
        return self.get("configmap", "wildtally")["data"] | self.secret("wildtally")

    @cached_property
    def s3(self):
        return boto3.resource(
            "s3",
            endpoint_url=self.given["AWS_ENDPOINT_URL"],
            region_name=self.given["AWS_DEFAULT_REGION"],
            aws_access_key_id=self.given["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.given["AWS_SECRET_ACCESS_KEY"],
        )

    def mlflow(self, path, **query):
        url = f"{self.given['MLFLOW_TRACKING_URI']}/api/2.0/mlflow/{path}"
        account = self.given["MLFLOW_TRACKING_USERNAME"], self.given["MLFLOW_TRACKING_PASSWORD"]
        reply = requests.get(url, query, auth=account, timeout=60)
        assert reply.ok, reply.text
        return reply.json()

    def upload(self, folder, prefix):
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            self.s3.Object("wildtally", f"{prefix}/{path.relative_to(folder)}").upload_file(path)

    def logs(self):
        """By pod, with those of containers that were restarted."""
        logs = {}
        for path in sorted(Path("/var/log/pods").glob("*/*/*.log")):
            pod = path.parts[-3].split("_")[1]
            logs[pod] = logs.get(pod, "") + path.read_text()
        return logs
