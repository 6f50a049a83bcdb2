"""The detector that few labels get: a head over a frozen transformer."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st

from wildtally.errors import WildtallyError
from wildtally.models.backbones import dinov2
from wildtally.study.settings import Augmentation
from wildtally.tasks.base import describe_imagery
from wildtally.tasks.detection import defaults, tiles
from wildtally.tasks.detection.tokens import poses_for
from wildtally.tasks.registry import task_for
from wildtally.training.module import fit

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
POINTS = ["task=detection", "labels=points.csv", "match_radius=5 px", "model.pretrained=true"]


@pytest.fixture
def large_animals(monkeypatch):
    for module in (defaults, tiles):
        monkeypatch.setattr(module, "measure_object_px", lambda *_: 43)


@pytest.fixture
def narrow_transformer(monkeypatch, tmp_path):
    """With the same random weights each time, in place of pretrained ones."""
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path))
    create = timm.create_model

    def narrow(name, **options):
        torch.manual_seed(0)
        small = {"pretrained": False, "embed_dim": 48, "depth": 4, "init_values": 0.1}
        return create(name, **options | small)

    monkeypatch.setattr(timm, "create_model", narrow)


def chosen(data):
    imagery = describe_imagery(data.dataset, data.samples("train"))
    model = defaults.with_model_chosen(data, imagery).dataset.study.model
    return model.network, model.encoder


def few(data):
    return replace(data, table=data.table[data.table["count"] > 0].groupby("split").head(6))


@pytest.mark.usefixtures("large_animals")
def test_few_large_animals_get_the_transformer_and_many_the_resnet(tiny_data):
    data = few(tiny_data("seals", *POINTS))
    assert chosen(data) == ("token_head", DINOV2)
    many = replace(data, table=data.table.assign(count=600))
    assert chosen(many) == ("light_unet", "resnet18.tv_in1k")


def test_small_animals_get_the_resnet_however_few(tiny_data):
    assert chosen(few(tiny_data("seals", *POINTS))) == ("light_unet", "resnet18.tv_in1k")


@pytest.mark.usefixtures("large_animals")
@pytest.mark.parametrize(
    ("stated", "network"),
    [
        ("training.epochs=3", "light_unet"),
        ("model.encoder=resnet34", "light_unet"),
        ("model.pretrained=false", "light_unet"),
        ("recipe=fast", "fast_unet"),
    ],
)
def test_what_a_study_states_is_kept(tiny_data, stated, network):
    assert chosen(few(tiny_data("seals", *POINTS, stated)))[0] == network


def test_the_head_is_refused_over_an_encoder_that_learns(tiny_data):
    with pytest.raises(WildtallyError, match="needs a DINOv2"):
        chosen(tiny_data("seals", *POINTS, "model.network=token_head", "model.encoder=resnet18"))


@given(
    st.integers(4, 60),
    st.integers(4, 44),
    st.sampled_from(poses_for(Augmentation(flips="all", scale=0.3))),
)
def test_a_mark_stays_on_its_animal_in_every_pose(col, row, pose):
    planes = torch.zeros(1, 1, 48, 64)
    planes[..., row - 2 : row + 2, col - 2 : col + 2] = 1
    posed = pose.of_planes(planes)[0, 0].numpy().clip(0)
    centre = [np.average(axis + 0.5, weights=posed) for axis in np.indices(posed.shape)[::-1]]
    (mark,) = pose.of_marks(np.array([[col, row, 2, 0.5]], np.float32), (48, 64))
    np.testing.assert_allclose(mark, [*centre, 2, 0.5], atol=0.2)


def test_a_study_without_flips_is_shown_none():
    poses = poses_for(Augmentation(flips="none", scale=0.3))
    assert not any(pose.mirrored_axes or pose.is_transposed for pose in poses)


@pytest.mark.usefixtures("large_animals", "narrow_transformer")
def test_a_tile_is_encoded_once_and_as_counting_encodes_it(tiny_data, monkeypatch):
    data = few(tiny_data("seals", *POINTS))
    setup = task_for(data).setup()
    values, valid = (torch.tensor(it)[None] for it in _whole_training_tile(data, setup))
    (pixels,) = setup.standardised([values, valid])
    stored = np.load(setup.training.views[0].file)
    counted = setup.network.encoder(pixels)[-1][0].permute(1, 2, 0)
    np.testing.assert_allclose(stored, counted, atol=0.1)

    monkeypatch.setattr(dinov2._Encoder, "forward", lambda *_: pytest.fail("encoded again"))
    fewer = replace(
        data, table=data.table.drop(data.table.index[data.table["split"] == "train"][0])
    )
    assert task_for(fewer).setup().training.views[0].file == setup.training.views[8].file


def _whole_training_tile(data, setup):
    as_validation = data.table[data.table["split"] == "train"].head(1).assign(split="val")
    table = pd.concat([data.table[data.table["split"] == "train"].tail(2), as_validation])
    validation = task_for(replace(data, table=table)).setup(setup.card).validation
    return validation.draw(0, None)[:2]


@pytest.mark.usefixtures("large_animals", "narrow_transformer")
def test_only_the_head_learns(tiny_data):
    setup = task_for(few(tiny_data("seals", *POINTS))).setup()
    setup.training = replace(setup.training, in_an_epoch=120)
    before = {name: it.clone() for name, it in setup.network.state_dict().items()}
    first, last = fit(setup, seed=0)
    assert last.train_loss < first.train_loss
    changed = {
        name.split(".")[0]
        for name, values in setup.network.state_dict().items()
        if not torch.equal(values, before[name])
    }
    assert changed == {"hidden", "logits"}
