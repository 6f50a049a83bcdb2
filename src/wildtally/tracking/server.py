"""MLflow's UI on this machine."""

import os
import secrets
import sys

from wildtally.arguments import public
from wildtally.errors import WildtallyError
from wildtally.progress import note
from wildtally.storage.processes import tethered
from wildtally.storage.workspace import workspace

PORT = 5000
SECRET_VARIABLE = "WILDTALLY_UI_SECRET"


@public
def ui(*, port: int = PORT) -> None:
    """Serve the runs and models in MLflow's UI on loopback, until interrupted.

    Args:
        port: Where it listens.

    Example:
        wildtally.ui(port=5001)
    """
    from mlflow.server import constants

    from wildtally.tracking.client import is_server, registry_uri, tracking_uri
    from wildtally.tracking.relocation import ARTIFACTS
    from wildtally.tracking.runs import runs_page

    if is_server(tracking_uri()):
        note("MLFLOW_TRACKING_URI names a server, which has the UI: open that address")
        return
    secret = secrets.token_urlsafe()
    link = f"http://127.0.0.1:{port}/?token={secret}{runs_page()}"
    note(f"MLflow is starting. Ctrl-C stops it. Open {link}")
    command = [
        sys.executable,
        "-P",
        "-m",
        "uvicorn",
        "--factory",
        "wildtally.tracking.ui_app:create_app",
    ]
    options = [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
        "--log-level",
        "warning",
    ]
    environment = {
        **os.environ,
        # Not an argument, which every user of the machine could read.
        SECRET_VARIABLE: secret,
        constants.BACKEND_STORE_URI_ENV_VAR: tracking_uri(),
        constants.REGISTRY_STORE_URI_ENV_VAR: tracking_uri()
        if is_server(registry_uri())
        else registry_uri(),
        constants.ARTIFACT_ROOT_ENV_VAR: workspace(ARTIFACTS).as_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    log = workspace("logs") / "ui.txt"
    with tethered([*command, *options], environment=environment, log=log) as server:
        if server.wait() > 0:
            raise WildtallyError(
                f"MLflow stopped, as {log} tells. If port {port} is in use, choose another "
                "with --port"
            )
