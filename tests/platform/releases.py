"""The chart, rendered alone or installed on a control plane that has no kubelet."""

import json
import secrets
import subprocess
import time
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor, wait

import yaml
from kubernetes import client, config

from infra.programs import CHART, MissingProgramError, ServerError, program
from tests.services import missing

SCHEDULE = {"name": "seals", "cron": "0 3 * * 1", "study_uri": "s3://wildtally/seals/study.yaml"}
INGRESS = {
    "ingress": {"mlflowHost": "mlflow.test", "s3Host": "s3.test", "tlsSecret": "tls"},
    "networkPolicy": {"alsoFrom": [{"namespaceSelector": {"matchLabels": {"role": "ingress"}}}]},
}


def render(**values):
    """Objects by "Kind/name", for the namespace ecology."""
    try:
        command = [program("helm"), "template", "w", CHART, "--namespace=ecology", "--values=-"]
    except MissingProgramError as error:
        missing(str(error))
    sent, alone = yaml.safe_dump(values), {"KUBECONFIG": "/dev/null"}
    done = subprocess.run(command, input=sent, env=alone, capture_output=True, text=True)
    if done.returncode:
        raise ServerError(done.stderr)
    objects = filter(None, yaml.load_all(done.stdout, yaml.CSafeLoader))
    return {f"{it['kind']}/{it['metadata']['name']}": it for it in objects}


def container(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


def variables(workload):
    """Those that are written out."""
    return {it["name"]: it["value"] for it in container(workload)["env"] if "value" in it}


def decoded(data):
    return {key: b64decode(value).decode() for key, value in data.items()}


def eventually(look):
    deadline = time.monotonic() + 60
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


class Release:
    """In a new namespace, which admits only Pods that meet the restricted standard."""

    def __init__(self, plane):
        self.plane, self.namespace = plane, f"ecology-{secrets.token_hex(3)}"
        self.api = config.new_client_from_config(str(plane.kubeconfig))
        self.core = client.CoreV1Api(self.api)
        self.finished = []
        """The component of each Pod that was admitted, and then declared to have succeeded."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.core.create_namespace({"metadata": {"name": self.namespace, "labels": labels}})

    def install(self, **values):
        sent = yaml.safe_dump(values)
        return self.helm("upgrade", "--install", "w", CHART, "--values=-", stdin=sent)

    def helm(self, *arguments, stdin=""):
        options = f"--namespace={self.namespace}", "--timeout=60s"
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.plane.helm, *arguments, *options, stdin=stdin)
            while not wait([running], timeout=0.1).done:
                self.finish_jobs()
        return running.result()

    def finish_jobs(self):
        """Report, as a kubelet would, that the Pods which run once have succeeded."""
        chosen = "status.phase=Pending,spec.restartPolicy=Never"
        for pod in self.core.list_namespaced_pod(self.namespace, field_selector=chosen).items:
            done = {"status": {"phase": "Succeeded"}}
            self.core.patch_namespaced_pod_status(pod.metadata.name, self.namespace, done)
            self.finished.append(pod.metadata.labels["app.kubernetes.io/component"])
        return self.finished

    def kubectl(self, *arguments, stdin=""):
        return self.plane.kubectl(f"--namespace={self.namespace}", *arguments, stdin=stdin)

    def get(self, kinds):
        """By name, those that are not being deleted."""
        listed = json.loads(self.kubectl("get", kinds, "--output=json"))["items"]
        living = [it for it in listed if "deletionTimestamp" not in it["metadata"]]
        return {it["metadata"]["name"]: it for it in living}

    def secrets(self):
        listed = self.core.list_namespaced_secret(self.namespace, field_selector="type=Opaque")
        return {it.metadata.name: decoded(it.data) for it in listed.items}

    def add_secret(self, name, data):
        body = {"metadata": {"name": name}, "stringData": data}
        self.core.create_namespaced_secret(self.namespace, body)

    def servers(self):
        chosen = "spec.restartPolicy=Always"
        pods = self.core.list_namespaced_pod(self.namespace, field_selector=chosen).items
        return {pod.metadata.labels["app.kubernetes.io/component"] for pod in pods}
