from kfp import dsl

from components import IMAGE
from components.fit_fold import fit_fold
from components.plan_folds import plan_folds
from components.summarise_folds import summarise_folds
from components.validate import validate
from pipelines.placing import CPUS, SECRET, Placement


@dsl.pipeline(name="wildtally-crossval")
def crossval(
    study_uri: str,
    overrides: str = "",
    output_uri: str = "",
    gpus: int = 0,
    image: str = IMAGE,
    secret: str = SECRET,
    tolerations: list = [],  # noqa: B006
    node_selector: dict = {},  # noqa: B006
    cpus: str = CPUS,
) -> None:
    """Leave one site out, to see how a model does where it has never been.

    Args:
        study_uri: The study file, such as s3://surveys/seals/study.yaml.
        overrides: Settings to change, such as "crossval.repeats=3".
        output_uri: An s3:// folder for the results. Blank is one under runs/ in the store.
        gpus: For each task or node that trains.
        image: The container image of every task.
        secret: The Secret with the credentials for MLflow, S3 and the search's database.
        tolerations: Of the tasks that train, as in a pod's spec.
        node_selector: Of the tasks that train.
        cpus: The most that a task or node uses, as a whole number.
    """
    placed = Placement(gpus, image, secret, tolerations, node_selector, cpus)
    checked = placed(
        validate(
            study_uri=study_uri, overrides=overrides, output_uri=output_uri, pipeline="crossval"
        )
    )
    run_id, dataset = checked.outputs["Output"], checked.outputs["dataset"]
    plan = placed(plan_folds(run_id=run_id, dataset=dataset, gpus=gpus))
    with dsl.ParallelFor(plan.outputs["Output"]) as index:
        fold = fit_fold(run_id=run_id, dataset=dataset, index=index)
        placed.training(fold, gpus=plan.outputs["gpus_each"])
    results = dsl.Collected(fold.output)
    placed(summarise_folds(run_id=run_id, dataset=dataset, results=results, output_uri=output_uri))
