"""A season counts after a failed retraining, and publishes after a failed shard.

Kubeflow builds a task that outlives a failure as an exit hook on the task before it. A hook follows
one task, which is not a loop, takes nothing from it, and is followed by nothing. So each such pair
has a pipeline to itself, which hands both their inputs.
"""

from kfp import dsl

from components import IMAGE
from components.check_season import check_season
from components.count_shard import count_shard
from components.find_labels import find_labels
from components.open_season import open_season
from components.plan_season import plan_season
from components.publish_season import publish_season
from pipelines.placing import CPUS, SECRET, Placement
from pipelines.train import train


@dsl.pipeline(name="count-shards")
def count_shards(
    plan: dsl.Input[dsl.Artifact],
    shards: list[int],
    gpus_each: str,
    output_uri: str,
    gpus: int,
    image: str,
    secret: str,
    tolerations: list,
    node_selector: dict,
    cpus: str,
) -> None:
    placed = Placement(gpus, image, secret, tolerations, node_selector, cpus)
    with dsl.ParallelFor(shards) as shard:
        placed.training(count_shard(plan=plan, shard=shard, output_uri=output_uri), gpus=gpus_each)


@dsl.pipeline(name="count-then-publish")
def count_then_publish(
    run_id: str,
    plan: dsl.Input[dsl.Artifact],
    shards: list[int],
    gpus_each: str,
    output_uri: str,
    gpus: int,
    image: str,
    secret: str,
    tolerations: list,
    node_selector: dict,
    cpus: str,
) -> None:
    placed = Placement(gpus, image, secret, tolerations, node_selector, cpus)
    given = {"plan": plan, "output_uri": output_uri}
    counted = count_shards(shards=shards, gpus_each=gpus_each, **given, **vars(placed))
    placed(publish_season(run_id=run_id, **given)).after(counted).ignore_upstream_failure()


@dsl.pipeline(name="count-archive")
def count_archive(
    run_id: str,
    study_uri: str,
    overrides: str,
    output_uri: str,
    season: str,
    gpus: int,
    image: str,
    secret: str,
    tolerations: list,
    node_selector: dict,
    cpus: str,
) -> None:
    placed = Placement(gpus, image, secret, tolerations, node_selector, cpus)
    given = {"run_id": run_id, "output_uri": output_uri}
    planned = placed(
        plan_season(study_uri=study_uri, overrides=overrides, season=season, gpus=gpus, **given)
    ).outputs
    count_then_publish(
        plan=planned["plan"],
        shards=planned["Output"],
        gpus_each=planned["gpus_each"],
        **given,
        **vars(placed),
    )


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
    cpus: str,
) -> None:
    placed = Placement(gpus, image, secret, tolerations, node_selector, cpus)
    study = {"study_uri": study_uri, "overrides": overrides}
    folder = placed(find_labels(run_id=run_id, output_uri=output_uri, **study)).output
    with dsl.If(folder != "", "new-labels"):
        train(output_uri=folder, from_champion=True, **study, **vars(placed))


@dsl.pipeline(name="retrain-then-count")
def retrain_then_count(
    run_id: str,
    study_uri: str,
    overrides: str,
    output_uri: str,
    season: str,
    gpus: int,
    image: str,
    secret: str,
    tolerations: list,
    node_selector: dict,
    cpus: str,
) -> None:
    placed = Placement(gpus, image, secret, tolerations, node_selector, cpus)
    given = {"study_uri": study_uri, "overrides": overrides, "output_uri": output_uri}
    retrained = retrain(run_id=run_id, **given, **vars(placed))
    counted = count_archive(run_id=run_id, season=season, **given, **vars(placed))
    counted.after(retrained).ignore_upstream_failure()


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
    cpus: str = CPUS,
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
        cpus: The most that a task or node uses, as a whole number.
    """
    placed = Placement(gpus, image, secret, tolerations, node_selector, cpus)
    study = {"study_uri": study_uri, "overrides": overrides, "output_uri": output_uri}
    run_id = placed(open_season(season=season, **study)).outputs["Output"]
    worked = retrain_then_count(run_id=run_id, season=season, **study, **vars(placed))
    # A hook that fails does not fail the run, and nobody looks into a schedule's run that is green.
    placed(check_season(run_id=run_id)).after(worked)
