"""What is known of a search's trials, read from Optuna's record of them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from optuna.trial import FrozenTrial, TrialState

from wildtally.study.search import OWN_TRIAL
from wildtally.training.search.space import Params

State = Literal["running", "lost", "finished", "pruned", "failed"]


@dataclass(frozen=True)
class Record:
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


def records_of(attempts: Sequence[FrozenTrial]) -> list[Record]:
    by_number: dict[int, list[FrozenTrial]] = {}
    for attempt in attempts:
        by_number.setdefault(attempt.user_attrs["number"], []).append(attempt)
    return [_record(number, tries[-1], tries[:-1]) for number, tries in by_number.items()]


def _record(number: int, latest: FrozenTrial, earlier: Sequence[FrozenTrial]) -> Record:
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
    return Record(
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


def ranked(records: Iterable[Record]) -> list[Record]:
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
