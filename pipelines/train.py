from kfp import dsl

from components import IMAGE
from components.evaluate import evaluate
from components.gate import gate
from components.register import register
from components.split import split
from components.validate import validate
from pipelines.placing import CPUS, SECRET, Placement
from pipelines.searching import searched


@dsl.pipeline(name="wildtally-train")
def train(
    study_uri: str,
    overrides: str = "",
    output_uri: str = "",
    from_champion: bool = False,
    gpus: int = 0,
    image: str = IMAGE,
    secret: str = SECRET,
    tolerations: list = [],  # noqa: B006
    node_selector: dict = {},  # noqa: B006
    cpus: str = CPUS,
) -> None:
    """Train a model for a study, and promote it if it beats the champion.

    Args:
        study_uri: The study file, such as s3://surveys/seals/study.yaml.
        overrides: Settings to change, such as "training.epochs=3 seed=1".
        output_uri: An s3:// folder for the results. Blank is one under runs/ in the store.
        from_champion: Fine-tune the study's champion, if it has one that suits.
        gpus: For each task or node that trains.
        image: The container image of every task.
        secret: The Secret with the credentials for MLflow, S3 and the search's database.
        tolerations: Of the tasks that train, as in a pod's spec.
        node_selector: Of the tasks that train.
        cpus: The most that a task or node uses, as a whole number.
    """
    placed = Placement(gpus, image, secret, tolerations, node_selector, cpus)
    study = {"study_uri": study_uri, "overrides": overrides, "output_uri": output_uri}
    checked = placed(validate(**study, pipeline="train", from_champion=from_champion))
    run_id = checked.outputs["Output"]
    data = placed(split(run_id=run_id, dataset=checked.outputs["dataset"])).output
    data = searched(placed, run_id=run_id, data=data)
    model = placed.fit(run_id=run_id, data=data).output
    judged = placed(evaluate(run_id=run_id, data=data, model=model, output_uri=output_uri))
    registered = placed(register(run_id=run_id, data=data, model=model)).after(judged)
    placed(
        gate(
            run_id=run_id,
            data=data,
            model=model,
            assessment=judged.output,
            version=registered.output,
            output_uri=output_uri,
        )
    )
