import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtally.evaluation.metrics import best_threshold, point_metrics

DETECTIONS = st.lists(st.tuples(st.booleans(), st.integers(1, 20)), min_size=1).map(
    lambda rows: (np.array(rows)[:, 0] > 0, np.array(rows)[:, 1] / 20)
)


@given(DETECTIONS, st.integers(1, 5))
def test_average_precision_is_the_mean_precision_at_each_animal(detections, missed):
    hits, scores = detections
    n_truth = hits.sum() + missed
    expected = sum(hits[scores >= score].mean() for score in scores[hits]) / n_truth
    assert point_metrics(hits, scores, n_truth, 0.5)["ap"] == pytest.approx(expected)


@given(DETECTIONS, st.integers(1, 5))
def test_the_threshold_is_near_the_best_and_between_scores(detections, missed):
    hits, scores = detections
    n_truth = hits.sum() + missed
    threshold = best_threshold(hits, scores, n_truth, floor=0.04)
    best = max(point_metrics(hits, scores, n_truth, score)["f1"] for score in scores)
    assert point_metrics(hits, scores, n_truth, threshold)["f1"] >= best - 0.01
    assert threshold > 0.04
    assert threshold not in scores or not hits.any()


def test_the_threshold_varies_less_between_samples_than_the_exact_peak():
    random = np.random.default_rng(0)
    chosen, peaks = [], []
    for _ in range(60):
        scores = np.sort(random.random(400))[::-1]
        hits = random.random(400) < scores
        chosen.append(best_threshold(hits, scores, hits.sum()))
        peaks.append(scores[np.argmax(hits.cumsum() / (np.arange(1, 401) + hits.sum()))])
    assert np.std(chosen) < np.std(peaks)


def test_the_threshold_gives_nearly_the_right_total_where_that_costs_little_f1():
    random = np.random.default_rng(0)
    scores = random.random(20_000)
    hits = random.random(20_000) < scores
    threshold = best_threshold(hits, scores, 10_800)
    peak = np.sort(scores)[::-1][
        np.argmax(hits[np.argsort(-scores)].cumsum() / (np.arange(1, 20_001) + 10_800))
    ]
    assert abs((scores >= threshold).sum() - 10_800) < abs((scores >= peak).sum() - 10_800) / 2


def test_finding_nothing_scores_zero_with_no_precision():
    expected = {"f1": 0, "precision": math.nan, "recall": 0, "ap": 0}
    assert point_metrics([], [], 3, 0.5) == pytest.approx(expected, nan_ok=True)


def test_nothing_to_find_and_nothing_found_is_undefined():
    assert np.isnan(list(point_metrics([], [], 0, 0.5).values())).all()
    assert best_threshold([], [], 0) == 0.5
