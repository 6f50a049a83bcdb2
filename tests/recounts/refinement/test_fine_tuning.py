import json
from dataclasses import replace

import pandas as pd
import pytest

import wildtally
from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.recounts.comparison import comparison_section
from wildtally.tracking import registry
from wildtally.tracking.ledger import record_ledger
from wildtally.tracking.registration import register
from wildtally.tracking.runs import Run
from wildtally.training.train import train_bundle


def test_the_report_sets_two_models_side_by_side_on_test_data(tiny_model):
    task, first = tiny_model("albatrosses")
    table = comparison_section(task, first, first, []).blocks[1]
    outcomes = task.outcomes(first, task.data.samples("test"))
    assert float(table.rows[0][1]) == round(outcomes["error"].sum() / outcomes["out_of"].sum(), 3)


def test_refinements_settings_do_not_shape_an_ordinary_model(tiny_model):
    task, first = tiny_model("seals")
    data, study = task.data, task.study
    changed = study.refinement.model_copy(update={"epochs": 3, "each_way": 7, "folder": "other"})
    dataset = replace(data.dataset, study=study.model_copy(update={"refinement": changed}))
    assert train_bundle(replace(data, dataset=dataset), on_epoch=print).folder == first.folder


@pytest.mark.pipeline
def test_refine_asks_for_recounts_then_fine_tunes_and_asks_again(tmp_path, monkeypatch, tiny_model):
    study = make_seal_survey(tmp_path, n_photos=160, size_px=64)
    table = pd.read_csv(tmp_path / "images.csv")
    truth = table.set_index(table["image"].str.removeprefix("photos/"))["count"]
    # The first 96 photos are those of the tiny model.
    noisy = table.assign(verified=table.index < 96)
    noisy.loc[96:, "count"] //= 2
    noisy.to_csv(tmp_path / "images.csv", index=False)
    task, bundle = tiny_model("seals")
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / "home"))
    run = Run.start("demo-seals", pipeline="train")
    record_ledger(run, split_dataset(task.data.dataset, Ledger())[1])
    registry.promote("demo-seals", register("demo-seals", bundle, run_id=run.id))

    def refine():
        settings = ["refinement.each_way=4", "refinement.epochs=2"]
        return wildtally.refine(study, out=tmp_path / "out", overrides=settings)

    asked = refine()
    assert not asked["trained"]
    sheet = pd.read_csv(path := asked["sheets"][0]["sheet"])
    sheet.assign(count=sheet["image"].map(truth)).to_csv(path, index=False)

    done = refine()
    assert (done["trained"], done["recounted"]) == (True, len(sheet))
    assert done["model_uri"] == "models:/demo-seals/2"
    assert "02-hardest" in done["sheets"][0]["sheet"]
    assert "Before and after fine-tuning" in (tmp_path / "out" / "report.html").read_text()
    learnt = json.loads((tmp_path / "out" / "model" / "provenance.json").read_text())
    assert learnt["parent"] == bundle.digest()
    added = 0 if learnt["is_its_parent"] else len(sheet)
    assert len(learnt["samples"]) == len(bundle.provenance().samples) + added
