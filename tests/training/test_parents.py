"""Starting from a model."""

import shutil
from contextlib import nullcontext
from dataclasses import replace

import pytest
import rasterio
import shapely
import torch

import wildtally
from wildtally.datasets.dataset import SplitData
from wildtally.datasets.footprints import Footprint
from wildtally.datasets.splits import (
    SPLITS,
    Ledger,
    NothingUnseenError,
    hold_out_site,
    split_dataset,
)
from wildtally.datasets.validation import validate_study
from wildtally.errors import WildtallyError
from wildtally.models.bundle import Bundle
from wildtally.models.export import build_network, load_network
from wildtally.models.transfer import transfer_weights
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.steps.crossval import plan_folds
from wildtally.steps.parent import with_parent
from wildtally.steps.split import split
from wildtally.steps.validate import validate
from wildtally.study.loading import load_study
from wildtally.study.search import Search, changed
from wildtally.tracking import registry, runs
from wildtally.tracking.registration import register
from wildtally.training.distributed import fit_on_devices
from wildtally.training.parents import first_setup, for_refinement, starting_from, towards_parent
from wildtally.training.search.space import space_of
from wildtally.training.train import fit_digest, train_bundle


def child_of(parent, dataset, settings=(), **keys):
    dataset = replace(dataset, study=changed(dataset.study, dict(settings)))
    return split_dataset(starting_from(dataset, parent, **keys), Ledger())[0]


def train(data):
    return train_bundle(data, on_epoch=lambda _: None)


def pictures(data, *splits):
    return {sample.picture for name in splits for sample in data.samples(name)}


@pytest.fixture(scope="module")
def more_seals(tmp_path_factory):
    """The first 96 photos are those of the tiny model."""
    return make_seal_survey(tmp_path_factory.mktemp("more"), n_photos=160, size_px=64)


@pytest.fixture(scope="module")
def dataset(more_seals):
    return validate_study(load_study(more_seals, ["training.epochs=1"])).dataset


def test_what_a_parent_learnt_judges_none_of_its_descendants(tiny_model, dataset, monkeypatch):
    task, parent = tiny_model("seals")
    monkeypatch.setattr("wildtally.training.train.keep_better_parent", lambda *_: None)
    data = child_of(parent, dataset, {"seed": 1, "training.fine_tuning_rate": 1e-7})
    learnt = pictures(task.data, "train")
    assert pictures(split_dataset(replace(data.dataset, parent=None), Ledger())[0], "test") & learnt
    assert not pictures(data, "val", "test") & learnt
    assert len(pictures(data, "train") - learnt) > len(pictures(data, "val", "test"))

    child = train(data)
    before, after = (list(load_network(bundle).parameters()) for bundle in (parent, child))
    assert all(torch.allclose(a, b, atol=1e-4) for a, b in zip(before, after, strict=True))
    assert not all(map(torch.equal, before, after))
    assert child.card.scaling == parent.card.scaling
    assert child.provenance().parent == parent.digest()

    # Not even where the user has given the splits.
    turn = dataset.images["linked"].rank(method="dense") % 2
    given = dataset.images.assign(
        split=turn.map({0: "test", 1: "val"}).mask(turn.index < 8, "train")
    )
    grandchild = child_of(child, replace(dataset, images=given))
    assert not pictures(grandchild, "val", "test") & (learnt | pictures(data, "train"))
    assert not pictures(grandchild, "train") & set(given["picture"][given["split"] == "test"])


def test_a_parent_that_fine_tuning_makes_worse_is_kept(tiny_model, dataset):
    _, parent = tiny_model("seals")
    data = child_of(parent, dataset, {"training.fine_tuning_rate": 0.05})
    child = train(data)
    assert child.provenance().is_its_parent
    assert child.provenance().samples == parent.provenance().samples
    assert child.card.count_factor == parent.card.count_factor
    weights = (load_network(bundle).state_dict().values() for bundle in (parent, child))
    assert all(map(torch.equal, *weights))


def test_few_new_images_move_the_weights_less(tiny_model, dataset, monkeypatch, tmp_path):
    _, parent = tiny_model("seals")
    data = child_of(parent, dataset, {"training.epochs": None})
    few = first_setup(replace(data, table=data.table[data.table["split"] == "train"].head(4)))
    many = first_setup(data)
    assert few.settings.learning_rate < many.settings.learning_rate
    assert (many.settings.parent_share, few.settings.parent_share > 0.4) == (0, True)

    def fit(setup, **_):
        torch.nn.init.constant_(weights, 0)

    first = (weights := next(few.network.parameters())).detach().clone()
    monkeypatch.setattr("wildtally.training.module.fit", fit)
    fit_on_devices(data, few, on_epoch=print, checkpoint=tmp_path, nodes=None)
    torch.testing.assert_close(weights, few.settings.parent_share * first)


