"""MLflow's UI on this machine."""

import os
import sys

from wildtally.errors import WildtallyError
from wildtally.progress import note
from wildtally.storage.processes import tethered
from wildtally.storage.workspace import workspace

PORT = 5000


def ui(*, port: int = PORT) -> None:
    """Serve the runs and models on loopback, until interrupted."""
    from wildtally.tracking.client import connect, tracking_uri

    uri = tracking_uri()
    if uri.startswith(("http://", "https://")):
        note("MLFLOW_TRACKING_URI names a server, which has the UI: open that address")
        return
    with connect():
        note(f"MLflow is starting at http://127.0.0.1:{port}; Ctrl-C stops it")
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    environment = {
        **os.environ,
        "MLFLOW_BACKEND_STORE_URI": uri,
        # The job runner, which we do not use, takes 2 GB.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    options = ["--workers", "1", "--no-serve-artifacts", "--uvicorn-opts", "--log-level warning"]
    log = workspace("logs") / "ui.txt"
    with tethered([*command, *options], environment=environment, log=log) as server:
        if server.wait() > 0:
            raise WildtallyError(
                f"MLflow stopped, as {log} tells. If port {port} is in use, choose another "
                "with --port"
            )
