import pytest
import torch

from wildtally.imagery.image import Scaling
from wildtally.models.augment import augment
from wildtally.study.settings import Augmentation

SCALING = Scaling((0.0,) * 3, (1.0,) * 3)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def changed(pixels, *maps, **settings):
    return augment(pixels, *maps, settings=Augmentation(**settings), scaling=SCALING)


def test_maps_turn_with_their_pixels_into_all_eight_orientations():
    pixels = torch.randn(1, 3, 4, 6).repeat(16, 1, 1, 1)
    seen = set()
    for _ in range(10):
        turned, marks = changed(pixels, pixels[:, :1], flips="all")
        assert torch.equal(turned[:, :1], marks)
        seen |= {tuple(example.flatten().tolist()) for example in marks}
    assert len(seen) == 8


def test_horizontal_flips_keep_an_oblique_photo_upright():
    pixels = torch.arange(8.0).view(1, 1, 8, 1).repeat(16, 3, 1, 8)
    assert torch.equal(changed(pixels, flips="horizontal")[0], pixels)


def test_light_and_haze_leave_nodata_blank():
    pixels = torch.randn(8, 3, 16, 16)
    pixels[..., :4] = 0
    (lit,) = changed(pixels, flips="none", lighting=0.5, haze=1)
    assert not lit[..., :4].any()
    assert (lit != pixels)[..., 4:].all()


def test_a_warp_cuts_off_no_corner():
    pixels = torch.zeros(64, 3, 64, 64)
    for band, (row, col) in enumerate([(1, 1), (1, 59), (59, 59)]):
        pixels[:, band, row : row + 4, col : col + 4] = 1
    (warped,) = changed(pixels, flips="none", warp=0.2)
    assert not torch.equal(warped, pixels)
    assert warped.amax((2, 3)).min() > 0.9
