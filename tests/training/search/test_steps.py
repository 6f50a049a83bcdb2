"""Searches that train real networks."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import wildtally
from wildtally.datasets.dataset import SplitData
from wildtally.kubeflow.pipelines import compiled
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.steps.search import choose_settings, plan_search, run_trials
from wildtally.tracking.client import connect
from wildtally.training.search.database import DATABASE_VARIABLE

NO_SEARCH = """
import sys, pathlib
from wildtally.steps.search import choose_settings, plan_search
data, chosen = map(pathlib.Path, sys.argv[1:])
assert plan_search("", data) == []
choose_settings("", data, chosen)
assert not {"mlflow", "optuna", "pandas", "torch"} & set(sys.modules)
"""


def test_with_no_search_the_data_passes_through_and_nothing_heavy_is_imported(tiny_data, tmp_path):
    (data := tiny_data("seals")).save(tmp_path / "data")
    subprocess.run([sys.executable, "-c", NO_SEARCH, "data", "chosen"], cwd=tmp_path, check=True)
    passed = SplitData.load(tmp_path / "chosen")
    assert (passed.digest, passed.dataset.study) == (data.digest, data.dataset.study)


def test_a_detector_is_searched_with_no_look_at_the_test_split(
    searched, parent, children, tmp_path, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    asked, samples = set(), SplitData.samples
    monkeypatch.setattr(SplitData, "samples", lambda *it: asked.add(it[1]) or samples(*it))
    # The second trial is bound to diverge.
    space = {"model.encoder": "fixed", "training.learning_rate": [1e30]}
    data = searched("albatrosses", "training.crop_px=64", trials=2, epochs=1, space=space)
    data.save(tmp_path / "data")
    for worker in plan_search(parent.id, tmp_path / "data"):
        run_trials(parent.id, tmp_path / "data", worker)
    choose_settings(parent.id, tmp_path / "data", tmp_path / "chosen")

    assert asked == {"train", "val"}
    own, wild = children()
    assert own.data.metrics["count_mpx_per_s"] > 0
    assert "diverged" in wild.data.tags["wildtally.error"]
    training = SplitData.load(tmp_path / "chosen").dataset.study.training
    assert training.learning_rate == data.dataset.study.training.learning_rate
    assert training.epochs == data.dataset.study.training.epochs != 1


def test_the_databases_address_comes_from_a_secret_and_is_no_parameter():
    pipeline, platform = yaml.safe_load_all(compiled("train").read_text())
    executors = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    for step in ("plan-search", "run-trials", "choose-settings"):
        assert DATABASE_VARIABLE in str(executors[f"exec-{step}"]["secretAsEnv"])
    assert DATABASE_VARIABLE not in str(pipeline)


@pytest.mark.pipeline
def test_the_winner_of_a_search_is_trained_logged_and_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    make_seal_survey(tmp_path, n_photos=96, size_px=64)
    overrides = [
        "model.pretrained=false",
        # Any trial will beat so low a rate.
        "training={epochs: 6, learning_rate: 0.0000001}",
        "search={trials: 3, workers: 2, space: {model.encoder: fixed, training.batch_size: [8]}}",
    ]
    metrics = wildtally.train(tmp_path / "study.yaml", out=tmp_path / "run", overrides=overrides)

    found = metrics["search"]
    assert found["trials"] == 3
    assert found["val_error"] < found["own_val_error"]
    with connect() as client:
        params = client.get_run(metrics["run_id"]).data.params
        errors = [it.value for it in client.get_metric_history(metrics["run_id"], "val_error")]
    rate = found["settings"]["training.learning_rate"]
    assert float(params["chosen.training.learning_rate"]) == rate
    assert min(errors) == pytest.approx(found["val_error"])
    assert f"Trial {found['winner']} won" in Path(metrics["report"]).read_text()
