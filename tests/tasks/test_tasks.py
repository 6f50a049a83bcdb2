"""What holds for every task and recipe, from split data to an assessed bundle."""

from dataclasses import replace

import numpy as np
import pytest

from wildtally.datasets.provenance import conceal
from wildtally.tasks.registry import task_for
from wildtally.training.train import read_history, train_bundle

SEAL_POINTS = ["task=detection", "labels=points.csv", "match_radius=5 px", "training.crop_px=64"]
DEFAULTS = {
    "counts": ["seals", "training.epochs=20"],
    "points with classes": ["seals", *SEAL_POINTS, "training.epochs=1"],
    "small birds": ["albatrosses", "training.epochs=1", "training.crop_px=64"],
}
PAPERS = {
    "hoekendijk": [
        "seals",
        "labels=points.csv",
        "training={frozen_epochs: 1, epochs: 1, batch_size: 4, learning_rate: 0.001}",
    ],
    "bowler": [
        "albatrosses",
        "training={epochs: 1, crop_px: 108, labels: mixed}",
        "training.tiles_per_site={size_px: 128, land: 2, sea: 1}",
        "model.encoder=vgg11",
    ],
}


def train(data):
    return train_bundle(data, on_epoch=lambda _: None)


@pytest.fixture(scope="module", params=DEFAULTS)
def trained(request, tiny_data):
    data = tiny_data(*DEFAULTS[request.param])
    return task_for(data), train(data)


def test_the_default_recipe_learns_from_random_weights(trained):
    task, bundle = trained
    assessment, table = task.assess(bundle)
    test = assessment.metrics["test"]
    if task.study.task == "detection":
        assert test["f1"] > 0.6
    else:
        median = np.median([sample.count for sample in task.data.samples("train")])
        assert test["mae"] < 0.7 * (table["truth"] - median).abs().mean()


def test_counting_gives_the_error_of_the_best_epoch(trained):
    task, bundle = trained
    uncorrected = replace(bundle, card=bundle.card.model_copy(update={"count_factor": 1}))
    table = task.outcomes(uncorrected, task.data.samples("val"))
    error = table["error"].sum() / table["out_of"].sum()
    assert error == pytest.approx(read_history(bundle)["val_error"].min(), rel=0.05, abs=0.04)


def test_a_bundle_names_its_training_samples_and_no_others(trained):
    task, bundle = trained
    digest, samples = task.data.dataset.digest, task.data.samples("train")
    names = {s.key if s.key == s.picture else conceal(s.key, digest) for s in samples}
    assert set(bundle.provenance().samples) == names
    for file in bundle.folder.iterdir():
        assert not any(word.encode() in file.read_bytes() for word in ("EPSG", digest))


def test_the_same_inputs_give_the_earlier_bundle_and_its_curve(trained):
    task, bundle = trained
    epochs = []
    assert train_bundle(task.data, on_epoch=epochs.append).folder == bundle.folder
    assert len(epochs) == task.study.training.epochs


def test_test_labels_shape_nothing(tiny_data):
    data = tiny_data("seals", "training.epochs=1")
    table = data.table.copy()
    table.loc[table["split"] == "test", ["count", "key"]] = 500, "relabelled"
    first, second = train(data), train(replace(data, table=table))
    assert first.folder != second.folder
    weights = [(bundle.folder / "weights.safetensors").read_bytes() for bundle in (first, second)]
    assert weights[0] == weights[1]
    assert first.card.model_dump(exclude={"data_digest"}) == second.card.model_dump(
        exclude={"data_digest"}
    )


@pytest.mark.parametrize("paper", PAPERS)
def test_the_papers_recipes_run_to_an_assessment(tiny_data, paper):
    data = tiny_data(*PAPERS[paper], "recipe=paper")
    bundle = train(data)
    settings = data.dataset.study.training
    assert len(read_history(bundle)) == settings.frozen_epochs + settings.epochs
    assessment, table = task_for(data).assess(bundle)
    assert len(table) == len(data.samples("test"))
    assert assessment.metrics["test"]["mae"] == pytest.approx(
        (table["truth"] - table["predicted"]).abs().mean()
    )
