"""A study's ledger of splits lies in one of its runs, which a tag on the experiment names."""

from mlflow.artifacts import load_text

from wildtally.datasets.splits import Ledger
from wildtally.tracking.client import connect, retry_mlflow
from wildtally.tracking.runs import Run

_LEDGER = "split/ledger.json"
_LEDGER_TAG = "wildtally.ledger_run"


def read_ledger(experiment: str) -> Ledger:
    with connect() as client:
        found = client.get_experiment_by_name(experiment)
        if not (holder := found and found.tags.get(_LEDGER_TAG)):
            return Ledger()
        uri = f"{client.get_run(holder).info.artifact_uri}/{_LEDGER}"
        return Ledger.model_validate_json(retry_mlflow(lambda: load_text(uri)))


def record_ledger(run: Run, ledger: Ledger) -> None:
    with connect() as client:
        client.log_text(run.id, ledger.model_dump_json(), _LEDGER)
        experiment_id = client.get_run(run.id).info.experiment_id
        client.set_experiment_tag(experiment_id, _LEDGER_TAG, run.id)
