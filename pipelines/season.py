from kfp import dsl

from components import IMAGE
from components.count_shard import count_shard
from components.find_labels import find_labels
from components.open_season import open_season
from components.plan_season import plan_season
from components.publish_season import publish_season
from pipelines.placing import SECRET, Placement
from pipelines.train import train


@dsl.pipeline(name="retrain")
def retrain(
    run_id: str,
    study_uri: str,
    overrides: str,
    output_uri: str,
    gpus: int,
    image: str,
    secret: str,
    tolerations: list,
    node_selector: dict,
) -> None:
    """A pipeline of its own, because no task can wait for one that is under a condition."""
    placed = Placement(gpus, image, secret, tolerations, node_selector)
    study = {"study_uri": study_uri, "overrides": overrides}
    folder = placed(find_labels(run_id=run_id, output_uri=output_uri, **study)).output
    with dsl.If(folder != "", "new-labels"):
        train(output_uri=folder, **study, **vars(placed)).set_caching_options(False)


@dsl.pipeline(name="wildtally-season")
def season(
    study_uri: str,
    overrides: str = "",
    output_uri: str = "",
    season: str = "",
    gpus: int = 0,
    image: str = IMAGE,
    secret: str = SECRET,
    tolerations: list = [],  # noqa: B006
    node_selector: dict = {},  # noqa: B006
) -> None:
    """Retrain if labels are new, count what the champion has not counted, and publish the totals.

    Args:
        study_uri: The study file, such as s3://surveys/seals/study.yaml.
        overrides: Settings to change, such as "season.combine=max".
        output_uri: An s3:// folder for the results. Blank is one under runs/ in the store.
        season: The only season to count. Blank for all.
        gpus: For each task or node that trains or counts.
        image: The container image of every task.
        secret: The Secret with the credentials for MLflow, S3 and the search's database.
        tolerations: Of the tasks that train or count, as in a pod's spec.
        node_selector: Of the tasks that train or count.
    """
    placed = Placement(gpus, image, secret, tolerations, node_selector)
    study = {"study_uri": study_uri, "overrides": overrides, "output_uri": output_uri}
    run_id = placed(open_season(season=season, **study)).outputs["Output"]
    retrained = retrain(run_id=run_id, **study, **vars(placed)).set_caching_options(False)
    # Neither a failed training nor a failed shard keeps the rest from being counted and published.
    planned = placed(plan_season(run_id=run_id, season=season, gpus=gpus, **study))
    planned.after(retrained).ignore_upstream_failure()
    plan = planned.outputs["plan"]
    with dsl.ParallelFor(planned.outputs["Output"]) as shard:
        counting = count_shard(plan=plan, shard=shard, output_uri=output_uri)
        placed.training(counting, gpus=planned.outputs["gpus_each"])
    published = placed(publish_season(run_id=run_id, plan=plan, output_uri=output_uri))
    published.after(counting).ignore_upstream_failure()
