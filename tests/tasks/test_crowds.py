from dataclasses import replace

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import torch
from safetensors.numpy import load_file
from scipy.ndimage import gaussian_filter

from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.evaluation.gate import counts_clearly_better
from wildtally.inference.runtimes import load_runtime
from wildtally.inference.torch_runtime import TorchRuntime
from wildtally.models.density import add_density
from wildtally.models.export import NETWORKS
from wildtally.models.files import WEIGHTS
from wildtally.study.loading import load_study
from wildtally.tasks.detection.crowds import folds_over_final
from wildtally.tasks.detection.tiles import enlarging_for
from wildtally.tasks.registry import task_for
from wildtally.training.train import read_history, train_bundle


def outcomes(misses):
    return pd.DataFrame({"group": range(len(misses)), "truth": 99, "predicted": np.add(99, misses)})


def test_a_density_is_chosen_if_it_is_clearly_better():
    assert counts_clearly_better(outcomes([2, -3, 1, 0, -2]), outcomes([-9, -20, -7, -12, -15]))


@pytest.mark.parametrize("groups", [3, 8, 50])
def test_a_density_that_is_no_better_is_seldom_chosen(groups):
    misses = np.random.default_rng(0).normal(0, 5, (400, 2, groups))
    chosen = [
        counts_clearly_better(outcomes(new - new.mean()), outcomes(old), fitted=1)
        for new, old in misses
    ]
    assert np.mean(chosen) <= 0.07


def test_the_folds_are_set_against_the_final_network_on_images_that_both_have_learnt(
    tiny_model, monkeypatch
):
    def biased(_, bundle, samples):
        """A fold counts 2% more than the final network, and nothing where it is held out."""
        gain = 1 if bundle is final else 1.02
        counts = [gain * it.count * (task.fold_models[it.group] != bundle.folder) for it in samples]
        return pd.DataFrame({"predicted": counts})

    trained, final = tiny_model("albatrosses")
    task = task_for(replace(trained.data, table=trained.data.table.assign(split="val")))
    groups = sorted(set(task.data.table["group"]))
    task.fold_models = {group: final.folder / str(n % 3) for n, group in enumerate(groups)}
    monkeypatch.setattr(type(task), "outcomes", biased)
    assert folds_over_final(task, final) == pytest.approx(1.02)


def test_a_slight_gain_is_not_worth_a_density():
    assert not counts_clearly_better(outcomes([19] * 200), outcomes([20] * 200))


@pytest.mark.parametrize(
    ("name", "encoder"), [("fast_unet", "plain"), ("light_unet", "plain"), ("vgg_unet", "vgg11")]
)
def test_a_density_follows_the_classes_maps_and_leaves_them_as_they_were(name, encoder):
    network = NETWORKS[name](encoder, bands=3, classes=2, pretrained=False).eval()
    pixels = torch.randn(1, 3, 32, 32)
    (before,) = network(pixels)
    add_density(network, classes=2)
    (after,) = network(pixels)
    torch.testing.assert_close(after[..., :2], before)
    assert after.shape[-1] == 3


@pytest.mark.parametrize(
    ("object_px", "gaps_px", "factor"),
    [
        pytest.param(4, np.linspace(3, 7, 99), 2, id="a few pixels apart"),
        pytest.param(11, np.linspace(6, 15, 99), 1.5, id="small and side by side"),
        pytest.param(8, np.linspace(1, 14, 99), 1, id="on top of each other"),
        pytest.param(4, np.linspace(9, 19, 99), 1, id="small and spaced"),
        pytest.param(19, np.linspace(9, 17, 99), 1, id="large and side by side"),
        pytest.param(4, np.array([3.0, 3.0]), 1, id="one close pair"),
    ],
)
def test_imagery_is_enlarged_only_where_that_parts_neighbours(object_px, gaps_px, factor):
    assert enlarging_for(object_px, gaps_px) == factor


def test_the_papers_recipe_learns_no_density(tiny_data):
    assert not tiny_data("albatrosses", "recipe=paper").dataset.study.training.density


def test_a_model_that_counts_by_peaks_keeps_no_density(tiny_model):
    task, bundle = tiny_model("albatrosses")
    assert task.study.training.density
    assert bundle.card.density is None
    assert not [name for name in load_file(bundle.folder / WEIGHTS) if "density" in name]
    pixels = np.zeros((1, 32, 32, len(bundle.card.imagery.bands)), np.float32)
    assert load_runtime(bundle)(pixels)[0].shape[-1] == len(bundle.card.classes)


@pytest.fixture(scope="module")
def heaps(tmp_path_factory):
    """A task and its model. The animals lie in heaps of one to three, which only shine brighter."""
    folder, random = tmp_path_factory.mktemp("heaps"), np.random.default_rng(0)
    images, points = [], []
    for number, split in enumerate(["train"] * 20 + ["val"] * 8 + ["test"] * 6):
        spots = random.integers(0, 64, (random.integers(8, 16), 2))
        xy = spots.repeat(random.integers(1, 4, len(spots)), axis=0)
        light = gaussian_filter(np.histogram2d(*xy.T[::-1], np.arange(65))[0], 2) * 1200
        values = light[..., None] + random.normal(20, 3, (64, 64, 3))
        PIL.Image.fromarray(values.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.png")
        images.append({"image": f"{number}.png", "group": number, "split": split})
        points += [(f"{number}.png", *one) for one in xy + random.uniform(-0.5, 1.5, xy.shape)]
    pd.DataFrame(images).to_csv(folder / "images.csv", index=False)
    table = pd.DataFrame(points, columns=["image", "x", "y"])
    table[["x", "y"]] = table[["x", "y"]].clip(0, 63.9)
    table.to_csv(folder / "points.csv", index=False)
    (folder / "study.yaml").write_text(
        "{name: heaps, task: detection, images: images.csv, labels: points.csv, recipe: fast,"
        " match_radius: 4 px, model: {scale: 1}, "
        "training: {epochs: 2, augmentation: {lighting: 0, scale: 0}}}"
    )
    data, _ = split_dataset(validate_study(load_study(folder)).dataset, Ledger())
    return task_for(data), train_bundle(data, on_epoch=lambda _: None)


def test_heaps_are_counted_by_density_with_a_point_for_each_animal(heaps):
    task, bundle = heaps
    assert bundle.card.density
    samples = task.data.samples("test")
    tallies = task.tallies(bundle, samples)
    for sample, tally in zip(samples, tallies, strict=True):
        assert tally.count == pytest.approx(sample.count, rel=0.15)
        assert (tally.detections.scores >= bundle.card.threshold).sum() == tally.count
    table = task.tabulate(bundle, samples, tallies)
    assert table["error"].sum() / table["out_of"].sum() < 0.1


def test_an_epoch_is_judged_by_its_density_where_that_is_better(heaps):
    task, bundle = heaps
    by_peaks = replace(bundle, card=bundle.card.model_copy(update={"density": None}))
    table = task.outcomes(by_peaks, task.data.samples("val"))
    assert (
        read_history(bundle)["val_error"].min() < table["error"].sum() / table["out_of"].sum() / 2
    )


def test_torch_counts_a_density_as_the_graph_does(heaps):
    task, bundle = heaps
    runtimes = load_runtime(bundle, fp32=True), TorchRuntime(bundle, "cpu")
    first, second = (task.tallies(bundle, task.data.samples("test"), one) for one in runtimes)
    assert [one.count for one in first] == [one.count for one in second]
