import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.standin.compiler import HOOK, graphs, hook_faults, is_hook, unknown_fields
from wildtally.kubeflow.pipelines import compiled

PIPELINES = sorted(compiled("train").parent.glob("*.yaml"))


def spec(path):
    return next(yaml.safe_load_all(path.read_text()))


def test_the_compiled_pipelines_are_current(tmp_path):
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-m", "pipelines", tmp_path], cwd=root, check=True)
    fresh = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert fresh == {path.name: path.read_text() for path in PIPELINES}, "run `make pipelines`"


@pytest.mark.parametrize("path", PIPELINES, ids=lambda path: path.stem)
def test_kubeflows_form_asks_only_for_the_study(path):
    parameters = spec(path)["root"]["inputDefinitions"]["parameters"]
    assert [name for name, it in parameters.items() if not it.get("isOptional")] == ["study_uri"]


@pytest.mark.parametrize("path", PIPELINES, ids=lambda path: path.stem)
def test_no_step_is_cached_by_kubeflow_or_installs_anything(path):
    pipeline = spec(path)
    parts = pipeline["components"]
    tasks = [
        task
        for part in [pipeline["root"], *parts.values()]
        for task in part.get("dag", {}).get("tasks", {}).values()
        if "executorLabel" in parts[task["componentRef"]["name"]]
    ]
    assert tasks
    assert not any(task.get("cachingOptions", {}).get("enableCache") for task in tasks)
    assert "pip install" not in path.read_text()


@pytest.mark.parametrize("path", PIPELINES, ids=lambda path: path.stem)
def test_kubeflow_2_16_can_read_and_build_it(path):
    documents = list(yaml.load_all(path.read_text(), yaml.CSafeLoader))
    assert not unknown_fields(documents)
    assert not list(hook_faults(documents[0]))


@pytest.mark.parametrize(
    ("tasks", "fault"),
    [
        ({"a": [], "hook": ["a"], "b": ["hook"]}, "invalid dependency hook"),
        ({"a": [], "b": [], "hook": ["a", "b"]}, "hook would run after each"),
        ({"loop": [], "hook": ["loop"]}, "would never run"),
        ({"a": [], "hook": ["a"], "hook-2": ["a"]}, "only one of the hooks"),
    ],
)
def test_the_shapes_that_kubeflow_cannot_build_are_known(tasks, fault):
    kinds = {"hook": {"triggerPolicy": {"strategy": HOOK}}, "loop": {"parameterIterator": {}}}
    graph = {name: {"dependentTasks": it, **kinds.get(name[:4], {})} for name, it in tasks.items()}
    (found,) = hook_faults({"root": {"dag": {"tasks": graph}}, "components": {}})
    assert fault in found


def test_a_season_outlives_failures_and_its_last_task_tells_of_them():
    """A hook's failure does not fail a run, so the last task must be no hook."""
    pipeline = spec(compiled("season"))
    hooks = {
        name: task["dependentTasks"]
        for tasks in graphs(pipeline)
        for name, task in tasks.items()
        if is_hook(task)
    }
    assert hooks == {"count-archive": ["retrain"], "publish-season": ["count-shards"]}
    assert (
        "retrain-then-count" in pipeline["root"]["dag"]["tasks"]["check-season"]["dependentTasks"]
    )
