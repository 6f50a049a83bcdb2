"""kfp.local ignores all of this, so it is asserted on the compiled pipelines."""

import os
import re
import subprocess
import sys

import pytest
import yaml

from wildtally.kubeflow.pipelines import compiled
from wildtally.kubeflow.pods import POD_FIELDS
from wildtally.steps.plan_gpus import plan_gpus

PIPELINES = sorted(compiled("train").parent.glob("*.yaml"))
every_pipeline = pytest.mark.parametrize("path", PIPELINES, ids=lambda path: path.stem)


def tasks(path):
    """Each task's name, spec, container and Kubernetes settings, and the inputs of its DAG."""
    pipeline, platform = yaml.safe_load_all(path.read_text())
    parts, containers = pipeline["components"], pipeline["deploymentSpec"]["executors"]
    settings = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    for dag in [pipeline["root"], *parts.values()]:
        for name, task in dag.get("dag", {}).get("tasks", {}).items():
            if label := parts[task["componentRef"]["name"]].get("executorLabel"):
                inputs = dag["inputDefinitions"]["parameters"]
                yield name, task, containers[label]["container"], settings[label], inputs


@every_pipeline
def test_every_task_has_the_chosen_image_and_secret_and_shares_no_disk(path):
    for _, _, container, settings, _ in tasks(path):
        assert container["image"] == "{{$.inputs.parameters['pipelinechannel--image']}}"
        (secret,) = settings["secretAsEnv"]
        assert secret["secretNameParameter"]["componentInputParameter"].endswith("secret")
        assert settings["podMetadata"]["labels"] == {"wildtally/client": "true"}
        assert "pvcMount" not in settings
        assert "env" not in container


@every_pipeline
def test_tasks_that_train_get_gpus_shared_memory_a_place_and_retries(path):
    for name, task, container, settings, _ in tasks(path):
        if not name.startswith("fit"):
            continue
        accelerator = container["resources"]["accelerator"]
        assert accelerator["resourceType"] == "nvidia.com/gpu"
        assert "gpus" in accelerator["resourceCount"]
        (memory,) = settings["emptyDirMounts"]
        assert (memory["mountPath"], memory["medium"]) == ("/dev/shm", "Memory")
        assert "tolerations" in str(settings["tolerations"][0]["tolerationJson"])
        assert "node_selector" in str(settings["nodeSelector"]["nodeSelectorJson"])
        assert task["retryPolicy"]["maxRetryCount"] > 0


@every_pipeline
def test_a_retry_is_not_killed_for_the_time_that_earlier_attempts_took(path):
    retries = [task["retryPolicy"] for _, task, *_ in tasks(path) if "retryPolicy" in task]
    assert {it["backoffMaxDuration"] for it in retries} == {f"{365 * 24 * 3600}s"}


@every_pipeline
def test_every_task_has_a_cpu_limit_that_kubeflows_driver_can_read(path):
    for _, task, container, _, inputs in tasks(path):
        name = re.search(r"'(.+cpus)'", container["resources"]["resourceCpuLimit"])[1]
        source = task["inputs"]["parameters"][name]["componentInputParameter"]
        assert inputs[source]["parameterType"] == "STRING"


def test_a_step_in_a_pod_starts_no_more_threads_than_its_limit():
    limited = "import loky; loky.cpu_count = lambda: 1; import wildtally.steps, torch"
    code = f"{limited}; print(torch.get_num_threads())"
    pod = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    pod |= dict.fromkeys(POD_FIELDS, "x")
    assert subprocess.check_output([sys.executable, "-c", code], env=pod) == b"1\n"


def test_only_tasks_that_train_hold_gpus():
    holders = {
        name
        for name, _, it, _, _ in tasks(compiled("crossval"))
        if "accelerator" in it["resources"]
    }
    assert holders == {"fit-fold"}
    assert "fit" in {
        name for name, _, it, _, _ in tasks(compiled("train")) if "accelerator" in it["resources"]
    }


@every_pipeline
def test_a_count_of_gpus_is_text_as_kubeflows_driver_wants_it(path):
    parts = next(yaml.safe_load_all(path.read_text()))["components"]
    for _, task, container, _, inputs in tasks(path):
        if accelerator := container["resources"].get("accelerator"):
            name = re.search(r"'(.+)'", accelerator["resourceCount"])[1]
            if source := task["inputs"]["parameters"][name].get("taskOutputParameter"):
                name = source["outputParameterKey"]
                inputs = parts[f"comp-{source['producerTask']}"]["outputDefinitions"]["parameters"]
            assert inputs[name]["parameterType"] == "STRING"


@every_pipeline
def test_every_parameter_reaches_the_task_that_uses_it(path):
    for _, task, _, settings, inputs in tasks(path):
        used = re.findall(r"'componentInputParameter': '([^']+)'", str([task, settings]))
        assert set(used) <= set(inputs)
        for source in re.findall(r"'producerTask': '([^']+)'", str(task)):
            assert source in task["dependentTasks"]


@pytest.mark.parametrize(("nodes", "held"), [(1, 4), (2, 0)])
def test_a_step_that_only_follows_a_train_job_holds_no_gpu(tiny_data, tmp_path, nodes, held):
    tiny_data("seals", f"training.nodes={nodes}").save(tmp_path)
    assert plan_gpus(tmp_path, 4) == held
