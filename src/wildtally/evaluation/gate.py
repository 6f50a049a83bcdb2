"""Whether a model is sound, and whether a challenger is really better than the champion."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from wildtally.datasets.dataset import Dataset, SplitData
from wildtally.datasets.folds import count_held_out_groups
from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.errors import WildtallyError
from wildtally.evaluation.bootstrap import interval, ratio, resampled_sums
from wildtally.study.settings import Gate

# With fewer, even a win in every group happens by chance more than once in twenty.
MIN_GROUPS = 5
# On fewer images, a sound model may well lose to a lucky guess.
_FEWEST_IMAGES = 10
# With this many groups that hold animals, a gain that is not clear is not for want of data.
_AMPLE_GROUPS = 30
_GROSS_BIAS = 0.25
# Below this, more of a detector's points are wrong or missing than right.
_GUESSED_F1 = 0.5
# The slower of two ways to count must do better by this share.
_LEAST_GAIN, _CONFIDENCE = 0.1, 0.95
_REMEDY = "Audit its counts, or label more images and train again."


@dataclass(frozen=True)
class Verdict:
    promoted: bool
    reason: str


@dataclass(frozen=True)
class Evidence:
    """Whether a model clearly beats guessing, with a total that is not grossly biased."""

    standing: Literal["proven", "unproven", "failed"]
    """Unproven: there is too little data to show either."""
    finding: str

    @property
    def warning(self) -> str:
        """What every count by this model says."""
        return "" if self.standing == "proven" else f"The model is unproven. {self.finding}"


def weigh_evidence(
    outcomes: pd.DataFrame, *, median: float, finds_points: bool, seed: int
) -> Evidence:
    """From outcomes that were held out. To guess is to give every image the training `median`."""
    if outcomes.empty:
        return Evidence("unproven", f"It has learnt from all of its validation images. {_REMEDY}")
    truth, predicted, groups = (outcomes[name] for name in ("truth", "predicted", "group"))
    misses, guesses = (predicted - truth).abs(), (median - truth).abs()
    values = np.column_stack([guesses - misses, predicted, truth, outcomes[["error", "out_of"]]])
    sums = np.vstack([values.sum(0), resampled_sums(values, groups, seed=seed)]).T
    gain, bias, f1 = sums[0], ratio(*sums[1:3]) - 1, 1 - ratio(*sums[3:])
    # Where all images hold about as many animals, only its points can show what a detector knows.
    lead = np.fmax(gain, f1 - _GUESSED_F1) if finds_points else gain
    least, most = interval(bias[1:])

    beats, is_unbiased = lead[0] > 0, not abs(bias[0]) > _GROSS_BIAS
    is_clear = interval(lead[1:])[0] > 0
    is_sure = is_clear and -_GROSS_BIAS <= least <= most <= _GROSS_BIAS
    has_groups = groups.nunique() >= MIN_GROUPS
    verb = "beats" if gain[0] > 0 else "does not beat"
    finding = (
        f"On {truth.sum():,.0f} animals in {_groups(groups.nunique())} held out, "
        + f"its F1 is {f1[0]:.2f}, " * bool(finds_points and np.isfinite(f1[0]))
        + f"its MAE of {misses.mean():.2f} {verb} guessing the median ({guesses.mean():.2f})"
        + f", and its total is off by {bias[0]:+.0%}" * bool(np.isfinite(bias[0]))
        + f" ({least:+.0%} to {most:+.0%}, 95%)" * bool(has_groups and np.isfinite(least))
    )
    if has_groups and is_sure:
        return Evidence("proven", f"{finding}.")
    if len(outcomes) >= _FEWEST_IMAGES and not beats:
        return Evidence("failed", f"{finding}.")
    if len(outcomes) >= _FEWEST_IMAGES and not (is_unbiased or least <= 0 <= most):
        return Evidence("failed", f"{finding}, which is grossly biased.")
    if not is_clear and groups[truth > 0].nunique() >= _AMPLE_GROUPS:
        return Evidence("failed", f"{finding}: no clear gain on guessing.")
    return Evidence("unproven", f"{finding}: too little data to show that it is sound. {_REMEDY}")


def as_first(evidence: Evidence) -> Verdict:
    """A model that cannot be judged is promoted, so that it can be used, and says so."""
    if evidence.standing == "unproven":
        return Verdict(True, evidence.warning)
    return Verdict(evidence.standing == "proven", f"There is no champion yet. {evidence.finding}")


def promotion_warnings(data: SplitData) -> tuple[str, ...]:
    """What to say before training, if no gate could ever tell two models of this data apart."""
    if (groups := count_held_out_groups(data)) >= MIN_GROUPS:
        return ()
    return (
        f"only {_groups(groups)} can be held out for validation, and the gate needs {MIN_GROUPS}: "
        "a first model will be unproven, and no better one can be promoted over it. Label images "
        "of more groups, or make the `group` column finer where images do not share ground. "
        "Before the first training, `split.val_share` or a `split` column can also hold out more",
    )


def foreseen_warnings(dataset: Dataset) -> tuple[str, ...]:
    """From the split that a first training would make, which is not recorded."""
    try:
        return promotion_warnings(split_dataset(dataset, Ledger())[0])
    except WildtallyError as error:
        return (f"`train` will stop, because {error}",)


def _groups(number: int) -> str:
    return f"{number:,} group{'s' * (number != 1)}"


def error_of(outcomes: pd.DataFrame) -> float:
    """The task's own error, such as MAE or 1 − F1. NaN on no samples."""
    return float(ratio(outcomes["error"].sum(), outcomes["out_of"].sum()))


def is_worse(challenger: pd.DataFrame, champion: pd.DataFrame) -> bool:
    """By however little. On no samples, neither is."""
    return error_of(challenger) > error_of(champion)


def counts_clearly_better(slower: pd.DataFrame, faster: pd.DataFrame, *, fitted: int = 0) -> bool:
    """A paired t-test of the groups' absolute errors. With so few, a bootstrap is too sure.

    `fitted` is how many more numbers the slower way has fitted to these groups.
    """
    new, old = (
        (it["predicted"] - it["truth"]).abs().groupby(it["group"]).sum() for it in (slower, faster)
    )
    n = len(new)
    # Each group would be this much worse without itself in the fit.
    gains = (old - new * n / (n - fitted)).to_numpy()
    # One group shows nothing of chance, so the size of its gain decides.
    chance = stdtrit(n - 1, _CONFIDENCE) * gains.std(ddof=1) / np.sqrt(n) if n > 1 else 0
    return bool(gains.mean() > max(chance, _LEAST_GAIN * old.mean()))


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
