import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

from wildtally.imagery.files import open_image
from wildtally.imagery.image import ImageFiles
from wildtally.labels.snapping import snap

SIDE = 200
GRID = np.mgrid[20:SIDE:40, 20:SIDE:40].reshape(2, -1).T
BIRDS = GRID + np.random.default_rng(0).uniform(-3, 3, GRID.shape)


@pytest.fixture
def snapped(tmp_path):
    def run(birds, clicks, *, contrast=90, sigma_px=1.0, radius_px=4):
        ground = ndimage.gaussian_filter(np.random.default_rng(1).normal(0, 25, (SIDE, SIDE)), 1.5)
        y, x = np.mgrid[:SIDE, :SIDE] + 0.5
        for bird_x, bird_y in birds:
            ground += contrast * np.exp(-((x - bird_x) ** 2 + (y - bird_y) ** 2) / 2 / sigma_px**2)
        colour = np.clip(ground[..., None] + (110, 140, 100), 0, 255).astype(np.uint8)
        PIL.Image.fromarray(colour).save(tmp_path / "scene.png")
        with open_image(ImageFiles(str(tmp_path / "scene.png"))) as image:
            return snap(image, clicks, radius_px=radius_px)

    return run


def distances(a, b):
    return np.linalg.norm(a - b, axis=1)


@pytest.mark.parametrize(("contrast", "sigma_px", "bias_px"), [(90, 1, 0), (-90, 2, 0), (90, 1, 1)])
def test_clicks_move_to_the_centre_of_light_or_dark_animals(snapped, contrast, sigma_px, bias_px):
    clicks = BIRDS + np.random.default_rng(2).uniform(-1.7, 1.7, BIRDS.shape) + bias_px
    moved = snapped(BIRDS, clicks, contrast=contrast, sigma_px=sigma_px)
    assert distances(moved, BIRDS).max() < 0.5


def test_a_click_with_no_animal_in_reach_stays(snapped):
    strays = np.vstack([GRID[:10] + 19.0, BIRDS[0] + (5, 0), (0.2, 0.2)])
    assert (snapped(BIRDS, np.vstack([BIRDS, strays]))[len(BIRDS) :] == strays).all()


def test_a_click_keeps_to_the_nearer_of_two_animals(snapped):
    neighbours = np.vstack([BIRDS, BIRDS[0] + (6, 0)])
    clicks = np.vstack([BIRDS[0] + (2.3, 0), BIRDS[1:], BIRDS[0] + (3.7, 0)])
    assert distances(snapped(neighbours, clicks), neighbours).max() < 0.7


@pytest.mark.parametrize("n", [0, 1, 25])
def test_nothing_moves_on_bare_ground(snapped, n):
    assert (snapped([], BIRDS[:n]) == BIRDS[:n]).all()
