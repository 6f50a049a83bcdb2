"""The first step: read the study, check the data, and open or reopen the MLflow run."""

import shlex
from contextlib import ExitStack
from pathlib import Path

from wildtally.errors import WildtallyError
from wildtally.kubeflow.pods import launching_pod
from wildtally.progress import note
from wildtally.reports.page import counted
from wildtally.reports.validation import VALIDATION_FILE, abridged, validation_report
from wildtally.steps.lifecycle import (
    begin_pipeline,
    failing,
    output_folder,
    publishing,
    require_shared_database,
    step,
)
from wildtally.steps.outputs import outputs_of
from wildtally.steps.parent import validated
from wildtally.storage.digests import digest_of
from wildtally.storage.ownership import require_replaceable
from wildtally.storage.workspace import VALIDATION_REPORT
from wildtally.study.loading import load_study
from wildtally.tracking.runs import resume_or_start
from wildtally.versions import VERSIONS


def validate(
    study_uri: str,
    overrides: str,
    output_uri: str,
    pipeline: str,
    dataset: Path,
    *,
    from_champion: bool = False,
) -> str:
    """Returns the id of the run."""
    with step("Validate"), ExitStack() as stack:
        begin_pipeline()
        study = load_study(study_uri, shlex.split(overrides))
        folder = output_folder(pipeline, study.name, output_uri)
        if folder:
            require_replaceable(folder, VALIDATION_FILE, *outputs_of(pipeline))
        page = str((folder or Path()) / VALIDATION_REPORT)
        if study.training.nodes > 1:
            launching_pod(study.training.nodes)
        if study.search and pipeline == "train":
            require_shared_database()
        validation = stack.enter_context(validated(study, pipeline, from_champion=from_champion))
        found = validation.dataset
        parent = found.parent if found else None
        settings = (found.study if found else study).model_dump(mode="json")
        contents = [found and found.digest, parent and parent.digest]
        identity = digest_of(pipeline, settings, contents, VERSIONS)
        with failing(resume_or_start(study.name, pipeline=pipeline, identity=identity)) as run:
            run.log_params(settings)
            with publishing(run, folder, VALIDATION_FILE) as draft:
                validation_report(study.name, validation).write(draft / VALIDATION_REPORT)
            if not found:
                heading = f"validation found {counted(len(validation.errors), 'error')}:"
                raise WildtallyError("\n".join([heading, *abridged(validation.errors, page)]))
            note(
                f"{len(found.images):,} labelled images, {found.images['count'].sum():,.0f} animals"
            )
            for warning in abridged(found.warnings, page):
                note(warning)
            run.log_params({"data": {"digest": found.digest}})
            if parent:
                run.tag(parent=parent.uri, parent_digest=parent.digest)
            found.save(dataset)
    return run.id
