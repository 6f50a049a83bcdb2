from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from wildtally.imagery.bands import RGB
from wildtally.imagery.image import Pixels
from wildtally.models.backbones.base import Backbone
from wildtally.tasks.registry import task_for
from wildtally.tasks.regression.setup import SqueezedImages
from wildtally.training.optim import set_trainable, stages_of


class Chips(list):
    def read(self, index):
        return SimpleNamespace(pixels=Pixels(np.full((1, 1, 1), self[index])))


def an_epoch(occupied, wanted):
    totals = np.float32(np.arange(1, 2001) * (np.arange(2000) < 2000 * occupied))
    images = SqueezedImages(Chips(totals), totals, totals[:, None], wanted)
    random = np.random.default_rng(0)
    pixels, _, drawn, _ = zip(*(images.draw(index, random) for index in range(2000)), strict=True)
    assert np.array_equal(np.ravel(pixels), drawn)
    return np.array(drawn), totals


@pytest.mark.parametrize("occupied", [0.002, 0.1, 0.25])
def test_rare_images_with_animals_are_drawn_as_often_as_asked(occupied):
    assert (an_epoch(occupied, 0.3)[0] > 0).mean() == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize(("occupied", "wanted"), [(0, 0.3), (0.3, 0.3), (1, 0.3), (0.1, 0)])
def test_otherwise_every_image_is_drawn_once(occupied, wanted):
    assert np.array_equal(*an_epoch(occupied, wanted))


def test_validation_images_are_never_swapped(tiny_data):
    setup = task_for(tiny_data("seals")).setup()
    assert (setup.training.occupied_share, setup.validation.occupied_share) == (0.3, 0)


def test_batches_of_other_scales_keep_their_counts_and_take_no_more_memory(tiny_data):
    setup, random = task_for(tiny_data("seals")).setup(), np.random.default_rng(0)
    batch = default_collate([setup.training.draw(index, random) for index in range(8)])
    torch.manual_seed(0)
    shown = [setup.augmented(batch) for _ in range(40)]
    assert {pixels.shape[-1] for pixels, *_ in shown} == {48, 64, 80, 96}
    for pixels, totals, by_class in shown:
        assert pixels.numel() <= batch[0].numel()
        assert torch.equal(totals, batch[2][: len(pixels)])
        assert len(by_class) == len(pixels)


@pytest.mark.parametrize(
    ("pretrained", "bands", "plenty_px", "is_frozen"),
    [
        (True, RGB, 1e9, True),
        (False, RGB, 1e9, False),
        (True, RGB, 1e3, False),
        (True, RGB[:1], 1e9, False),
    ],
)
def test_a_stem_is_frozen_only_if_it_knows_the_bands_and_data_is_not_plentiful(
    pretrained, bands, plenty_px, is_frozen, tiny_data, monkeypatch
):
    create = Backbone._create
    monkeypatch.setattr(
        Backbone, "_create", lambda *it, **o: create(*it, **o | {"pretrained": False})
    )
    monkeypatch.setattr("wildtally.tasks.regression.training._PLENTY_PX", plenty_px)
    data = tiny_data("seals", f"model.pretrained={pretrained}")
    setup = task_for(replace(data, dataset=replace(data.dataset, bands=bands))).setup()
    set_trainable(setup.network, *stages_of(setup))
    frozen = [name for name, it in setup.network.named_parameters() if not it.requires_grad]
    layers = {name.split(".")[1] for name in frozen}
    assert layers == ({"conv1", "bn1", "layer1"} if is_frozen else set())
