import functools
import json
from dataclasses import replace

import pandas as pd
import pytest
import torch

import wildtally
from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.errors import WildtallyError
from wildtally.models.export import load_network
from wildtally.models.provenance import conceal
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.recounts.comparison import comparison_section
from wildtally.tracking import registry
from wildtally.tracking.ledger import record_ledger
from wildtally.tracking.registration import register
from wildtally.tracking.runs import Run
from wildtally.training.train import train_bundle


def with_study(data, **changes):
    study = data.dataset.study.model_copy(update=changes)
    return replace(data, dataset=replace(data.dataset, study=study))


def train(data, start=None, **refinement):
    settings = data.dataset.study.refinement.model_copy(update=refinement)
    return train_bundle(with_study(data, refinement=settings), on_epoch=lambda _: None, start=start)


@pytest.mark.parametrize("survey", ["seals", "albatrosses"])
def test_fine_tuning_goes_on_from_the_model_and_remembers_what_it_saw(tiny_model, survey):
    task, first = tiny_model(survey)
    swapped = task.data.table.replace({"split": {"train": "val", "val": "train"}})
    tuned = train(replace(task.data, table=swapped), first, epochs=1, learning_rate=1e-7)

    before, after = (list(load_network(bundle).parameters()) for bundle in (first, tuned))
    assert all(torch.allclose(a, b, atol=1e-4) for a, b in zip(before, after, strict=True))
    assert not all(map(torch.equal, before, after))
    assert tuned.card.scaling == first.card.scaling
    # How a detector answers to scale is measured on its new weights.
    kept, given = (it.card.imagery.model_dump(exclude={"scale_response"}) for it in (tuned, first))
    assert kept == given
    seen = swapped[swapped["split"] != "test"]
    concealed = functools.partial(conceal, data_digest=task.data.dataset.digest)
    assert set(map(concealed, tuned.provenance().samples)) == set(map(concealed, seen["key"]))
    assert set(tuned.provenance().groups) == set(map(concealed, seen["group"]))

    table = comparison_section(task, first, tuned, []).blocks[1]
    outcomes = task.outcomes(first, task.data.samples("test"))
    assert float(table.rows[0][1]) == round(outcomes["error"].sum() / outcomes["out_of"].sum(), 3)


def test_refinements_settings_do_not_shape_an_ordinary_model(tiny_model):
    task, first = tiny_model("seals")
    assert train(task.data, epochs=3, each_way=7, folder="elsewhere").folder == first.folder


def test_a_champion_of_other_classes_is_not_fine_tuned(tiny_model):
    task, first = tiny_model("seals")
    data = replace(task.data, dataset=replace(task.data.dataset, classes=("adult", "pup")))
    with pytest.raises(WildtallyError, match="run `wildtally train`"):
        train(data, first)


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
    learnt = json.loads((tmp_path / "out" / "model" / "provenance.json").read_text())["samples"]
    assert len(learnt) == len(bundle.provenance().samples) + len(sheet)
