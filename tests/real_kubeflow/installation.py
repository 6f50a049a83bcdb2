"""A real Kubeflow that has the chart, reached as a user on a laptop would reach it."""

import base64
import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from wildtally import Cluster
from wildtally.kubeflow.client import Api, where
from wildtally.kubeflow.runs import ENDED

PATIENCE_S = 3600


def eventually(look, *, every_s=2):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := look()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(every_s)
    return found


class Installation(ExitStack):
    def __init__(self, url, context, namespace):
        super().__init__()
        self.api = Api(Cluster(url, namespace=namespace))
        self.options = ["--cluster", url, "--namespace", namespace]
        self._kubectl = ["kubectl", f"--context={context}", f"--namespace={namespace}"]

    def kubectl(self, *arguments, check=True):
        done = subprocess.run([*self._kubectl, *arguments], capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def environment(self):
        """What the steps are given for MLflow and the store, with addresses that work from here."""
        given = self.get("configmap", "wildtally")["data"]
        secret = self.get("secret", os.environ.get("SECRET") or "wildtally")["data"]
        given |= {key: base64.b64decode(value).decode() for key, value in secret.items()}
        for name in {"MLFLOW_TRACKING_URI", "AWS_ENDPOINT_URL"} & set(given):
            if (address := urlsplit(given[name])).hostname.endswith(".svc"):
                given[name] = self._forward(address.hostname.split(".")[0], address.port)
        return {
            name: value
            for name, value in given.items()
            if name.startswith(("MLFLOW_", "AWS_", "WILDTALLY_STORE", "WILDTALLY_PRECISION"))
        }

    def _forward(self, service, port):
        command = [*self._kubectl, "port-forward", f"service/{service}", f":{port}"]
        log = Path(f"{service}.log")
        forwarding = subprocess.Popen(command, stdout=self.enter_context(log.open("w")))
        self.enter_context(forwarding)
        self.callback(forwarding.terminate)
        return "http://" + eventually(lambda: re.search(r"127\.0\.0\.1:\d+", log.read_text()))[0]

    def start(self, *arguments):
        return Command(*arguments, *self.options)

    def follow(self, *arguments):
        return self.start(*arguments, "--follow").wait()

    def runs(self, key, value):
        chosen = {"sort_by": "created_at", **where(key, value), **self.api.scope}
        return list(self.api.each("runs", "runs", **chosen))

    def ended(self, run_id):
        run = self.api.call("GET", f"runs/{run_id}")
        return run if run.get("state") in ENDED else None

    def pods(self, run_id, step, *chosen):
        """A run's pods for one component, oldest first."""
        listed = self.get("pods", f"--selector=pipeline/runid={run_id}", *chosen)["items"]
        own = [pod for pod in listed if main(pod)["args"][-2:] == ["--function_to_execute", step]]
        return sorted(own, key=lambda pod: pod["metadata"]["creationTimestamp"])

    def running(self, run_id, step):
        return self.pods(run_id, step, "--field-selector=status.phase=Running")

    def log(self, pod):
        return self.kubectl("logs", pod["metadata"]["name"], "--container=main", check=False)

    def assert_recorded(self, run_id, step, metric):
        """Kubeflow's REST API lists no artifacts, so this goes by what its launcher says it did."""
        (pod,) = self.pods(run_id, step)
        said = self.log(pod).partition("ExecutorOutput:")[2]
        assert re.search(rf'"{metric}": *\d', said), said
        assert re.search(r"(?i)upload\w*\(.*/report\b", said), said
        assert "publish success" in said

    def crash(self, pod):
        """As when the kernel ends its processes for want of memory."""
        inside = "exec", pod["metadata"]["name"], "--container=main", "--"
        self.kubectl(*inside, "sh", "-c", "kill -9 -1", check=False)

    def delete(self, pod):
        self.kubectl("delete", "pod", pod["metadata"]["name"], "--wait=false", "--ignore-not-found")


def main(pod):
    return next(it for it in pod["spec"]["containers"] if it["name"] == "main")


def parameters(pod):
    line = [*main(pod)["command"], *main(pod)["args"]]
    return json.loads(line[line.index("--executor_input") + 1])["inputs"]["parameterValues"]


class Command:
    """`wildtally ... --json`, under way."""

    def __init__(self, *arguments):
        line = [Path(sys.executable).with_name("wildtally"), *map(str, arguments), "--json"]
        piped = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self._process, self.said = subprocess.Popen(line, **piped), ""

    def run_id(self):
        while not (found := re.search(r"runs/details/([\w-]+)", self.said)):
            self.said += (line := self._process.stderr.readline())
            assert line, self.said
        return found[1]

    def is_over(self):
        return self._process.poll() is not None

    def wait(self):
        out, said = self._process.communicate(timeout=PATIENCE_S)
        self.said += said
        self.status, self.result = self._process.returncode, json.loads(out or "null")
        return self

    def succeeded(self):
        assert self.status == 0, self.said
        return self.result
