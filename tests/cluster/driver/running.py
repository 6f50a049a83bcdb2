"""A run of a compiled pipeline, with a pod for each task. No task is retried."""

import json
import time
import uuid

import yaml

from tests.cluster.driver.launcher import BUCKET
from tests.cluster.driver.manifests import pod_manifest
from tests.cluster.driver.walking import Values, walk, with_defaults
from wildtally.kubeflow.pipelines import compiled

_STEP_S = 1200


def run_pipeline(platform, name, **parameters):
    """Gives the run's pods, as they ended."""
    pipeline, platforms = yaml.safe_load_all(compiled(name).read_text())
    placements = platforms["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    run_id, pods = str(uuid.uuid4()), []

    def run_container(task, component):
        label, folder = component["executorLabel"], f"{run_id}/{task.name}/{uuid.uuid4()}"
        container = pipeline["deploymentSpec"]["executors"][label]["container"]
        given, result_key = _executor_input(task, component, folder), f"{folder}/result.json"
        manifest = pod_manifest(task, container, placements[label], given, result_key)
        manifest["metadata"]["labels"] |= {"pipeline/runid": run_id}
        manifest["spec"]["serviceAccountName"] = "wildtally-steps"
        pods.append(run_pod(platform, manifest))
        result = json.load(platform.s3.Object(BUCKET, result_key).get()["Body"])
        return _outputs(component, given, result)

    walk(pipeline, parameters, run_container)
    return pods


def _executor_input(task, component, folder):
    declared = component.get("outputDefinitions", {})
    outputs = {
        name: [
            {"name": name, "type": it["artifactType"], "uri": f"minio://{BUCKET}/{folder}/{name}"}
        ]
        for name, it in declared.get("artifacts", {}).items()
    }
    files = {
        name: {"outputFile": f"/tmp/kfp/outputs/{name}"} for name in declared.get("parameters", {})
    }
    return {
        "inputs": {
            "parameterValues": with_defaults(component, task.parameters),
            "artifacts": {name: {"artifacts": listed} for name, listed in task.artifacts.items()},
        },
        "outputs": {
            "parameters": files,
            "artifacts": {name: {"artifacts": listed} for name, listed in outputs.items()},
            "outputFile": "/tmp/kfp_outputs/output_metadata.json",
        },
    }


def _outputs(component, given, result):
    declared, outputs = component.get("outputDefinitions", {}), Values()
    outputs.parameters |= result.get("parameterValues", {})
    for name, text in result["written"].items():
        is_text = declared["parameters"][name]["parameterType"] == "STRING"
        outputs.parameters[name] = text if is_text else json.loads(text)
    for name, listed in (given["outputs"]["artifacts"] | result.get("artifacts", {})).items():
        kind = declared["artifacts"][name]["artifactType"]
        outputs.artifacts[name] = [{"type": kind, **one} for one in listed["artifacts"]]
    return outputs


def run_pod(platform, manifest):
    pods, deadline = platform.pods, time.monotonic() + _STEP_S
    pod = pods.create_namespaced_pod(platform.namespace, manifest)
    name = pod.metadata.name
    while pod.status.phase not in ("Succeeded", "Failed"):
        assert time.monotonic() < deadline, platform.kubectl("describe", "pod", name)
        time.sleep(0.5)
        pod = pods.read_namespaced_pod(name, platform.namespace)
    assert pod.status.phase == "Succeeded", f"{name} failed:\n{platform.kubectl('logs', name)}"
    ended = pod.status.container_statuses[0].state.terminated
    print(f"{name}: {(ended.finished_at - ended.started_at).seconds} s", flush=True)
    return pod
