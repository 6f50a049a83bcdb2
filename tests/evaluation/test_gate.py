import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from wildtally.evaluation.gate import against_champion
from wildtally.study.settings import Gate


def outcomes(misses, groups=None):
    misses = np.asarray(misses, float)
    groups = range(len(misses)) if groups is None else groups
    columns = {"truth": 10.0, "predicted": 10 + misses, "error": abs(misses), "out_of": 1}
    return pd.DataFrame({"group": [str(group) for group in groups], **columns})


def verdict(challenger, champion):
    return against_champion(challenger, champion, gate=Gate(), error_name="MAE", seed=0)


@given(st.lists(st.tuples(st.floats(-5, 5), st.floats(-5, 5)), min_size=5, max_size=30))
def test_two_models_never_both_beat_each_other(misses):
    one, other = map(outcomes, zip(*misses, strict=True))
    assert not (verdict(one, other).promoted and verdict(other, one).promoted)
    assert not verdict(one, one).promoted


def test_a_smaller_error_does_not_excuse_a_biased_total():
    champion = outcomes([2, -2] * 10)
    assert verdict(outcomes([1, -1] * 10), champion).promoted
    biased = verdict(outcomes([-1] * 20), champion)
    assert not biased.promoted
    assert "total is off by -10.0%" in biased.reason


def test_a_total_that_is_off_by_chance_does_not_block_a_far_better_model():
    assert verdict(outcomes([1, 1, -1] * 3), outcomes([4, -4] * 4 + [0])).promoted


def test_a_gain_in_one_group_is_no_real_gain_however_many_images_it_has():
    groups = [0] * 100 + [1, 2, 3, 4, 5]
    champion = outcomes([2, -2] * 50 + [0] * 5, groups)
    assert not verdict(outcomes([0] * 105, groups), champion).promoted
