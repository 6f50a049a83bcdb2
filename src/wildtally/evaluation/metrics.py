"""How far counts are from true ones, and how well detections find the true points.

Every count metric is a function of a few sums over images, so one formula serves both the figure
and its thousands of bootstrap resamples.

`hits` says of each detection whether it was matched, as `labels.matching.hits_by_score` gives it.
A detection is kept when its score is at least the threshold.
"""

import numpy as np
from numpy.typing import ArrayLike

from wildtally.evaluation.bootstrap import Floats, ratio


def count_metrics(
    truth: ArrayLike, predicted: ArrayLike, weights: ArrayLike | None = None
) -> dict[str, float]:
    """Score counts, with NaN for what is undefined.

    `r2` is 1 − SSE/SST, not squared correlation, which would forgive a bias. `total_bias` is a
    fraction of the true total. `mean_relative_error` leaves out images whose true count is 0.

    >>> metrics = count_metrics([0, 4, 16], [1, 3, 12])
    >>> metrics["mae"], metrics["mean_relative_error"], metrics["total_bias"]
    (2.0, 0.25, -0.2)
    """
    sums = count_terms(truth, predicted, weights).sum(axis=0)
    return {name: float(value) for name, value in metrics_of_sums(sums).items()}


def count_terms(truth: ArrayLike, predicted: ArrayLike, weights: ArrayLike | None = None) -> Floats:
    """What each image adds to the sums that `metrics_of_sums` reads: a row for each image."""
    true, guess = np.asarray(truth, dtype=np.float64), np.asarray(predicted, dtype=np.float64)
    error = np.abs(guess - true)
    occupied = true > 0
    relative = np.where(occupied, ratio(error, true), 0)
    terms = np.column_stack(
        [np.ones_like(true), true, true**2, guess, error, error**2, occupied, relative]
    )
    return terms if weights is None else terms * np.asarray(weights, dtype=np.float64)[:, None]


def metrics_of_sums(sums: Floats) -> dict[str, Floats]:
    """The metrics of one row of summed terms, or of each of many rows."""
    images, truth, truth_squared, predicted, error, error_squared, occupied, relative = sums.T
    spread = truth_squared - ratio(truth**2, images)
    # Equal counts have no spread, but the subtraction can leave rounding error in its place.
    spread = np.where(spread > 1e-12 * truth_squared, spread, 0)
    return {
        "mae": ratio(error, images),
        "rmse": np.sqrt(ratio(error_squared, images)),
        "r2": 1 - ratio(error_squared, spread),
        "mean_relative_error": ratio(relative, occupied),
        "total_bias": ratio(predicted - truth, truth),
        "total_truth": truth,
        "total_predicted": predicted,
    }


# Differences in F1 below this are noise on a validation set of usual size.
_NEAR_BEST_F1 = 0.01
_NEAR_RIGHT_TOTAL = 0.02


def point_metrics(
    hits: ArrayLike, scores: ArrayLike, n_truth: int, threshold: float
) -> dict[str, float]:
    """F1, precision and recall at the threshold, and average precision; NaN where undefined.

    >>> point_metrics([True, False, True], [0.9, 0.8, 0.1], n_truth=2, threshold=0.5)
    {'f1': 0.5, 'precision': 0.5, 'recall': 0.5, 'ap': 0.83...}
    """
    is_kept = np.asarray(scores) >= threshold
    metrics = match_rates(np.asarray(hits)[is_kept].sum(), is_kept.sum(), n_truth)
    _, found, kept = tallies_by_score(hits, scores)
    metrics["ap"] = average_precision(found, kept, n_truth)
    return {name: float(value) for name, value in metrics.items()}


def match_rates(found: ArrayLike, kept: ArrayLike, n_truth: ArrayLike) -> dict[str, Floats]:
    """F1, precision and recall when `found` of `kept` detections match `n_truth` true points."""
    return {
        "f1": 2 * ratio(found, np.add(kept, n_truth)),
        "precision": ratio(found, kept),
        "recall": ratio(found, n_truth),
    }


def tallies_by_score(hits: ArrayLike, scores: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """Each distinct score, highest first, with the hits and the detections at or above it."""
    negated, level = np.unique(-np.asarray(scores, dtype=np.float64), return_inverse=True)
    found = np.bincount(level, weights=np.asarray(hits, dtype=np.float64))
    kept = np.bincount(level)
    return -negated, found.cumsum(dtype=np.float64), kept.cumsum(dtype=np.float64)


def average_precision(found: Floats, kept: Floats, n_truth: ArrayLike) -> Floats:
    """The area under the uninterpolated precision-recall steps, along the tallies' last axis."""
    newly_found = np.diff(found, axis=-1, prepend=0)
    return ratio(np.nansum(newly_found * ratio(found, kept), axis=-1), n_truth)


def best_threshold(
    hits: ArrayLike, scores: ArrayLike, n_truth: int, *, floor: float = 0.0
) -> float:
    """The middle of the thresholds at which F1 is near its best, leaning to the right total.

    F1 is flat around its peak, so the exact peak is an accident of the sample, and its count can
    be a tenth off. The answer lies between two scores, and above `floor`, the score below which
    detections were not collected.

    >>> best_threshold([True, True, False], [0.9, 0.75, 0.25], n_truth=2)
    0.5
    """
    if not np.any(hits):
        return (floor + 1) / 2
    upper, found, kept = tallies_by_score(hits, scores)
    lower = np.append(upper[1:], floor)
    f1 = match_rates(found, kept, n_truth)["f1"]
    merit = np.maximum(f1 - f1.max() + _NEAR_BEST_F1, 0)
    merit /= (_NEAR_RIGHT_TOTAL + np.abs(kept / n_truth - 1)) ** 2
    # A weighted median cannot fall in the valley between two peaks, as a mean could.
    mass = np.cumsum(merit * np.maximum(upper - lower, np.finfo(np.float32).eps))
    middle = np.searchsorted(mass, mass[-1] / 2)
    return float(upper[middle] + lower[middle]) / 2
