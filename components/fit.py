from kfp import dsl

from components import component


@component
def fit(
    run_id: str,
    data: dsl.Input[dsl.Dataset],
    model: dsl.Output[dsl.Model],
    gpus: int = 0,
) -> None:
    """Train a model, or fine-tune the data's parent, and keep its best validation epoch."""
    from pathlib import Path

    from wildtally.steps.train import train

    train(run_id, Path(data.path), Path(model.path), gpus=gpus)
