"""Which trial comes next, or whether the search has had enough."""

from collections.abc import Sequence
from dataclasses import dataclass

from optuna.trial import FrozenTrial

from wildtally.study.search import OWN_TRIAL, Search
from wildtally.training.search.records import records_of, seconds_spent
from wildtally.training.search.sampling import propose
from wildtally.training.search.space import Params, Space

# When so many have failed and none has got anywhere, the fault is not in their settings.
_HOPELESS_FAILURES = 5


@dataclass(frozen=True)
class Plan:
    name: str
    """Holds a digest of all that shapes a trial, so only the same search is ever resumed."""
    search: Search
    space: Space
    seed: int


def choose_next(plan: Plan, attempts: Sequence[FrozenTrial]) -> tuple[int, Params] | None:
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
