"""A worker: take trials until there are none, each as a nested MLflow run."""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from wildtally.errors import ImageError, StoreError, WildtallyError
from wildtally.progress import concerning, note
from wildtally.study.search import OWN_TRIAL, nested
from wildtally.tracking.runs import Run
from wildtally.training.search.board import Board
from wildtally.training.search.pruning import falls_behind
from wildtally.training.search.space import describe

_OUTSIDE: tuple[type[Exception], ...] = (OSError, ImageError, StoreError)

OnEpoch = Callable[[dict[str, float], float], None]
# Takes the settings to change, and returns the counting speed: see `trials.Trainer`.
Train = Callable[[dict[str, Any], OnEpoch], float]


def work(board: Board, parent: Run, train: Train) -> None:
    while True:
        with board.next_trial(_close_lost) as trial:
            if not trial:
                return
            name = f"Trial {trial.user_attrs['number']}"
            run = parent.start_child(name)
            with concerning(name):
                _Attempt(board, trial, run).make(train)


def _close_lost(attempt: FrozenTrial) -> None:
    note(f"Trial {attempt.user_attrs['number']} was cut short: its worker stopped")
    if run_id := attempt.user_attrs.get("run_id"):
        # It may belong to a tracking server that is no longer in use.
        with suppress(WildtallyError):
            Run(run_id).end("KILLED")


class _Attempt:
    def __init__(self, board: Board, trial: optuna.Trial, run: Run) -> None:
        self._board, self._trial, self._run = board, trial, run
        self._is_own = trial.user_attrs["number"] == OWN_TRIAL
        self._began, self._best_error = time.time(), math.inf
        self._state = TrialState.COMPLETE

    def make(self, train: Train) -> None:
        plan, trial, run = self._board.plan, self._trial, self._run
        self._enter("run_id", run.id)
        settings = plan.space.settings(trial.params)
        note(describe(settings))
        run.log_params(nested(settings))
        shortened = {"training.epochs": plan.search.epochs} if plan.search.epochs else {}
        outside = _OUTSIDE + self._board.database.errors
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
        behind = self._board.database.patiently(
            partial(falls_behind, self._trial, self._best_error, share_done=share_done)
        )
        # The study's own settings always finish: they are what the winner must beat.
        if behind and self._board.plan.search.prune and not self._is_own:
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
        self._board.database.patiently(partial(self._trial.set_user_attr, name, value))

    def _finish(self, state: TrialState, error: float | None = None) -> None:
        tell = partial(self._board.study.tell, self._trial, error, state, skip_if_finished=True)
        self._board.database.patiently(tell)


def _reason(error: Exception) -> str:
    if isinstance(error, WildtallyError):
        return str(error)
    if isinstance(error, MemoryError) or re.search("out of memory|allocate memory", str(error)):
        return "it ran out of memory"
    return f"{type(error).__name__}: {error}"[:500]
