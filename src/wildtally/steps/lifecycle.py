"""What every step does around its work: open its run, publish its results, fail in the open."""

import math
import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory
from typing import Any

from wildtally.errors import StoreError, WildtallyError, explain
from wildtally.kubeflow.pods import in_pod
from wildtally.progress import Event, emit, note
from wildtally.reports.page import Report
from wildtally.steps.outputs import REPORT_FILES
from wildtally.storage import ownership
from wildtally.storage.files import write_json, write_text
from wildtally.storage.listing import snapshot
from wildtally.storage.paths import AnyPath
from wildtally.storage.retry import patient
from wildtally.storage.workspace import METRICS, REPORT, STORE_VARIABLE, results_of, store
from wildtally.tracking.environment import TRACKING_URI
from wildtally.tracking.runs import (
    Run,
    blame,
    has_failed_for_good,
    mlflow_link,
    own_tags,
    reopen_for_retry,
)
from wildtally.training.nodes import RanksLostError


class _Stopped(SystemExit):
    """Kubernetes says the same to a pod that is cancelled as to one that is pre-empted."""


def _stop(number: int, _: object) -> None:
    raise _Stopped(128 + number)


@contextmanager
def step(title: str) -> Iterator[None]:
    """A fault that the user can put right ends the step with a message and no traceback."""
    emit(Event("step", title))
    # Left to itself, Lightning answers the signal with status 0, and the step would not be retried.
    before = signal.signal(signal.SIGTERM, _stop)
    try:
        with patient(), snapshot():
            yield
    except (WildtallyError, OSError) as error:
        emit(Event("error", explain(error)))
        raise SystemExit(1) from None
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def failing(run: Run, task: str = "") -> Iterator[Run]:
    """Mark the run as failed if the work does, and as killed if its pod is stopped."""
    try:
        yield run
    except _Stopped:
        run.end("KILLED")
        raise
    except Exception as error:
        # An MLflow that cannot be told must not hide the cause.
        with suppress(WildtallyError):
            final = isinstance(error, WildtallyError) and not isinstance(error, StoreError)
            blame(run, task, str(error), final=final)
        raise


@contextmanager
def step_of(run_id: str, title: str, *, task: str = "") -> Iterator[Run]:
    """`task` tells apart the steps of a run that have one title. Kubeflow may retry any."""
    with step(title), failing(Run(run_id), task or title) as run:
        reopen_for_retry(run, task or title)
        yield run


@contextmanager
def retried_step_of(run_id: str, title: str, *, task: str) -> Iterator[Run]:
    """`task` tells this step from others of the same run."""
    # Kubeflow retries whatever the cause, but a fault in the study would only be met again.
    with suppress(WildtallyError), patient():
        if has_failed_for_good(Run(run_id), task):
            raise SystemExit(1)
    with step_of(run_id, title, task=task) as run:
        try:
            yield run
        except RanksLostError as error:
            # The run stays open, as it would if this process had been the one to be killed.
            note(f"Training stopped: {error}")
            raise SystemExit(1) from None


def begin_pipeline() -> None:
    """On a cluster, check that the chart is there, and close what earlier runs left open."""
    if not in_pod():
        return
    # A pod's own disk, where a laptop would keep all this, is gone when its step ends.
    if unset := [name for name in (TRACKING_URI, STORE_VARIABLE) if not os.environ.get(name)]:
        raise WildtallyError(
            f"the ConfigMap `wildtally` of this namespace does not give {' or '.join(unset)}: "
            "install the wildtally chart in the namespace where the pipelines run"
        )
    from wildtally.kubeflow.abandoned import close_from_pod

    close_from_pod()


def require_shared_database() -> None:
    """For a study that will be searched."""
    if not in_pod():
        return
    from wildtally.training.search.database import DATABASE_VARIABLE, database_url

    if not database_url():
        raise WildtallyError(
            "on a cluster, a search keeps its trials in PostgreSQL: put its address under the key "
            f"{DATABASE_VARIABLE} in the Secret that `secret` names, or set `search=false`"
        )


def link_to_run(run_id: str, page: Path) -> str:
    """Write the page that Kubeflow's UI shows, and pass the id on."""
    with patient():
        write_text(page, mlflow_link(run_id))
    return run_id


def output_folder(pipeline: str, study_name: str, output_uri: str) -> AnyPath | None:
    """A blank `output_uri` means a folder in the store, if there is one."""
    if not (output_uri or store()):
        return None
    folder = results_of(pipeline, study_name, output_uri, under=store())
    require_lasting(folder, "`output_uri`", "give an s3:// folder, or leave it blank")
    return folder


def output_of(run: Run, study_name: str, output_uri: str) -> AnyPath | None:
    """For a step that several pipelines share."""
    return output_folder("" if output_uri else own_tags(run)["pipeline"], study_name, output_uri)


def require_lasting(folder: AnyPath, setting: str, cure: str) -> None:
    if isinstance(folder, Path) and in_pod():
        raise WildtallyError(
            f"{setting} is {folder}, on a pod's own disk, which is gone when its step ends: {cure}"
        )


@contextmanager
def publishing(
    run: Run, folder: AnyPath | None = None, output: ownership.Output | None = None
) -> Iterator[Path]:
    """Give a folder to write in. All of it goes to the run, and the output's files to `folder`."""
    with TemporaryDirectory() as scratch:
        yield Path(scratch)
        run.log_files(Path(scratch))
        if folder and output:
            with ownership.publishing(folder, output) as draft:
                for name in output.claims:
                    copyfile(Path(scratch, name), draft / name)


def conclude(
    run: Run, folder: AnyPath | None, report: Report, metrics: Mapping[str, Any], page: Path
) -> None:
    """End a run with its report and metrics. `page` is the copy that Kubeflow's UI shows."""
    report.write(page)
    with publishing(run, folder, REPORT_FILES) as draft:
        copyfile(page, draft / REPORT)
        write_json(draft / METRICS, {**metrics, "run_id": run.id})
        (draft / "figures").mkdir()
        for name, figure in report.figures().items():
            (draft / "figures" / name).write_bytes(figure.image)
    run.end("FINISHED")


def for_kubeflow(figures: Mapping[str, float | None]) -> dict[str, float]:
    """Kubeflow's launcher fails a step that reports NaN or null, such as R² of equal counts."""
    return {name: it for name, it in figures.items() if it is not None and math.isfinite(it)}
