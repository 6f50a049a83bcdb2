"""A search as one Optuna study, from which any number of workers take trials."""

import math
import re
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import optuna
import pandas as pd
from optuna.importance import PedAnovaImportanceEvaluator
from optuna.trial import FrozenTrial, TrialState

from wildtally.errors import ImageError, StoreError, WildtallyError
from wildtally.progress import concerning, note
from wildtally.reports.assessment import Assessment
from wildtally.reports.search import search_section
from wildtally.study.search import OWN_TRIAL, nested
from wildtally.tracking.runs import Run
from wildtally.training.search.database import DATABASE_VARIABLE, Confirm, Database, open_database
from wildtally.training.search.space import Params, Space, describe
from wildtally.training.search.trials import (
    SearchPlan,
    TrialRecord,
    build_pruner,
    choose_next,
    falls_behind,
    ranked,
    records_of,
)

_POLL_S = 1


@dataclass(frozen=True)
class TrialQueue:
    plan: SearchPlan
    database: Database
    study: optuna.Study

    def records(self) -> list[TrialRecord]:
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
def open_queue(plan: SearchPlan, *, create: bool = False) -> Iterator[TrialQueue]:
    """`create` begins the search, or takes up the same one where it was stopped."""
    with open_database() as database:
        yield TrialQueue(
            plan, database, database.patiently(partial(_study, plan, database, create))
        )


def _study(plan: SearchPlan, database: Database, create: bool) -> optuna.Study:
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


_OUTSIDE: tuple[type[Exception], ...] = (OSError, ImageError, StoreError)

OnEpoch = Callable[[dict[str, float], float], None]
# Takes the settings to change, and returns the counting speed: see `trials.Trainer`.
Train = Callable[[dict[str, Any], OnEpoch], float]


def work(queue: TrialQueue, parent: Run, train: Train) -> None:
    while True:
        with queue.next_trial(_close_lost) as trial:
            if not trial:
                return
            name = f"Trial {trial.user_attrs['number']}"
            run = parent.start_child(name)
            with concerning(name):
                _Attempt(queue, trial, run).make(train)


def _close_lost(attempt: FrozenTrial) -> None:
    note(f"Trial {attempt.user_attrs['number']} was cut short: its worker stopped")
    if run_id := attempt.user_attrs.get("run_id"):
        # It may belong to a tracking server that is no longer in use.
        with suppress(WildtallyError):
            Run(run_id).end("KILLED")


class _Attempt:
    def __init__(self, queue: TrialQueue, trial: optuna.Trial, run: Run) -> None:
        self._queue, self._trial, self._run = queue, trial, run
        self._is_own = trial.user_attrs["number"] == OWN_TRIAL
        self._began, self._best_error = time.time(), math.inf
        self._state = TrialState.COMPLETE

    def make(self, train: Train) -> None:
        plan, trial, run = self._queue.plan, self._trial, self._run
        self._enter("run_id", run.id)
        settings = plan.space.settings(trial.params)
        note(describe(settings))
        run.log_params(nested(settings))
        shortened = {"training.epochs": plan.search.epochs} if plan.search.epochs else {}
        outside = _OUTSIDE + self._queue.database.errors
        try:
            speed = train(settings | shortened, self._after_epoch)
        except outside:
            # These are no fault of the settings: the step fails, and the trial is tried again.
            raise
        except Exception as error:
            self._fail(_reason(error))
            return
        pruned = self._state == TrialState.PRUNED
        run.log_metrics({"best_val_error": self._best_error, "count_mpx_per_s": speed})
        run.tag(trial="pruned" if pruned else "finished")
        run.end("FINISHED")
        self._enter("count_mpx_per_s", speed)
        self._finish(self._state, None if pruned else self._best_error)

    def _after_epoch(self, epoch: dict[str, float], share_done: float) -> None:
        # Training keeps its best epoch, so that is what a trial is worth. NaN is never less.
        self._best_error = min(self._best_error, epoch["val_error"])
        self._run.log_epoch(epoch)
        progress = {
            "error": self._best_error,
            "epochs": epoch["epoch"],
            "share_done": share_done,
            "began": self._began,
            "seconds": time.time() - self._began,
        }
        self._enter("progress", progress)
        behind = self._queue.database.patiently(
            partial(falls_behind, self._trial, self._best_error, share_done=share_done)
        )
        # The study's own settings always finish: they are what the winner must beat.
        if behind and self._queue.plan.search.prune and not self._is_own:
            note(f"Pruned after epoch {epoch['epoch']}, at validation error {self._best_error:.3f}")
            self._state = TrialState.PRUNED
            raise optuna.TrialPruned

    def _fail(self, reason: str) -> None:
        # If MLflow is what failed, it fails again here, before the trial is blamed.
        self._run.tag(trial="failed", error=reason)
        self._run.end("FAILED")
        note(f"Failed: {reason}")
        self._enter("failure", reason)
        self._finish(TrialState.FAIL)

    def _enter(self, name: str, value: object) -> None:
        self._queue.database.patiently(partial(self._trial.set_user_attr, name, value))

    def _finish(self, state: TrialState, error: float | None = None) -> None:
        tell = partial(self._queue.study.tell, self._trial, error, state, skip_if_finished=True)
        self._queue.database.patiently(tell)


