"""Judge a model on the test split, through the same path that `count` takes."""

from pathlib import Path

from wildtally.datasets.dataset import SplitData
from wildtally.models.bundle import Bundle
from wildtally.steps.lifecycle import output_of, publishing, step_of
from wildtally.steps.outputs import PREDICTIONS, PREDICTIONS_FILE
from wildtally.storage.files import write_text
from wildtally.storage.tables import write_table
from wildtally.tasks.assessment import assess_once


def evaluate(run_id: str, data: Path, model: Path, output_uri: str, assessment: Path) -> None:
    with step_of(run_id, "Evaluate") as run:
        split = SplitData.load(data)
        judged, table = assess_once(split, Bundle.load(model))
        run.log_metrics({"test": judged.metrics["test"]})
        folder = output_of(run, split.dataset.study.name, output_uri)
        with publishing(run, folder, PREDICTIONS_FILE) as draft:
            write_table(draft / PREDICTIONS, table.drop(columns=["error", "out_of"]).round(4))
        write_text(assessment, judged.model_dump_json())
