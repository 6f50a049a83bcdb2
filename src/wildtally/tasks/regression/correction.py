"""Correcting a regressor's total. A robust loss aims at the median count, not at the mean."""

import numpy as np
from numpy.typing import ArrayLike

from wildtally.evaluation.bootstrap import resampled_sums
from wildtally.evaluation.ratios import ratio

# Mostly empty images can need this much. A larger bias is a fault of the model, which the report
# and the gate should see.
_LARGEST_FACTOR = 1.5


def count_factor(truth: ArrayLike, predicted: ArrayLike, groups: ArrayLike) -> float:
    """The ratio of the totals, shrunk to 1 as far as chance among the groups could explain it.

    >>> round(count_factor([21, 42, 63], [20, 40, 60], ["a", "b", "c"]), 3)
    1.05
    >>> count_factor([30, 33, 63], [20, 40, 60], ["a", "b", "c"])
    1.0
    """
    counts = np.column_stack([truth, predicted])
    excess = float(ratio(*counts.sum(axis=0))) - 1
    variance = float(ratio(*resampled_sums(counts, groups, seed=0).T).var())
    if not excess**2 > variance:
        return 1.0
    return float(np.clip(1 + excess - variance / excess, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR))
