import subprocess
import sys
from pathlib import Path

import pytest
import yaml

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
