from kfp import dsl

from components import component


# kfp.local can fan out only over the unnamed output, so that is the list of workers.
@component
def plan_search(
    run_id: str, data: dsl.Input[dsl.Dataset], gpus: int, gpus_each: dsl.OutputPath(str)
) -> list[int]:
    """Begin or resume the study's search, and number its workers. With no search there are none."""
    from pathlib import Path

    from wildtally.steps.search import plan_search

    # A trial has one device.
    Path(gpus_each).write_text(str(min(gpus, 1)))
    return plan_search(run_id, Path(data.path))