def _reason(error: Exception) -> str:
    if isinstance(error, WildtallyError):
        return str(error)
    if isinstance(error, MemoryError) or re.search("out of memory|allocate memory", str(error)):
        return "it ran out of memory"
    return f"{type(error).__name__}: {error}"[:500]


_LEAST_FOR_IMPORTANCE = 8


def conclude_search(
    plan: SearchPlan, records: Sequence[TrialRecord], run: Run, error_name: str
) -> tuple[dict[str, Any], Assessment]:
    """The settings to train with, which are also logged, and the search's part of the report."""
    order, own = ranked(records), records[0]
    if not order or order[0].state != "finished":
        why = next((record.failure for record in records if record.failure), "none has finished")
        raise WildtallyError(f"no trial of the search gave a model: {why}")
    winner = order[0]
    settings = plan.space.settings(winner.params)
    note(f"Trial {winner.number} wins at validation error {winner.error:.3f}: {describe(settings)}")
    states = [record.state for record in records]
    figures = {
        "trials": len(records),
        **{state: states.count(state) for state in ("finished", "pruned", "failed")},
        "winner": winner.number,
        "val_error": winner.error,
        "own_val_error": own.error if own.state == "finished" else None,
    }
    run.log_params({"chosen": nested(settings)})
    run.log_metrics({"search": figures})
    trials = pd.DataFrame(
        {**asdict(record), "settings": plan.space.settings(record.params)}
        for record in [*order, *(record for record in records if record not in order)]
    )
    section = search_section(
        trials,
        importance(plan.space, order),
        error_name=error_name,
        shortened=plan.search.epochs is not None,
    )
    metrics = {"search": {**figures, "settings": settings}}
    return settings, Assessment(metrics=metrics, sections=[section])


def importance(space: Space, order: Sequence[TrialRecord]) -> dict[str, float]:
    """Each setting's share in what sets the best quarter of the trials apart (PED-ANOVA).

    Optuna would look only at finished trials, and those are the few good ones. Ranks let the
    pruned ones have their say.
    """
    if len(order) < _LEAST_FOR_IMPORTANCE or len(space.distributions) < 2:
        return {}
    by_rank = optuna.create_study()
    by_rank.add_trials(
        optuna.create_trial(value=rank, params=record.params, distributions=space.distributions)
        for rank, record in enumerate(order)
        if record.params.keys() == space.distributions.keys()
    )
    with warnings.catch_warnings(action="ignore"):
        evaluator = PedAnovaImportanceEvaluator(target_quantile=0.25)
        return optuna.importance.get_param_importances(by_rank, evaluator=evaluator)
