"""Whether a model counts in a reduced precision as it does in fp32."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from wildtally.evaluation.bootstrap import ratio, resampled_sums
from wildtally.models.bundle import Change, Device, Precision, PrecisionCheck

Pair = tuple[pd.DataFrame, pd.DataFrame]
"""The `Task.outcomes` of the same images in fp32, and in the reduced precision."""

_TOTAL_TOLERANCE = 0.005
# On the scale of `DriftProfile.scores`, where 0 is usual and 1 is flagged.
_DRIFT_TOLERANCE = 0.05
# If none of n animals is lost, 3 / n of them may still be, with 95% confidence: here, 1%.
_FEWEST_ANIMALS = 300
_FEWEST_GROUPS = 5
_FEWEST_VIEWS_IN_DOUBT = 4
# Of a tolerance. With margins this narrow, chance alone seldom fails a precision.
_WANTED_MARGIN = 0.75


def is_enough_to_check(animals: float, groups: int) -> bool:
    return animals >= _FEWEST_ANIMALS and groups >= _FEWEST_GROUPS


def drifts_alike(shifts: ArrayLike) -> bool:
    return bool(np.abs(shifts).max() <= _DRIFT_TOLERANCE)


def judge_precision(
    device: Device,
    precision: Precision,
    views: Iterator[Pair],
    *,
    drift_shifts: ArrayLike,
    error_tolerance: Callable[[float], float],
) -> PrecisionCheck:
    """The total and the error must be within their tolerances. Gains and losses can cancel by
    luck, so their 95% intervals must also lie within twice that.

    Where an interval is too wide to tell, the first of `views` is joined by more. Their number
    follows from its width alone: to stop at the first good figure would let a bias through.
    """
    pairs = [next(views)]
    exact, drift = pairs[0][0], float(np.abs(drift_shifts).max())
    counted, groups = exact["predicted"].sum(), exact["group"].nunique()
    error = exact["error"].sum() / exact["out_of"].sum()
    tolerances = np.array([_TOTAL_TOLERANCE, error_tolerance(error)])

    def is_close(changes: Sequence[Change]) -> bool:
        return all(np.abs([one.seen for one in changes]) <= tolerances)

    def is_sure(changes: Sequence[Change]) -> bool:
        return all([abs(one.seen) + one.margin for one in changes] <= 2 * tolerances)

    changes = _changes(pairs)
    may_pass = is_enough_to_check(counted, groups) and drifts_alike(drift)
    may_pass = may_pass and all([abs(one.seen) - one.margin for one in changes] <= tolerances)
    if may_pass and not (is_close(changes) and is_sure(changes)):
        widest = max(np.divide([one.margin for one in changes], tolerances.clip(1e-6)))
        wanted = max(math.ceil((widest / _WANTED_MARGIN) ** 2), _FEWEST_VIEWS_IN_DOUBT)
        pairs += islice(views, wanted - 1)
        changes = _changes(pairs)
    return PrecisionCheck(
        device=device,
        precision=precision,
        passed=may_pass and is_close(changes) and is_sure(changes),
        counted=round(counted, 1),
        groups=groups,
        views=len(pairs),
        total=changes[0],
        error=changes[1],
        drift=round(drift, 4),
    )


def _changes(pairs: Sequence[Pair]) -> list[Change]:
    """Of the total, as a share of fp32's, and of the error."""
    exact, reduced = (pd.concat(tables) for tables in zip(*pairs, strict=True))
    columns = ["predicted", "error", "out_of"]
    paired = np.hstack([exact[columns], reduced[columns]])
    sums = np.vstack([paired.sum(axis=0), resampled_sums(paired, exact["group"], seed=0)])
    total, error, out_of, new_total, new_error, new_out_of = sums.T
    shifts = [ratio(new_total, total) - 1, ratio(new_error, new_out_of) - ratio(error, out_of)]
    n = max(exact["group"].nunique(), 2)
    # A bootstrap's own percentiles are too narrow where the groups are few.
    reach = stdtrit(n - 1, 0.975) * np.sqrt(n / (n - 1))
    return [
        Change(seen=round(seen, 6), margin=round(reach * np.std(draws), 6))
        for seen, *draws in np.nan_to_num(shifts, nan=1, posinf=1)
    ]
