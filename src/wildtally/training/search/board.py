"""One Optuna study, from which any number of workers take trials."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import optuna
from optuna.trial import FrozenTrial, TrialState

from wildtally.errors import WildtallyError
from wildtally.training.search.choosing import Plan, choose_next
from wildtally.training.search.connecting import open_database
from wildtally.training.search.databases import DATABASE_VARIABLE, Confirm, Database
from wildtally.training.search.pruning import build_pruner
from wildtally.training.search.records import Record, records_of
from wildtally.training.search.space import Params

_POLL_S = 1


@dataclass(frozen=True)
class Board:
    plan: Plan
    database: Database
    study: optuna.Study

    def records(self) -> list[Record]:
        return records_of(self.database.patiently(self.study.get_trials))

    @contextmanager
    def next_trial(self, on_lost: Callable[[FrozenTrial], None]) -> Iterator[optuna.Trial | None]:
        """Hold a trial, or give None once the search is over.

        A worker with nothing to do waits for the others, since it may yet inherit a trial.
        """
        claim = uuid.uuid4().hex

        def take_turn() -> tuple[optuna.Trial | None, bool]:
            with self.database.lock(self.plan.name) as confirm:
                if trial := self._claimed(claim) or self._take(claim, confirm, on_lost):
                    held.enter_context(self.database.hold(self.plan.name, trial.number))
                return trial, bool(trial or not self._in_state(TrialState.RUNNING))

        with ExitStack() as held:
            trial, is_settled = self.database.patiently(take_turn)
            while not is_settled:
                time.sleep(_POLL_S)
                trial, is_settled = self.database.patiently(take_turn)
            yield trial

    def _claimed(self, claim: str) -> optuna.Trial | None:
        """The trial that became ours in a turn whose last reply was lost."""
        ours = (it for it in self._in_state(TrialState.RUNNING) if it.user_attrs["claim"] == claim)
        return next(map(self._open, ours), None)

    def _take(
        self, claim: str, confirm: Confirm, on_lost: Callable[[FrozenTrial], None]
    ) -> optuna.Trial | None:
        for attempt in self._abandoned():
            confirm()
            on_lost(attempt)
            self.study.tell(attempt.number, state=TrialState.FAIL, skip_if_finished=True)
        if not self._in_state(TrialState.WAITING) and (
            chosen := choose_next(self.plan, self.study.trials)
        ):
            confirm()
            self.enqueue(*chosen)
        if not (waiting := self._in_state(TrialState.WAITING)):
            return None
        self._open(waiting[0]).set_user_attr("claim", claim)
        confirm()
        return self.study.ask()

    def _open(self, attempt: FrozenTrial) -> optuna.Trial:
        return optuna.Trial(self.study, attempt._trial_id)

    def _in_state(self, state: TrialState) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=[state])

    def _abandoned(self) -> list[FrozenTrial]:
        """Those that nobody has held for the whole grace. An outage begins the turn afresh."""
        is_locked = partial(self.database.is_locked, self.plan.name)
        unheld = self._in_state(TrialState.RUNNING)
        for look in range(self.database.grace_s + 1):
            if not unheld:
                break
            time.sleep(1 if look else 0)
            free = {it.number for it in unheld if not is_locked(it.number)}
            # A worker may have finished its trial, and let go, since the list was read.
            unheld = [it for it in self._in_state(TrialState.RUNNING) if it.number in free]
        return unheld

    def enqueue(self, number: int, params: Params) -> None:
        waiting = optuna.create_trial(
            state=TrialState.WAITING,
            params=params,
            distributions={name: self.plan.space.distributions[name] for name in params},
            user_attrs={"number": number},
        )
        self.study.add_trial(waiting)


@contextmanager
def open_board(plan: Plan, *, create: bool = False) -> Iterator[Board]:
    """`create` begins the search, or takes up the same one where it was stopped."""
    with open_database() as database:
        yield Board(plan, database, database.patiently(partial(_study, plan, database, create)))


def _study(plan: Plan, database: Database, create: bool) -> optuna.Study:
    storage = database.storage()
    if create:
        with database.lock(plan.name):
            study = optuna.create_study(storage=storage, study_name=plan.name, load_if_exists=True)
            # No trial gave a model last time, perhaps for a cause that is now put right.
            if {it.state for it in records_of(study.trials)} - {"pruned"} == {"failed"}:
                optuna.delete_study(storage=storage, study_name=plan.name)
                optuna.create_study(storage=storage, study_name=plan.name)
    try:
        return optuna.load_study(storage=storage, study_name=plan.name, pruner=build_pruner())
    except KeyError:
        raise WildtallyError(
            f"the search is not in {database.described}. Steps that run on different "
            f"machines need a PostgreSQL database, named by {DATABASE_VARIABLE}"
        ) from None
