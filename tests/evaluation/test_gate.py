import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtally.evaluation.gate import against_champion, as_first, weigh_evidence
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


def evidence(truth, predicted, *, groups=None, f1=None):
    truth, predicted = np.array(truth, float), np.array(predicted, float)
    table = outcomes(predicted - truth, groups).assign(truth=truth, predicted=predicted)
    if f1 is not None:
        table = table.assign(error=(1 - f1) * (truth + predicted), out_of=truth + predicted)
    return weigh_evidence(table, median=np.median(truth), finds_points=f1 is not None, seed=0)


COUNTS = np.tile([1, 2, 5, 9, 30], 4)
NOISE = np.tile([1.1, 0.9], 10)


@pytest.mark.parametrize(
    ("standing", "truth", "predicted", "more"),
    [
        ("proven", COUNTS, COUNTS * NOISE, {}),
        ("proven", [10] * 20, 10 * NOISE, {"f1": 0.9}),
        ("failed", [10] * 20, 10 * NOISE, {"f1": 0.3}),
        ("failed", COUNTS, COUNTS * 0.25, {"f1": 0.38}),
        ("failed", COUNTS, COUNTS * 0.65, {}),
        ("failed", COUNTS, COUNTS * 0.65, {"groups": [0] * 20}),
        ("failed", COUNTS, COUNTS[::-1], {}),
        ("failed", [1, 9] * 20, [5, 5] * 19 + [4, 6], {}),
        ("unproven", COUNTS[:5], COUNTS[:5] * 0.25, {"f1": 0.38}),
        ("unproven", COUNTS, COUNTS * NOISE, {"groups": [0, 1, 2, 3] * 5}),
        ("unproven", [0] * 50 + [9, 30], [0] * 50 + [9, 20], {}),
        ("unproven", [0] * 5, [0] * 5, {"f1": 0}),
    ],
)
def test_a_first_model_is_proven_only_by_a_clear_gain_and_a_fair_total(
    standing, truth, predicted, more
):
    found = evidence(truth, predicted, **more)
    assert found.standing == standing, found.finding
    assert as_first(found).promoted == (standing != "failed")
    assert ("unproven" in found.warning) == (standing != "proven")
    assert "nan" not in found.finding


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), min_size=1, max_size=30))
def test_no_proven_model_is_grossly_biased_or_worse_than_guessing(pairs):
    truth, predicted = np.array(pairs).T
    for guess in (predicted, truth + predicted % 5):
        if evidence(truth, guess).standing == "proven":
            assert abs(guess.sum() / truth.sum() - 1) <= 0.25
            assert abs(guess - truth).sum() < abs(np.median(truth) - truth).sum()
