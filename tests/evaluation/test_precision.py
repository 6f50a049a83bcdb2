import numpy as np
import pandas as pd
import pytest

from wildtally.evaluation.precision import judge_precision


def outcomes(counted, *, wrong=10):
    counted = np.asarray(counted, float)
    return pd.DataFrame(
        {"group": range(len(counted)), "predicted": counted, "error": wrong, "out_of": 2 * counted}
    )


def judge(*views, drift=0):
    return judge_precision(
        "cpu", "int8", iter(views), drift_shifts=[0, drift], error_tolerance=lambda _: 0.003
    )


EXACT = outcomes([100] * 20)


def test_the_same_counts_pass_at_the_first_look():
    check = judge((EXACT, EXACT), None)
    assert (check.passed, check.views, check.counted, check.groups) == (True, 1, 2000, 20)


@pytest.mark.parametrize(("count", "passed"), [(100.4, True), (100.6, False), (99.4, False)])
def test_the_total_must_be_within_half_a_percent(count, passed):
    check = judge((EXACT, outcomes([count] * 20)))
    assert check.passed == passed
    assert check.total.seen == pytest.approx(count / 100 - 1)


@pytest.mark.parametrize(("wrong", "passed"), [(10.4, True), (10.8, False)])
def test_the_right_total_of_the_wrong_points_fails(wrong, passed):
    assert judge((EXACT, outcomes([100] * 20, wrong=wrong))).passed == passed


def test_a_precision_that_moves_the_drift_scores_fails():
    assert not judge((EXACT, EXACT), drift=-0.2).passed


@pytest.mark.parametrize("counted", [[10] * 20, [1000] * 4, [1000], [0] * 20])
def test_too_few_animals_or_groups_prove_nothing(counted):
    few = outcomes(counted).assign(out_of=1)
    assert not judge((few, few)).passed


def test_gains_and_losses_that_cancel_do_not_pass():
    noisy = outcomes([95, 105] * 10)
    check = judge(*[(EXACT, noisy)] * 4)
    assert (check.total.seen, check.views, check.passed) == (0, 4, False)


def test_more_views_can_settle_a_doubt_but_not_excuse_a_failure():
    up, down = outcomes([97, 103] * 10), outcomes([103, 97] * 10)
    assert judge((EXACT, up), (EXACT, down)).passed
    assert not judge((EXACT, outcomes([101] * 20)), (EXACT, outcomes([99] * 20))).passed


@pytest.mark.parametrize(("counts", "views"), [([98, 103], 8), ([100, 101.1], 4)])
def test_a_wider_interval_calls_for_more_views(counts, views):
    assert judge(*[(EXACT, outcomes(counts * 10))] * 8).views == views


def test_a_bias_of_one_percent_seldom_passes_on_a_small_validation_set():
    random, exact = np.random.default_rng(0), outcomes([40] * 10, wrong=0)

    def view():
        changes = random.poisson(0.7, 10) - random.poisson(0.3, 10)
        return exact, outcomes(40 + changes, wrong=0)

    assert sum(judge(*(view() for _ in range(8))).passed for _ in range(60)) <= 3
