from kfp import dsl

from components import component


@component
def plan_season(
    study_uri: str,
    overrides: str,
    output_uri: str,
    season: str,
    gpus: int,
    run_id: str,
    plan: dsl.Output[dsl.Artifact],
    gpus_each: dsl.OutputPath(str),
) -> list[int]:
    """Fix the champion's version, and number the shards of surveys that it has not counted."""
    from pathlib import Path

    from wildtally.steps.season import plan_season

    Path(gpus_each).write_text(str(gpus))
    return plan_season(run_id, study_uri, overrides, output_uri, season, Path(plan.path))
