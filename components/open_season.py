from kfp import dsl

from components import component


@component
def open_season(
    study_uri: str, overrides: str, output_uri: str, season: str, mlflow: dsl.Output[dsl.Markdown]
) -> str:
    """Open the MLflow run, whose id is returned, and check that there are surveys to count."""
    from pathlib import Path

    from wildtally.steps.lifecycle import link_to_run
    from wildtally.steps.season import open_season

    return link_to_run(open_season(study_uri, overrides, output_uri, season), Path(mlflow.path))
