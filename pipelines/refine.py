from kfp import dsl

from components import IMAGE
from components.compare import compare
from components.evaluate import evaluate
from components.gate import gate
from components.recount import recount
from components.register import register
from components.split import split
from components.validate import validate
from pipelines.placing import CPUS, SECRET, Placement
from wildtally.kubeflow.pipelines import WAIT


@dsl.pipeline(name="wildtally-refine")
def refine(
    study_uri: str,
    overrides: str = "",
    output_uri: str = "",
    partial: bool = False,
    gpus: int = 0,
    image: str = IMAGE,
    secret: str = SECRET,
    tolerations: list = [],  # noqa: B006
    node_selector: dict = {},  # noqa: B006
    cpus: str = CPUS,
) -> None:
    """Take back the recount sheets, fine-tune the champion on them, and write the next sheet.

    Args:
        study_uri: The study file, such as s3://surveys/seals/study.yaml.
        overrides: Settings to change, such as "refinement.each_way=20".
        output_uri: An s3:// folder for the results. Blank is one under runs/ in the store.
        partial: Train although some rows of the sheets are still blank.
        gpus: For each task or node that trains.
        image: The container image of every task.
        secret: The Secret with the credentials for MLflow, S3 and the search's database.
        tolerations: Of the tasks that train, as in a pod's spec.
        node_selector: Of the tasks that train.
        cpus: The most that a task or node uses, as a whole number.
    """
    placed = Placement(gpus, image, secret, tolerations, node_selector, cpus)
    study = {"study_uri": study_uri, "overrides": overrides, "output_uri": output_uri}
    start_uri = placed(recount(**study, partial=partial)).output
    with dsl.If(start_uri != WAIT, name="recounts-are-in"):
        checked = placed(validate(**study, pipeline="refine", from_champion=True))
        run_id = checked.outputs["Output"]
        data = placed(split(run_id=run_id, dataset=checked.outputs["dataset"])).output
        model = placed.fit(run_id=run_id, data=data).output
        trained = {"run_id": run_id, "data": data, "model": model}
        judged = placed(evaluate(**trained, output_uri=output_uri))
        compared = placed(compare(**trained, start_uri=start_uri, assessment=judged.output))
        version = placed(register(**trained)).after(compared).output
        gated = placed(
            gate(**trained, assessment=compared.output, version=version, output_uri=output_uri)
        )
        placed(recount(**study, trained=True)).after(gated)
