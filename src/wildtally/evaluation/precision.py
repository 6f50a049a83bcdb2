"""Whether a model counts in a reduced precision as it does in fp32."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from wildtally.evaluation.bootstrap import resampled_sums
from wildtally.evaluation.ratios import ratio
from wildtally.models.card import Change

TOTAL_TOLERANCE = 0.005
# On the scale of `DriftProfile.scores`, where 0 is usual and 1 is flagged.
DRIFT_TOLERANCE = 0.05
# If none of n animals is lost, 3 / n of them may still be, with 95% confidence: here, 1%.
FEWEST_ANIMALS = 300
FEWEST_GROUPS = 5


def is_enough_to_check(animals: float, groups: int) -> bool:
    return animals >= FEWEST_ANIMALS and groups >= FEWEST_GROUPS


def changes(exact: pd.DataFrame, reduced: pd.DataFrame) -> tuple[Change, Change]:
    """Of the total, as a share of fp32's, and of the error. Both tables are `Task.outcomes`."""
    columns = ["predicted", "error", "out_of"]
    paired = np.hstack([exact[columns], reduced[columns]])
    sums = np.vstack([paired.sum(axis=0), resampled_sums(paired, exact["group"], seed=0)])
    total, error, out_of, new_total, new_error, new_out_of = sums.T
    n = exact["group"].nunique()
    # A bootstrap's own percentiles are too narrow where the groups are few.
    reach = stdtrit(n - 1, 0.975) * np.sqrt(n / (n - 1))
    of_total, of_error = (
        Change(seen=round(draws[0], 6), margin=round(reach * draws[1:].std(), 6))
        for draws in np.nan_to_num(
            [ratio(new_total, total) - 1, ratio(new_error, new_out_of) - ratio(error, out_of)],
            nan=1,
        )
    )
    return of_total, of_error


def is_within(change: Change, tolerance: float) -> bool:
    """Gains and losses can cancel by luck, so the data must also rule out twice the tolerance.

    >>> is_within(Change(seen=0.001, margin=0.004), 0.005)
    True
    >>> is_within(Change(seen=0.0, margin=0.02), 0.005)
    False
    """
    return abs(change.seen) <= tolerance and abs(change.seen) + change.margin <= 2 * tolerance
