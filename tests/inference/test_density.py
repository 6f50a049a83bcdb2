from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from tests.inference.test_scanner import assert_same, network, scales, scan_with_map, scanner, scene
from wildtally.inference.density import find_shares, round_shares
from wildtally.inference.peaks import Detections
from wildtally.labels.matching import match
from wildtally.models.bundle import Density
from wildtally.models.density import paint_density
from wildtally.models.files import ANIMALS_PER_UNIT


def perfect_logits(xy, kinds=None, classes=1, cells=40):
    """Of a network that knows the density, and whose peaks merge where animals are close."""
    marks = np.column_stack([xy, np.zeros(len(xy)) if kinds is None else kinds, np.ones(len(xy))])
    everywhere = np.ones((cells, cells), bool)
    maps = [
        paint_density(marks[marks[:, 2] == kind], everywhere, stride=1, sigma_px=0.7) + 1e-12
        for kind in range(classes)
    ]
    units = sum(maps) / ANIMALS_PER_UNIT
    return np.dstack([*np.log(maps), np.log(np.expm1(units))]).astype(np.float32)


def counted(shares):
    rounded = round_shares(shares, scale=(1, 1), threshold=0.3)
    return rounded[rounded.scores >= 0.3]


def shares_at(xy, scores):
    return Detections(np.array(xy, float), np.float32(scores), np.zeros(len(scores), int))


@given(st.integers(0, 1000), st.integers(0, 200))
def test_a_crowd_gets_a_point_for_each_animal_close_to_it(seed, animals):
    xy = np.random.default_rng(seed).uniform(0, 40, (animals, 2))
    found = counted(find_shares(perfect_logits(xy), Density(reach=4), radius=1))
    assert len(found) == pytest.approx(animals, rel=0.01)
    assert ((found.xy >= 0) & (found.xy < 40)).all()
    assert len(match(xy, found.xy, radius=2.5)[0]) >= 0.9 * animals


def test_animals_on_one_spot_are_all_counted_and_set_apart():
    found = counted(find_shares(perfect_logits([[9.5, 9.5]] * 3), Density(reach=4), radius=1))
    assert len(np.unique(found.xy, axis=0)) == len(found) == 3
    assert abs(found.xy - 9.5).max() <= 2


def test_each_point_in_a_heap_takes_the_class_of_its_own_place():
    logits = perfect_logits([[9.5, 9.5], [10.5, 9.5]], kinds=[0, 1], classes=2)
    assert sorted(counted(find_shares(logits, Density(reach=4), radius=1)).classes) == [0, 1]


def test_a_faint_density_over_empty_ground_adds_up_to_nothing():
    logits = np.random.default_rng(0).normal(-6, 0.3, (300, 300, 2)).astype(np.float32)
    assert np.logaddexp(0, logits[..., 1]).sum() * ANIMALS_PER_UNIT > 20
    assert not len(find_shares(logits, Density(reach=4), radius=1))
    assert not len(counted(shares_at([[5, 5]] * 100, [0.05] * 100)))


def test_distant_ground_does_not_change_a_count():
    near, far = shares_at([[5, 5]] * 3, [0.3, 0.4, 0.35]), shares_at([[900, 5]] * 9, [0.45] * 9)
    both = counted(Detections.joined([near, far]))
    assert_same(both[both.xy[:, 0] < 100], counted(near))
    assert len(both) == 1 + 4


def summing_scanner(window_px):
    def with_density(batch):
        logits = network(batch)
        return np.concatenate([logits, logits[..., :1] - 1], axis=-1)

    plain = scanner(window_px, with_density, classes=2)
    return replace(plain, tiling=replace(plain.tiling, density=Density(reach=5)))


@given(st.integers(17, 100), scales, st.booleans())
def test_shares_do_not_depend_on_window_size(window_px, scale, masked):
    area = shapely.Point(80, 60).buffer(55) if masked else None
    whole, tiled = (
        summing_scanner(side).scan(scene(), scale=scale, area=area).detections
        for side in (999, window_px)
    )
    assert len(whole) > len(scanner(999).scan(scene(), scale=scale, area=area).detections)
    assert_same(tiled, whole)
    assert not masked or shapely.contains_xy(area.buffer(2), *whole.xy.T).all()


def test_the_probability_map_leaves_the_density_out():
    maps = (scan_with_map(one, scene(), scale=1)[1] for one in (scanner(), summing_scanner(32)))
    np.testing.assert_array_equal(*maps)
