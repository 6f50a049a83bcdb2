"""Where a model is registered, and what it needs to be served."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import mlflow
import pytest

from wildtally import list_models, promote
from wildtally.errors import WildtallyError
from wildtally.models.bundle import Bundle
from wildtally.tracking.client import connect
from wildtally.tracking.registration import register
from wildtally.tracking.registry import fetch
from wildtally.tracking.runs import Run, runs_page

STORED = Path(__file__).parents[1] / "stored/format-1"
# Without `site`, the libraries are there and the editable install of wildtally is not.
SERVE = """
import sys
sys.path.append(sys.argv[1])
import mlflow
from mlflow.pyfunc.scoring_server import predictions_to_json
model = mlflow.pyfunc.load_model(sys.argv[2])
assert "library.zip" in sys.modules["wildtally"].__file__
predictions_to_json(model.predict(sys.argv[3:]), sys.stdout)
"""


def add(name):
    bundle = Bundle.load(STORED / "regression")
    promote(name, register(name, bundle, run_id=Run.start(name, pipeline="train").id))
    return bundle


def test_the_ui_opens_on_the_latest_studys_runs_which_are_named_by_version():
    Run.start("earlier", pipeline="train")
    add("named")
    Run.start("named", pipeline="season")
    with connect() as client:
        experiment = client.get_experiment_by_name("named").experiment_id
        names = [run.info.run_name for run in client.search_runs([experiment])]
    assert names == ["named season", "named v1"]
    assert runs_page().startswith(f"#/experiments/{experiment}/runs?")


def test_a_registry_of_its_own_holds_the_versions(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"sqlite:///{tmp_path}/registry.db")
    bundle = add("kept apart")
    with fetch("kept apart") as (fetched, _):
        assert fetched.digest() == bundle.digest()
    monkeypatch.delenv("MLFLOW_REGISTRY_URI")
    with pytest.raises(WildtallyError, match="no registered model"):
        list_models("kept apart")


def test_a_model_is_served_where_wildtally_is_not_installed_and_answers_strict_json(tmp_path):
    add("served")
    model = mlflow.artifacts.download_artifacts("models:/served/1", dst_path=str(tmp_path))
    for name in ("requirements.txt", "conda.yaml"):
        assert "wildtally" not in (text := Path(model, name).read_text())
        assert "openvino" in text
    images = [min(STORED.glob("photos/*")), tmp_path / "missing.jpg"]
    command = [sys.executable, "-I", "-S", "-c", SERVE, sysconfig.get_path("purelib"), model]
    answer = subprocess.run([*command, *images], stdout=subprocess.PIPE, check=True).stdout
    counted, failed = json.loads(answer, parse_constant=pytest.fail)["predictions"]
    assert (counted["count"] > 0, counted["surveyed_m2"], failed["count"]) == (True, None, None)
