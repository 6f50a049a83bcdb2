import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtally.errors import WildtallyError
from wildtally.imagery.image import Pixels
from wildtally.inference.peaks import find_peaks
from wildtally.tasks.detection.crops import paint_targets
from wildtally.tasks.registry import task_for


def marks(*rows):
    return np.array(rows, np.float32).reshape(-1, 4)


def count_marks(setup):
    return [sum(len(sets[which]) for sets in setup.training.label_sets) for which in (0, -1)]


@given(st.floats(4, 28), st.floats(4, 28), st.sampled_from([1.2, 3.0]))
def test_a_painted_point_is_found_again_to_a_fraction_of_a_pixel(x, y, sigma_px):
    (target,) = paint_targets(marks([x, y, 0, 1]), 16, classes=1, stride=2, sigma_px=sigma_px)
    peaks = find_peaks(np.log(target + 1e-30)[..., None], radius=1, min_score=0.2)
    np.testing.assert_allclose(peaks.xy * 2, [[x, y]], atol=0.05)


def test_the_papers_target_is_three_pixels_square():
    (target,) = paint_targets(marks([5.9, 2.1, 0, 1]), 8, classes=1, stride=1, sigma_px=None)
    assert target[1:4, 4:7].all()
    assert target.sum() == 9


@given(st.integers(0, 1000))
def test_classes_never_sum_past_one_in_a_crowd(seed):
    random = np.random.default_rng(seed)
    crowd = np.column_stack(
        [random.uniform(-12, 44, (40, 2)), random.integers(-1, 3, 40), np.ones(40)]
    )
    targets = paint_targets(marks(*crowd), 16, classes=3, stride=2, sigma_px=3)
    assert 0 < targets.sum(0).max() <= 1 + 1e-6


def brightness_under_targets(setup):
    random = np.random.default_rng(0)
    on_birds = []
    for index in range(40):
        values, valid, targets, scored = setup.training.draw(index, random)
        pixels = setup.card.scaling.apply(Pixels(values, valid))
        brightness = pixels[..., -1].reshape(len(scored[0]), 2, -1, 2).mean((1, 3))
        on_birds += (brightness - np.median(brightness))[(targets > 0.6)[0] & scored[0]].tolist()
    assert len(on_birds) > 20
    return on_birds


def test_targets_lie_on_the_birds(tiny_data):
    assert np.median(brightness_under_targets(task_for(tiny_data("albatrosses")).setup())) > 1


def test_each_rule_trains_on_its_own_points(tiny_data):
    setups = {
        rule: task_for(tiny_data("albatrosses", f"training.labels={rule}")).setup()
        for rule in ("intersection", "majority", "union", "soft", "mixed")
    }
    totals = {rule: count_marks(setup) for rule, setup in setups.items()}
    assert totals["intersection"] < totals["majority"] < totals["union"] == totals["soft"]
    assert totals["mixed"][0] != totals["mixed"][1]
    shares = np.concatenate([sets[0][:, 3] for sets in setups["soft"].training.label_sets])
    assert 0 < shares.min() < shares.max() == 1
    judged_on = {sum(map(len, setup.validation.marks)) for setup in setups.values()}
    assert len(judged_on) == 1


def test_small_birds_keep_every_pixel(tiny_data):
    assert task_for(tiny_data("albatrosses")).setup().card.scale >= 1


def test_small_images_are_shown_whole_and_scenes_in_crops(tiny_data):
    photos = tiny_data("seals", "task=detection", "labels=points.csv", "match_radius=5 px")
    setup = task_for(photos).setup()
    assert setup.training.crop_px == 64 * setup.card.scale
    scenes = tiny_data("albatrosses", "split.blocks=false")
    assert task_for(scenes).setup().training.crop_px == 128


def test_a_crop_that_the_network_cannot_take_is_refused(tiny_data):
    with pytest.raises(WildtallyError, match="multiple of 16"):
        task_for(tiny_data("albatrosses", "training.crop_px=100")).setup()


@pytest.mark.parametrize("factor", [0.7, 1.43])
def test_targets_follow_animals_that_are_shown_at_another_size(tiny_data, monkeypatch, factor):
    setup = task_for(tiny_data("albatrosses")).setup()
    monkeypatch.setattr("wildtally.tasks.detection.crops.scale_factor", lambda *_: factor)
    assert np.median(brightness_under_targets(setup)) > 1
