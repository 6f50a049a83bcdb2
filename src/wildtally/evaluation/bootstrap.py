"""Intervals from resampling whole groups, because the images of one group err together."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def ratio(top: ArrayLike, bottom: ArrayLike) -> NDArray[np.float64]:
    """Divide element by element, giving NaN wherever `bottom` is not positive.

    >>> ratio([1, 1], [4, 0]).tolist()
    [0.25, nan]
    """
    quotient: NDArray[np.float64] = np.divide(top, np.where(np.greater(bottom, 0), bottom, np.nan))
    return quotient


_PICKS_AT_ONCE = 1_000_000


def resampled_sums(
    values: ArrayLike, groups: ArrayLike, *, seed: int, repeats: int = 2000
) -> NDArray[np.float64]:
    """The column sums of `values` (n, k) in each of `repeats` resamples of the groups.

    All columns share the resamples, so comparisons between them are paired. Fewer than two groups
    say nothing about variation, and give NaN.
    """
    rows = np.asarray(values, dtype=np.float64)
    names, group_of_row = np.unique(np.asarray(groups), return_inverse=True)
    n_groups = len(names)
    sums = np.full((repeats, rows.shape[1]), np.nan)
    if n_groups < 2:
        return sums
    by_group = np.zeros((n_groups, rows.shape[1]))
    np.add.at(by_group, group_of_row, rows)
    random = np.random.default_rng(seed)
    step = max(1, _PICKS_AT_ONCE // n_groups)
    for start in range(0, repeats, step):
        picks = random.integers(n_groups, size=(min(step, repeats - start), n_groups))
        times_picked = np.stack([np.bincount(row, minlength=n_groups) for row in picks])
        sums[start : start + step] = times_picked @ by_group
    return sums


def interval(draws: ArrayLike) -> tuple[float, float]:
    """The central 95% of the draws in which the figure is defined.

    >>> interval(range(201))
    (5.0, 195.0)
    """
    defined = np.asarray(draws, dtype=np.float64)
    defined = defined[np.isfinite(defined)]
    if not defined.size:
        return math.nan, math.nan
    low, high = np.percentile(defined, [2.5, 97.5])
    return float(low), float(high)


Floats = NDArray[np.float64]

# Each metric by name, and under "intervals" the [low, high] of each.
Estimates = dict[str, Any]


def estimate(
    terms: Floats,
    groups: ArrayLike,
    metrics_of_sums: Callable[[Floats], dict[str, Floats]],
    *,
    seed: int,
) -> Estimates:
    """Apply `metrics_of_sums` to the column sums of `terms`, and to resamples of the groups."""
    values = metrics_of_sums(terms.sum(axis=0))
    draws = metrics_of_sums(resampled_sums(terms, groups, seed=seed))
    return {
        **{name: float(value) for name, value in values.items()},
        "intervals": {name: _informative(*interval(draws[name])) for name in values},
    }


def overall(metrics: Mapping[str, Any]) -> Estimates:
    """The whole test set's, which `metrics.json` holds under two keys."""
    return {**metrics["test"], "intervals": metrics["intervals"]}


def _informative(low: float, high: float) -> list[float]:
    # A few groups that happen to agree give an interval of no width, which is not certainty.
    return [math.nan, math.nan] if math.isclose(low, high, abs_tol=1e-12) else [low, high]
