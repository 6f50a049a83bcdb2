"""A Kubeflow run and its MLflow run each link to the other."""

import os

from wildtally.tracking.connection import connect
from wildtally.tracking.variables import KUBEFLOW_RUN, KUBEFLOW_UI, MLFLOW_UI


def kubeflow_tags() -> dict[str, str]:
    """For the MLflow run that this step opens. MLflow shows the note on the run's page."""
    if not (run_id := os.environ.get(KUBEFLOW_RUN)):
        return {}
    link = _link(f"Kubeflow run {run_id}", KUBEFLOW_UI, f"runs/details/{run_id}")
    return {"wildtally.kubeflow_run": run_id, "mlflow.note.content": link}


def mlflow_link(run_id: str) -> str:
    """Markdown, for Kubeflow's UI."""
    with connect() as client:
        run = client.get_run(run_id).info
    page = f"experiments/{run.experiment_id}/runs/{run_id}"
    return _link(f"MLflow run {run.run_name} ({run_id})", MLFLOW_UI, page)


def errors_of(kubeflow_run: str) -> list[str]:
    """What the failed steps of a Kubeflow run said, the latest MLflow run's first."""
    with connect() as client:
        experiments = [one.experiment_id for one in client.search_experiments()]
        runs = client.search_runs(experiments, f"tags.`wildtally.kubeflow_run` = '{kubeflow_run}'")
    return [error for run in runs if (error := run.data.tags.get("wildtally.error"))]


def _link(text: str, variable: str, page: str) -> str:
    address = os.environ.get(variable, "").rstrip("/")
    return f"[{text}]({address}/#/{page})" if address else text
