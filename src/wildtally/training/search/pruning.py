"""Successive halving: only the better half go on, at 20% of training and again at 40%.

Any earlier, the learning rate is still warming up and good trials cannot be told apart.
"""

import warnings

from optuna import Trial
from optuna.pruners import BasePruner, SuccessiveHalvingPruner

# Steps are thousandths of a trial's own schedule, so that trials of any length can be compared.
WHOLE = 1000


def build_pruner() -> BasePruner:
    return SuccessiveHalvingPruner(min_resource=WHOLE // 5, reduction_factor=2)


def falls_behind(trial: Trial, best_error: float, *, share_done: float) -> bool:
    """Enter a trial's lowest error so far, and set it against the others' at that point."""
    # After an outage it may be entered twice, which Optuna passes over with a warning.
    with warnings.catch_warnings(action="ignore"):
        trial.report(best_error, round(share_done * WHOLE))
    # Past half way there is little left to save.
    return share_done <= 0.5 and trial.should_prune()
