"""What the first step of a pipeline does beside its own work."""

import os
from pathlib import Path

from wildtally.errors import WildtallyError
from wildtally.kubeflow.pods import in_pod
from wildtally.storage.files import write_text
from wildtally.storage.outages import patient
from wildtally.storage.workspace import STORE_VARIABLE
from wildtally.tracking.links import mlflow_link
from wildtally.tracking.variables import TRACKING_URI


def require_shared_services() -> None:
    """A pod's own disk, where a laptop would keep all this, is gone when its step ends."""
    unset = [name for name in (TRACKING_URI, STORE_VARIABLE) if not os.environ.get(name)]
    if unset and in_pod():
        raise WildtallyError(
            f"the ConfigMap `wildtally` of this namespace does not give {' or '.join(unset)}: "
            "install the wildtally chart in the namespace where the pipelines run"
        )


def require_shared_database() -> None:
    """For a study that will be searched."""
    if not in_pod():
        return
    from wildtally.training.search.connecting import database_url
    from wildtally.training.search.databases import DATABASE_VARIABLE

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
