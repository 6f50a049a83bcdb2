import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtally.evaluation.metrics import count_metrics

SEALS = "Labels_and_predictions_Seal_test_set.csv"
OTOLITHS = "Labels_and_predictions_Otolith_test_set.csv"


@pytest.mark.parametrize(
    ("file", "column", "published"),
    [
        (OTOLITHS, 2, {"rmse": 3.40, "mae": 2.60, "r2": 0.92, "mean_relative_error": 0.099}),
        (SEALS, 2, {"rmse": 23.46, "mae": 10.47, "r2": 0.641, "total_predicted": 2372}),
        (SEALS, 3, {"rmse": 19.03, "mae": 8.14, "r2": 0.764, "total_predicted": 2986}),
    ],
)
def test_the_papers_predictions_give_its_figures(reference_data, file, column, published):
    table = pd.read_csv(reference_data / "seal-otolith-counts" / file)
    metrics = count_metrics(table["Label"], table.iloc[:, column])
    assert {name: metrics[name] for name in published} == pytest.approx(published, 2e-4, 5e-3)


@given(st.lists(st.tuples(st.integers(0, 500), st.integers(0, 500), st.integers(1, 4)), min_size=1))
def test_a_weight_acts_as_copies_of_the_image(rows):
    truth, predicted, weights = np.array(rows).T
    copies = count_metrics(truth.repeat(weights), predicted.repeat(weights))
    assert count_metrics(truth, predicted, weights) == pytest.approx(copies, nan_ok=True)


def test_shares_of_nothing_are_undefined():
    metrics = count_metrics([0, 0], [1, 0])
    undefined = {name for name, value in metrics.items() if math.isnan(value)}
    assert undefined == {"r2", "mean_relative_error", "total_bias"}


def test_rounding_does_not_give_equal_counts_an_r2():
    assert math.isnan(count_metrics([7] * 3, [6, 7, 8], [0.1, 0.7, 1 / 3])["r2"])


def test_unsigned_counts_do_not_wrap_around():
    assert count_metrics(np.array([5], np.uint8), np.array([3], np.uint8))["mae"] == 2
