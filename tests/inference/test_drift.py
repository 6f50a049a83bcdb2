import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtally.errors import WildtallyError
from wildtally.imagery.geo import Window
from wildtally.inference.drift import PROFILE, DriftProfile, judge_image
from wildtally.inference.radiometry import VALID, Region, RegionGrid


def descriptions(rng, n):
    """Skewed and correlated, with three bands and an embedding of 64."""
    mixing = np.random.default_rng(0).normal(size=(72, 72)) / 8
    return np.exp(rng.normal(size=(n, 72)) @ mixing / 2).astype(np.float32)


@pytest.mark.parametrize(("training", "validation"), [(20, 5), (100, 30), (800, 300)])
def test_at_most_one_in_twenty_ordinary_regions_is_flagged(training, validation):
    rng, rates = np.random.default_rng(1), []
    for _ in range(30):
        profile = DriftProfile.fit(
            descriptions(rng, training), descriptions(rng, validation), bands=3
        )
        rates.append(np.mean(profile.scores(descriptions(rng, 300)).max(axis=1) > 1))
    assert np.mean(rates) <= 0.05


def test_a_profile_survives_its_file_and_a_damaged_one_is_named(tmp_path):
    seen = descriptions(np.random.default_rng(1), 50)
    profile = DriftProfile.fit(seen[:40], seen[40:], bands=3)
    assert DriftProfile.load(tmp_path) is None
    profile.save(tmp_path)
    np.testing.assert_allclose(
        DriftProfile.load(tmp_path).scores(seen), profile.scores(seen), atol=1e-5
    )
    (tmp_path / PROFILE).write_bytes(b"cut short")
    with pytest.raises(WildtallyError, match="damaged"):
        DriftProfile.load(tmp_path)


def test_imagery_that_never_varies_gives_finite_scores():
    same = np.ones((9, 20), np.float32)
    scores = DriftProfile.fit(same, same, bands=3).scores(np.vstack([same[:1], 2 * same[:1]]))
    assert np.isfinite(scores).all()
    assert (scores.max(axis=1) > 1).tolist() == [False, True]


@given(st.integers(1, 40), st.integers(16, 900), st.integers(16, 900))
def test_regions_tile_the_scene_and_do_not_depend_on_window_size(window_cells, width, height):
    cells = np.random.default_rng(0).random((57, 57, 8), np.float32)
    cells[..., VALID] = 1
    scene, seen = Window(0, 0, width, height), Window(0, 0, 912, 912)

    def scan(side):
        grid = RegionGrid(scene, (1, 1), cell_px=16, bands=3, appraise=lambda found: found)
        for core in scene.tiles(side, side):
            grid.add(core, np.ones((core.height, core.width), bool), seen, cells)
        return grid.finish()

    pieces, whole = scan(16 * window_cells), scan(912)
    assert sum(region.window.width * region.window.height for region in whole) == width * height
    for one, other in zip(pieces, whole, strict=True):
        assert one.window == other.window
        np.testing.assert_allclose(one.values, other.values, rtol=1e-4)


@pytest.mark.parametrize(
    ("odd", "regions", "signs"), [(1, 1, "hazy"), (1, 4, ""), (2, 4, "hazy"), (5, 100, "")]
)
def test_a_few_odd_regions_do_not_flag_a_whole_scene(odd, regions, signs):
    found = [Region(Window(0, 0, 1, 1), np.array([2 * (i < odd), 0, 0, 0])) for i in range(regions)]
    assert judge_image(found) == (signs, odd / regions)
