"""Whether a challenger is really better, from two models' outcomes on the same samples."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wildtally.evaluation.bootstrap import interval, ratio, resampled_sums
from wildtally.study.settings import Gate

# With fewer, even a win in every group happens by chance more than once in twenty.
MIN_GROUPS = 5


@dataclass(frozen=True)
class Verdict:
    promoted: bool
    reason: str


def against_median(outcomes: pd.DataFrame, median: float) -> Verdict:
    """A first model must count better than always guessing the training median."""
    own = (outcomes["predicted"] - outcomes["truth"]).abs().mean()
    guess = (outcomes["truth"] - median).abs().mean()
    beats = bool(own < guess)
    return Verdict(
        beats,
        f"With no champion before it, its validation MAE of {own:.2f} "
        f"{'beats' if beats else 'does not beat'} guessing the median ({guess:.2f}).",
    )


def against_champion(
    challenger: pd.DataFrame, champion: pd.DataFrame, *, gate: Gate, error_name: str, seed: int
) -> Verdict:
    """A paired bootstrap over groups. Both frames have the same samples in the same order."""
    groups = challenger["group"]
    if groups.nunique() < MIN_GROUPS:
        return Verdict(
            False,
            f"Only {groups.nunique()} validation groups are new to both it and the champion; "
            f"a comparison needs {MIN_GROUPS}.",
        )
    values = np.hstack([frame[["error", "out_of"]] for frame in (challenger, champion)])
    sums = np.vstack([values.sum(0), resampled_sums(values, groups, seed=seed)])
    new, old = ratio(sums[:, 0], sums[:, 1]), ratio(sums[:, 2], sums[:, 3])
    low, high = interval((old - new)[1:])
    figures = (
        f"{error_name} is {new[0]:.3f} against the champion's {old[0]:.3f} on {groups.nunique()} "
        f"validation groups (gain {low:+.3f} to {high:+.3f}, 95%)"
    )
    if not (low > 0 and old[0] - new[0] >= gate.min_gain * old[0]):
        return Verdict(False, f"{figures}: no real gain.")

    total = max(challenger["truth"].sum(), 1)
    new_bias, old_bias = (
        (f["predicted"] - f["truth"]).sum() / total for f in (challenger, champion)
    )
    biases = f"its total is off by {new_bias:+.1%} against {old_bias:+.1%}"
    # On a few groups even an unbiased model's total is far off, so the bias must be beyond chance.
    misses = (challenger["predicted"] - challenger["truth"]).to_numpy()[:, None]
    least, most = interval(resampled_sums(misses, groups, seed=seed)[:, 0])
    if abs(new_bias) > abs(old_bias) + gate.max_bias_increase and not least < 0 < most:
        return Verdict(False, f"{figures}, but {biases}.")
    return Verdict(True, f"{figures}, and {biases}.")
