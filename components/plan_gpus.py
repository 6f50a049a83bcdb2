from kfp import dsl

from components import component


@component
def plan_gpus(data: dsl.Input[dsl.Dataset], gpus: int) -> str:
    """How many GPUs the fit task itself needs: none, if a TrainJob's nodes do the training."""
    from pathlib import Path

    from wildtally.steps.plan_gpus import plan_gpus

    return str(plan_gpus(Path(data.path), gpus))
