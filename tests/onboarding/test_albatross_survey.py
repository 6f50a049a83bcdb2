from itertools import combinations

import numpy as np
import pandas as pd
import pyogrio.raw
import pytest
import rasterio
import shapely
import yaml
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist

from wildtally.errors import WildtallyError
from wildtally.onboarding.synthetic.albatrosses import make_albatross_survey, render_island
from wildtally.storage.listing import expand


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_albatross_survey(tmp_path_factory.mktemp("albatrosses")).parent


@pytest.fixture(scope="module")
def clicks(folder):
    study = yaml.safe_load((folder / "study.yaml").read_text())
    by_site = {}
    for path, names in expand(str(folder / study["labels"])):
        by_site.setdefault(names["site"], []).append(read_points(path))
    return by_site


def read_points(path):
    return shapely.get_coordinates(shapely.from_wkb(pyogrio.raw.read(path)[2]))


def f1(first, second):
    matched = maximum_bipartite_matching(csr_array(cdist(first, second) <= 1.5))
    return 2 * (matched >= 0).sum() / (len(first) + len(second))


def test_a_scene_is_two_files_over_the_same_ground(folder):
    zones = set()
    for scene in pd.read_csv(folder / "scenes.csv").itertuples():
        with rasterio.open(folder / scene.image) as image, rasterio.open(folder / scene.pan) as pan:
            assert image.descriptions == ("red", "green", "blue", "nir")
            assert {*image.dtypes, *pan.dtypes} == {"uint16"}
            assert (image.res, pan.res) == ((1.24, 1.24), (0.31, 0.31))
            assert image.bounds == pytest.approx(pan.bounds, abs=1e-6)
            assert image.crs == pan.crs
            blank = (pan.read_masks(1) == 0).mean()
            assert 0 < blank == (image.read_masks(1) == 0).mean() < 0.05
            zones.add(pan.crs.to_epsg())
    assert len(zones) == 2


def test_one_observer_skips_one_island(clicks):
    assert [len(observers) for observers in clicks.values()] == [4, 4, 3]


def test_observers_disagree_about_as_much_as_real_ones(clicks):
    for observers in clicks.values():
        assert 0.74 < np.mean([f1(*pair) for pair in combinations(observers, 2)]) < 0.86


def test_true_birds_lie_on_bright_spots_of_the_new_island(folder):
    birds = read_points(folder / "new-survey-truth.gpkg")
    (scene,) = pd.read_csv(folder / "new-survey" / "scenes.csv").itertuples()
    with rasterio.open(folder / "new-survey" / scene.pan) as pan:
        on_birds = np.concatenate(list(pan.sample(birds)))
        beside_birds = np.concatenate(list(pan.sample(birds + 1.2)))
    assert 130 < len(birds) < 170
    assert (on_birds > beside_birds).all()


@pytest.mark.parametrize("cloudy", [False, True])
def test_the_water_index_parts_the_sea_from_the_birds(cloudy):
    island = render_island(np.random.default_rng(0), size_px=384, n_birds=60, cloudy=cloudy)
    _, green, _, nir = island.multispectral.astype(int).transpose(2, 0, 1)
    cols, rows = (island.birds // 4).astype(int).T
    assert (green < nir)[rows, cols].all()
    assert (green > nir)[-1].all()


def test_the_seed_alone_decides_the_pixels_and_clicks(tmp_path):
    def files(seed):
        make_albatross_survey(tmp_path, n_islands=1, size_px=128, seed=seed)
        paths = sorted([*tmp_path.rglob("*.tif"), *tmp_path.rglob("*.shp")])
        return [path.read_bytes() for path in paths]

    assert files(1) == files(1) != files(2)


@pytest.mark.parametrize("size_px", [64, 250])
def test_a_size_that_cannot_be_drawn_is_refused(size_px):
    with pytest.raises(WildtallyError, match=f"{size_px} px"):
        render_island(np.random.default_rng(0), size_px=size_px)
