"""A step's results go to its MLflow run, and to the user's folder if there is one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory
from typing import Any

from wildtally.errors import WildtallyError
from wildtally.evaluation.report import Report
from wildtally.kubeflow.pods import in_pod
from wildtally.storage.files import copy_file, write_json
from wildtally.storage.outputs import METRICS, REPORT, results_of
from wildtally.storage.places import Place
from wildtally.storage.results import results_lease
from wildtally.storage.workspace import store
from wildtally.tracking.runs import Run
from wildtally.tracking.trainings import own_tags


def output_folder(pipeline: str, study_name: str, output_uri: str) -> Place | None:
    """A blank `output_uri` means a folder in the store, if there is one."""
    if not (output_uri or store()):
        return None
    folder = results_of(pipeline, study_name, output_uri, under=store())
    require_lasting(folder, "`output_uri`", "give an s3:// folder, or leave it blank")
    return folder


def output_of(run: Run, study_name: str, output_uri: str) -> Place | None:
    """For a step that several pipelines share."""
    return output_folder("" if output_uri else own_tags(run)["pipeline"], study_name, output_uri)


def require_lasting(folder: Place, setting: str, cure: str) -> None:
    if isinstance(folder, Path) and in_pod():
        raise WildtallyError(
            f"{setting} is {folder}, on a pod's own disk, which is gone when its step ends: {cure}"
        )


@contextmanager
def publishing(run: Run, folder: Place | None) -> Iterator[Path]:
    """Give a folder to write in. Its subfolders go only to MLflow, and the metrics go last."""
    with TemporaryDirectory() as scratch:
        draft = Path(scratch)
        yield draft
        run.log_files(draft)
        if folder:
            with results_lease(folder):
                for file in sorted(draft.iterdir(), key=lambda file: file.name == METRICS):
                    if file.is_file():
                        copy_file(file, folder / file.name)


def conclude(
    run: Run, folder: Place | None, report: Report, metrics: Mapping[str, Any], page: Path
) -> None:
    """End a run with its report and metrics. `page` is the copy that Kubeflow's UI shows."""
    report.write(page)
    with publishing(run, folder) as draft:
        copyfile(page, draft / REPORT)
        write_json(draft / METRICS, {**metrics, "run_id": run.id})
        (draft / "figures").mkdir()
        for name, figure in report.figures().items():
            (draft / "figures" / name).write_bytes(figure.image)
    run.end("FINISHED")