@pytest.mark.parametrize(("share", "wanted"), [(0, 0.9), (0.25, 0.725), (0.5, 0.55)])
def test_a_threshold_goes_back_as_far_as_the_weights(tiny_model, monkeypatch, share, wanted):
    task, parent = tiny_model("albatrosses")
    parent = replace(parent, card=parent.card.model_copy(update={"threshold": 0.2}))
    data = replace(task.data, dataset=starting_from(task.data.dataset, parent))
    monkeypatch.setattr(Bundle, "load", lambda _: parent)
    tuned = parent.card.model_copy(update={"threshold": 0.9})
    assert towards_parent(tuned, data, share).threshold == pytest.approx(wanted)


def test_another_seasons_scenes_of_the_parents_ground_are_no_test_data(tiny_model, tmp_path):
    task, parent = tiny_model("albatrosses")
    first = task.data.dataset
    shutil.copytree(first.study.images.rpartition("/")[0], tmp_path, dirs_exist_ok=True)
    for scene in first.images["image"]:
        with rasterio.open(next(tmp_path.rglob(scene.rpartition("/")[2])), "r+") as raster:
            raster.write(raster.read() + 1)
    later = validate_study(load_study(tmp_path, ["name=later", "seed=3"])).dataset
    assert not set(later.images["picture"]) & set(first.images["picture"])

    samples = [it for name in SPLITS for it in split_dataset(later, Ledger())[0].samples(name)]
    learnt = {sample.site for sample in task.data.samples("train")}
    # Also a crop that is smaller than a square of the map.
    for area in (None, shapely.box(100, 100, 103, 103)):
        parts = [replace(sample, area=area) for sample in samples]
        keyed = starting_from(later, parent, other_digests=[first.digest]).parent
        assert keyed.groups_seen(parts) == {it.group for it in samples if it.site in learnt}
    assert 0 < len(learnt) < len(samples)


def test_neighbours_share_no_square_and_overlapping_ground_does():
    def squares(left):
        return set(Footprint("zone", shapely.box(left, 0, left + 153.6, 153.6), 0.6).squares(32))

    for left in range(500_000, 500_040, 7):
        assert not squares(left) & squares(left + 153.6)
        assert squares(left) & squares(left + 153.6 - 33)


def test_a_parent_is_known_by_its_contents_and_travels_with_the_data(tiny_model, dataset, tmp_path):
    _, parent = tiny_model("seals")
    data = child_of(parent, dataset)
    copy = Bundle.load(shutil.copytree(parent.folder, tmp_path / "copy"))
    child_of(copy, dataset).save(tmp_path / "data")
    shutil.rmtree(copy.folder)
    assert fit_digest(loaded := SplitData.load(tmp_path / "data")) == fit_digest(data)
    assert first_setup(loaded).card.scaling == parent.card.scaling
    other = replace(data.dataset.parent, digest="another")
    assert fit_digest(replace(data, dataset=replace(data.dataset, parent=other))) != fit_digest(
        data
    )


def test_weights_follow_the_names_of_bands_and_classes(tiny_model):
    _, parent = tiny_model("albatrosses")
    bands = parent.card.imagery.bands
    imagery = parent.card.imagery.model_copy(update={"bands": ("thermal", *bands[::-1])})
    card = parent.card.model_copy(update={"imagery": imagery, "classes": ("adult", "chick")})
    transfer_weights(parent, network := build_network(card), card)
    pixels = torch.randn(1, len(bands), 32, 32)
    with torch.no_grad():
        wanted = load_network(parent)(pixels)[0]
        found = network.eval()(torch.cat([torch.randn(1, 1, 32, 32), pixels.flip(1)], 1))[0]
    torch.testing.assert_close(found[..., :2], wanted[..., [0, 0]], atol=1e-4, rtol=1e-4)


def test_a_model_of_the_other_task_gives_its_encoder(tiny_model, dataset):
    _, detector = tiny_model("albatrosses")
    setup = first_setup(child_of(detector, dataset, {"model.encoder": "vgg11"}))
    assert (setup.card.network, setup.card.encoder) == ("summed_map", detector.card.encoder)
    assert setup.card.imagery.bands == ("red", "green", "blue")
    own, theirs = (list(it.encoder.parameters()) for it in (setup.network, load_network(detector)))
    assert torch.equal(own[0], theirs[0][:, :3])
    assert all(map(torch.equal, own[1:], theirs[1:]))


