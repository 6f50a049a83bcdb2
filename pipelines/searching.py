"""The search: plan it, fan out its workers, and pass the data on with the winner's settings."""

from kfp import dsl

from components.choose_settings import choose_settings
from components.plan_search import plan_search
from components.run_trials import run_trials
from pipelines.placing import Placement

# A trial that the kernel kills for its memory costs two of these before it is given up.
_RETRIES = 8


def searched(placed: Placement, *, run_id: str, data: dsl.Dataset) -> dsl.Dataset:
    plan = placed(plan_search(run_id=run_id, data=data, gpus=placed.gpus))
    with dsl.ParallelFor(plan.outputs["Output"]) as worker:
        trials = run_trials(run_id=run_id, data=data, worker=worker)
        placed.training(trials, gpus=plan.outputs["gpus_each"], retries=_RETRIES)
    return placed(choose_settings(run_id=run_id, data=data)).after(trials).output
