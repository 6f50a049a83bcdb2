from kfp import dsl

from components import component


@component
def validate(
    study_uri: str,
    overrides: str,
    output_uri: str,
    pipeline: str,
    dataset: dsl.Output[dsl.Dataset],
    mlflow: dsl.Output[dsl.Markdown],
    from_champion: bool = False,
) -> str:
    """Open the MLflow run, whose id is returned, and check the images and labels."""
    from pathlib import Path

    from wildtally.steps.lifecycle import link_to_run
    from wildtally.steps.validate import validate

    given = study_uri, overrides, output_uri, pipeline
    run_id = validate(*given, Path(dataset.path), from_champion=from_champion)
    return link_to_run(run_id, Path(mlflow.path))