def test_a_scale_that_the_study_asks_for_outweighs_the_parents(tiny_model, monkeypatch):
    task, parent = tiny_model("albatrosses")
    parent = replace(parent, card=parent.card.model_copy(update={"scale": 0.8}))

    def scale(asked):
        study = changed(task.study, {"model.scale": asked})
        dataset = starting_from(replace(task.data.dataset, study=study), parent)
        return first_setup(replace(task.data, dataset=dataset)).card.scale

    monkeypatch.setattr(Bundle, "load", lambda _: parent)
    assert [scale(None), scale(0.9)] == [0.8, 0.9]


def test_a_search_keeps_the_parents_encoder(tiny_model, dataset):
    data = child_of(tiny_model("seals")[1], dataset)
    assert "model.encoder" not in space_of(data.dataset, Search()).distributions
    with pytest.raises(ValueError, match=r"which `model\.start_from` sets"):
        Search(space={"model.encoder": ["resnet34"]}).check(data.dataset.study)


def test_no_fold_holds_out_a_site_that_the_parent_learnt(tiny_model, dataset, tmp_path):
    task, parent = tiny_model("seals")
    is_learnt = dataset.images["picture"].isin(pictures(task.data, "train"))
    sites = (dataset.images["linked"].rank(method="dense") % 2).map({0: "b", 1: "c"})
    sites = sites.mask(is_learnt, "a")
    tuning = starting_from(replace(dataset, images=dataset.images.assign(site=sites)), parent)
    with pytest.raises(NothingUnseenError, match="all of the site 'a'"):
        hold_out_site(tuning, "a")
    tuning.save(tmp_path)
    assert plan_folds(runs.Run.start("folds", pipeline="crossval").id, tmp_path) == [1, 2]


def test_a_run_finds_its_parent_beside_the_study_and_records_it(
    tiny_model, more_seals, tmp_path, capsys
):
    _, parent = tiny_model("seals")

    def run(reference):
        overrides = f"name=child model.start_from={reference}"
        return validate(str(more_seals), overrides, "", "train", tmp_path / "dataset")

    with pytest.raises(SystemExit):
        run("last/year")
    assert "cannot start from" in capsys.readouterr().err
    checked = wildtally.validate(more_seals, out=tmp_path, overrides=["model.start_from=nobody"])
    assert "no registered model called 'nobody'" in checked["errors"][0]
    shutil.copytree(parent.folder, more_seals.parent / "last-year")
    split(run_id := run("last-year"), tmp_path / "dataset", tmp_path / "data")
    tags = runs.own_tags(runs.Run(run_id))
    assert tags["parent"] == str(more_seals.parent / "last-year")
    assert tags["parent_digest"] == SplitData.load(tmp_path / "data").dataset.parent.digest


def test_a_champion_is_fine_tuned_where_it_suits_the_study(tiny_model, dataset):
    _, champion = tiny_model("seals")
    run = runs.Run.start("tuned", pipeline="train")

    def chosen(pipeline="train", from_champion=True, **settings):
        named = replace(dataset, study=changed(dataset.study, {"name": "tuned", **settings}))
        with with_parent(named, pipeline, from_champion=from_champion) as found:
            return found.study

    assert not chosen().model.start_from
    registry.promote("tuned", register("tuned", champion, run_id=run.id))
    assert chosen().model.start_from == "models:/tuned/1"
    assert not chosen(from_champion=False).model.start_from
    assert not chosen(**{"model.encoder": "resnet34"}).model.start_from
    refining = chosen("refine", **{"model.encoder": "resnet34"})
    assert refining.model.encoder == champion.card.encoder
    assert refining.training == for_refinement(dataset.study).training != dataset.study.training
    by_name = chosen(from_champion=False, **{"model.start_from": "tuned"})
    assert by_name.model.start_from == "models:/tuned/1"


def test_a_head_for_few_labels_gives_way_once_the_data_suits_a_faster_network(
    tiny_model, monkeypatch
):
    task, bundle = tiny_model("albatrosses")
    run = runs.Run.start(task.study.name, pipeline="train")
    registry.promote("few", register("few", bundle, run_id=run.id))
    dataset = replace(task.data.dataset, study=changed(task.study, {"name": "few"}))
    assert dataset.study.model.encoder == "auto"
    monkeypatch.setattr("wildtally.steps.parent.can_be_judged", lambda *_: True)
    with with_parent(dataset, "train", from_champion=True) as found:
        assert found.parent

    head = bundle.card.model_copy(update={"network": "token_head"})
    opened = nullcontext((replace(bundle, card=head), "models:/few/1"))
    monkeypatch.setattr("wildtally.counting.count.open_model", lambda _: opened)
    with with_parent(dataset, "refine", from_champion=True) as found:
        assert not found.parent


def test_a_frozen_backbone_without_its_weights_is_refused(tiny_data):
    with pytest.raises(WildtallyError, match=r"needs `model\.pretrained`"):
        first_setup(tiny_data("seals", "model.encoder=vit_small_patch14_dinov2"))
