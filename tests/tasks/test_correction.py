import numpy as np
import pytest

from wildtally.tasks.regression.task import count_factor


def test_a_clear_bias_is_corrected_and_chance_mostly_is_not():
    random = np.random.default_rng(0)
    truth = random.poisson(8, (40, 300))
    predicted = truth + random.normal(0, 1.5, truth.shape)
    groups = np.arange(300) // 3
    biased = [count_factor(t, p / 1.06, groups) for t, p in zip(truth, predicted, strict=True)]
    fair = [count_factor(t, p, groups) for t, p in zip(truth, predicted, strict=True)]
    assert np.mean(biased) == pytest.approx(1.06, abs=0.01)
    assert np.median(fair) == 1


@pytest.mark.parametrize(
    ("truth", "predicted", "groups"),
    [([5, 9], [4, 7], "aa"), ([5, 9], [0, 0], "ab"), ([0, 0], [0, 0], "ab")],
)
def test_nothing_is_corrected_without_evidence(truth, predicted, groups):
    assert count_factor(truth, predicted, list(groups)) == 1


def test_a_gross_bias_is_left_in_view():
    assert count_factor([10, 20], [5, 10], ["a", "b"]) == pytest.approx(1.5)
    assert count_factor([5, 10], [10, 20], ["a", "b"]) == pytest.approx(1 / 1.5)
