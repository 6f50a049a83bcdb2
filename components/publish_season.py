from kfp import dsl

from components import component


@component
def publish_season(
    run_id: str, plan: dsl.Input[dsl.Artifact], output_uri: str, report: dsl.Output[dsl.HTML]
) -> None:
    """Write totals.csv and the trend report, and log them."""
    from pathlib import Path

    from wildtally.steps.season import publish_season

    publish_season(run_id, Path(plan.path), output_uri, Path(report.path))
