"""The steps that `refine` adds to those of training."""

import shlex
from contextlib import ExitStack
from pathlib import Path
from shutil import copyfile

from wildtally.datasets.dataset import SplitData
from wildtally.datasets.recounts import read_recounts, recounts_folder
from wildtally.kubeflow.pipelines import REFINEMENT, WAIT
from wildtally.models.bundle import Bundle
from wildtally.progress import note
from wildtally.recounts.comparison import comparison_section
from wildtally.recounts.refine import advance, describe
from wildtally.reports.assessment import Assessment
from wildtally.steps.lifecycle import (
    begin_pipeline,
    output_folder,
    require_lasting,
    step,
    step_of,
)
from wildtally.steps.outputs import STANDING_FILE
from wildtally.storage.files import write_json, write_text
from wildtally.storage.ownership import publishing
from wildtally.study.loading import load_study
from wildtally.tasks.registry import task_for
from wildtally.tracking.ledger import read_ledger
from wildtally.tracking.registry import fetch, list_models


def recount(
    study_uri: str, overrides: str, output_uri: str, *, partial: bool, trained: bool
) -> str:
    """Take back sheets and write the next. Returns WAIT, or the champion's URI if any."""
    with step("Next sheet" if trained else "Recounts"), ExitStack() as stack:
        begin_pipeline()
        study = load_study(study_uri, shlex.split(overrides))
        folder = output_folder("refine", study.name, output_uri)
        require_lasting(recounts_folder(study), "`refinement.folder`", "give an s3:// folder")
        uri = next((v.uri for v in list_models() if v.name == study.name and v.champion), "")
        champion = stack.enter_context(fetch(uri)) if uri else None
        ledger = read_ledger(study.name)
        standing = advance(study, champion, ledger, partial=partial, trained=trained)
        if standing.move == "train":
            if folder:
                with publishing(folder, STANDING_FILE):
                    pass  # What the last round said no longer holds.
            return uri
        described = {"trained": trained, **describe(standing, study)}
        if folder:
            with publishing(folder, STANDING_FILE) as draft:
                write_json(draft / REFINEMENT, described)
        else:
            note(" ".join([described["next"], *map(str, standing.blank_rows)]))
    return WAIT


def compare(
    run_id: str, data: Path, model: Path, start_uri: str, assessment: Path, extended: Path
) -> None:
    """Add the model that was fine-tuned to the assessment. A first model has none."""
    if not start_uri:
        copyfile(assessment, extended)
        return
    with step_of(run_id, "Compare") as run, fetch(start_uri) as (start, _):
        run.tag(fine_tuned_from=start_uri)
        task = task_for(SplitData.load(data))
        recounts = read_recounts(task.study).values()
        section = comparison_section(task, start, Bundle.load(model), recounts)
        judged = Assessment.model_validate_json(assessment.read_bytes())
        judged = judged.model_copy(update={"sections": [section, *judged.sections]})
        write_text(extended, judged.model_dump_json())
