"""What users stored with an earlier release opens whole."""

import json
from pathlib import Path

import mlflow
import pandas as pd
import pytest

import wildtally
from tests.stored.projects import RELEASES, in_place, unpack
from wildtally.datasets.splits import split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.inference.runtimes import reduced_precisions
from wildtally.models.bundle import Bundle
from wildtally.models.export import load_network
from wildtally.study.loading import load_study
from wildtally.tracking.ledger import read_ledger

NEW_SURVEYS = {"seals": "seals/new-survey", "albatrosses": "albatrosses/new-survey/scenes.csv"}
both_surveys = pytest.mark.parametrize("survey", NEW_SURVEYS)


@pytest.fixture(params=RELEASES)
def then(request, monkeypatch):
    """Work goes on in the project's folder. Gives what the release's commands answered."""
    with in_place(request.param) as folder:
        answers = unpack(request.param, folder)
        monkeypatch.chdir(folder)
        monkeypatch.setenv("WILDTALLY_HOME", str(folder / ".wildtally"))
        monkeypatch.setenv("WILDTALLY_PRECISION", "fp32")
        monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
        yield answers
        forget_connections()


def forget_connections():
    """MLflow keeps an engine for each address, and the next test has a new file at this one."""
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as Registry
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as Tracking

    for engine in [*Tracking._engine_map.values(), *Registry._engine_map.values()]:
        engine.dispose()


def figures(answer, keys=("total", "recounts", "units")):
    return {key: answer[key] for key in keys}


@both_surveys
def test_a_champion_counts_as_it_did_into_a_folder_whose_audit_holds(then, survey):
    folder = Path(survey, "counts")
    before, sheet = pd.read_csv(folder / "counts.csv"), (folder / "recount.csv").read_bytes()
    audited = figures(then[f"{folder}/audit"])
    assert figures(found := wildtally.audit_estimate(folder)) == pytest.approx(audited)
    assert found["low"] < found["total"] < found["high"]

    summary = wildtally.count(f"demo-{survey}", NEW_SURVEYS[survey], out=folder)
    assert summary["complete"]
    assert summary["total"] == pytest.approx(then[str(folder)]["total"], abs=0.01)
    assert summary["model_digest"] == then[str(folder)]["model_digest"]
    columns = ["image", "count", "status", "surveyed_m2", "drift_share"]
    after = pd.read_csv(folder / "counts.csv")
    pd.testing.assert_frame_equal(after[columns], before[columns], atol=0.001)
    assert (folder / "recount.csv").read_bytes() == sheet
    assert figures(wildtally.audit_estimate(folder)) == pytest.approx(audited, abs=0.05)


@both_surveys
def test_an_audit_is_extended_and_keeps_its_recounts(then, survey):
    sheet = Path(survey, "counts/recount.csv")
    before = pd.read_csv(sheet).set_index("image")["count"]
    wildtally.audit_plan(sheet.parent, n=len(before) + 2)
    after = pd.read_csv(sheet).set_index("image")["count"]
    assert after.dropna().to_dict() == before.to_dict()
    assert after.isna().sum() == 2


@both_surveys
def test_a_models_folder_loads_for_fine_tuning_and_the_gate(then, survey):
    bundle = Bundle.load(Path(survey, "run/model"))
    assert bundle.digest() == then[f"{survey}/counts"]["model_digest"]
    assert len(bundle.provenance().samples) == {"seals": 40, "albatrosses": 58}[survey]
    assert all(values.isfinite().all() for values in load_network(bundle).parameters())


@pytest.mark.parametrize("then", ["194294c"], indirect=True)
def test_a_detector_that_passed_in_int8_still_counts_in_it(then, monkeypatch):
    if "int8" not in reduced_precisions("cpu"):
        pytest.skip("this CPU has no VNNI")
    monkeypatch.delenv("WILDTALLY_PRECISION")
    monkeypatch.setattr("wildtally.inference.runtimes.has_gpu", lambda: False)
    summary = wildtally.count("albatrosses/run/model", NEW_SURVEYS["albatrosses"], out="again")
    assert summary["runtime"] == "openvino int8"
    assert summary["total"] == pytest.approx(then["albatrosses/counts"]["total"], abs=1)


def test_a_registered_model_predicts_through_mlflow(then):
    (stored,) = (
        card.parents[2]
        for card in Path(".wildtally/artifacts/models").rglob("model.json")
        if json.loads(card.read_text())["task"] == "regression"
    )
    before = pd.read_csv("seals/counts/counts.csv")
    after = mlflow.pyfunc.load_model(str(stored)).predict(before[["image"]])
    assert after["count"].tolist() == pytest.approx(before["count"].tolist(), abs=0.001)


def test_the_ledger_keeps_every_photo_in_its_split_under_another_seed(then):
    dataset = validate_study(load_study("seals/study.yaml", ["seed=5"])).dataset
    data, _ = split_dataset(dataset, read_ledger("demo-seals"))
    trained_on = Bundle.load(Path("seals/run/model")).provenance().samples.values()
    assert {sample.picture for sample in data.samples("train")} == set(trained_on)
    tested_on = pd.read_csv("seals/run/predictions.csv")["image"]
    assert {sample.files.image for sample in data.samples("test")} == set(tested_on)
    assert read_ledger("demo-albatrosses").block_size


@pytest.mark.pipeline
def test_a_season_goes_on_with_its_champion_totals_and_audit(then):
    before = then["seals/season"]
    after = wildtally.season("seals/study.yaml", out="seals/season")
    assert (after["problems"], after["retraining"]["status"]) == ([], "no new labels")
    assert after["model_uri"] == before["model_uri"]
    assert any(row["audited_total"] for row in before["totals"])
    keys = ("site", "season", "status", "images", "total", "audited_total")
    for row, earlier in zip(after["totals"], before["totals"], strict=True):
        assert figures(row, keys) == pytest.approx(figures(earlier, keys), abs=0.02)
