from types import SimpleNamespace

import numpy as np
import pytest

from wildtally.imagery.image import Pixels
from wildtally.tasks.registry import task_for
from wildtally.tasks.regression.training import SqueezedImages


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
