"""A search's trials: what is known of them, which are pruned, and which comes next.

Pruning is by successive halving: only the better half go on, at 20% of training and again at 40%.
Any earlier, the learning rate is still warming up and good trials cannot be told apart.
"""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from optuna import Trial
from optuna.pruners import BasePruner, SuccessiveHalvingPruner
from optuna.trial import FrozenTrial, TrialState

from wildtally.study.search import OWN_TRIAL, Search
from wildtally.training.search.space import Params, Space, propose

State = Literal["running", "lost", "finished", "pruned", "failed"]


@dataclass(frozen=True)
class TrialRecord:
    """One trial. Optuna has an entry for each attempt at it, and this is the latest."""

    number: int
    state: State
    params: Params
    error: float
    """The lowest validation error of any epoch."""
    epochs: int
    share_done: float
    seconds: float
    count_mpx_per_s: float
    failure: str


def records_of(attempts: Sequence[FrozenTrial]) -> list[TrialRecord]:
    by_number: dict[int, list[FrozenTrial]] = {}
    for attempt in attempts:
        by_number.setdefault(attempt.user_attrs["number"], []).append(attempt)
    return [_record(number, tries[-1], tries[:-1]) for number, tries in by_number.items()]


def _record(number: int, latest: FrozenTrial, earlier: Sequence[FrozenTrial]) -> TrialRecord:
    noted = latest.user_attrs
    progress, failure = noted.get("progress", {}), noted.get("failure", "")
    state: State = "running"
    if latest.state == TrialState.FAIL:
        # One that loses another worker, and has got no further, is probably what kills them.
        is_stuck = any(_epochs(latest) <= _epochs(attempt) for attempt in earlier)
        if not failure and is_stuck and number != OWN_TRIAL:
            failure = f"its worker died {len(earlier) + 1} times, perhaps for want of memory"
        state = "failed" if failure else "lost"
    elif latest.state.is_finished():
        state = "finished" if latest.state == TrialState.COMPLETE else "pruned"
    return TrialRecord(
        number=number,
        state=state,
        params=latest.params,
        error=progress.get("error", math.nan),
        epochs=_epochs(latest),
        share_done=progress.get("share_done", 0.0),
        seconds=progress.get("seconds", 0.0),
        count_mpx_per_s=noted.get("count_mpx_per_s", math.nan),
        failure=failure,
    )


def _epochs(attempt: FrozenTrial) -> int:
    return int(attempt.user_attrs.get("progress", {}).get("epochs", 0))


def ranked(records: Iterable[TrialRecord]) -> list[TrialRecord]:
    """The finished trials, best first, and then the pruned ones by how far they got."""
    judged = [record for record in records if record.state in ("finished", "pruned")]
    return sorted(
        judged, key=lambda it: (-it.share_done if it.state == "pruned" else -2, it.error, it.number)
    )


def seconds_spent(attempts: Sequence[FrozenTrial]) -> float:
    """For how long any trial was training. Time while the search was stopped does not count."""
    spans = sorted(
        (progress["began"], progress["began"] + progress["seconds"])
        for attempt in attempts
        if (progress := attempt.user_attrs.get("progress"))
    )
    total, reached = 0.0, -math.inf
    for began, ended in spans:
        total += max(0.0, ended - max(began, reached))
        reached = max(reached, ended)
    return total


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


# When so many have failed and none has got anywhere, the fault is not in their settings.
_HOPELESS_FAILURES = 5


@dataclass(frozen=True)
class SearchPlan:
    name: str
    """Holds a digest of all that shapes a trial, so only the same search is ever resumed."""
    search: Search
    space: Space
    seed: int


def choose_next(plan: SearchPlan, attempts: Sequence[FrozenTrial]) -> tuple[int, Params] | None:
    records = records_of(attempts)
    if not records:
        return OWN_TRIAL, plan.space.own_params()
    if lost := next((record for record in records if record.state == "lost"), None):
        return lost.number, lost.params
    states = [record.state for record in records]
    if (
        len(records) >= plan.search.most_trials
        or (plan.search.minutes and seconds_spent(attempts) >= 60 * plan.search.minutes)
        or (states.count("failed") >= _HOPELESS_FAILURES and "finished" not in states)
    ):
        return None
    params = propose(plan.space, attempts, seed=plan.seed)
    return (len(records) + 1, params) if params else None
