"""The end of a search: its winner, and what the trials showed."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import optuna
import pandas as pd
from optuna.importance import PedAnovaImportanceEvaluator

from wildtally.errors import WildtallyError
from wildtally.evaluation.assessment import Assessment
from wildtally.evaluation.sections.search import search_section
from wildtally.progress import note
from wildtally.study.search import nested
from wildtally.tracking.runs import Run
from wildtally.training.search.choosing import Plan
from wildtally.training.search.records import Record, ranked
from wildtally.training.search.space import Space, describe

_LEAST_FOR_IMPORTANCE = 8


def conclude_search(
    plan: Plan, records: Sequence[Record], run: Run, error_name: str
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


def importance(space: Space, order: Sequence[Record]) -> dict[str, float]:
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
