from kfp import dsl

from components import component


@component
def plan_folds(
    run_id: str, dataset: dsl.Input[dsl.Dataset], gpus: int, gpus_each: dsl.OutputPath(str)
) -> list[int]:
    """Number the folds: one for each site, repeat and set of training labels."""
    from pathlib import Path

    from wildtally.steps.crossval import plan_folds

    Path(gpus_each).write_text(str(gpus))
    return plan_folds(run_id, Path(dataset.path))
