import json
import secrets
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from infra.programs import Server, free_port
from infra.services.postgresql import PostgreSQL
from infra.services.s3 import S3
from infra.services.tracking import MLflow

BUCKET = STEPS_USER = "wildtally"
_PASSWORDS = "postgres", "mlflow", "optuna", "s3", "admin", "steps", "flask"


class Platform:
    """All three services. Data, ports and passwords stay in `folder` for the next time."""

    def __init__(self, folder: Path) -> None:
        settings = _settings(folder / "settings.json")
        ports = settings["ports"]
        self.passwords: dict[str, str] = settings["passwords"]
        self.postgresql = PostgreSQL(
            folder / "postgresql", ports["postgresql"], self.passwords["postgres"]
        )
        self.s3 = S3(folder / "s3", ports["s3"], self.passwords["s3"])
        variables = {
            **self.s3.environment(),
            "MLFLOW_BACKEND_STORE_URI": f"postgresql://mlflow@{self._database('mlflow')}",
            "PGPASSWORD": self.passwords["mlflow"],
            "MLFLOW_ARTIFACTS_DESTINATION": f"s3://{BUCKET}/mlflow",
            "CREATE_BUCKET": BUCKET,
            "MLFLOW_AUTH_ADMIN_PASSWORD": self.passwords["admin"],
            "MLFLOW_FLASK_SERVER_SECRET_KEY": self.passwords["flask"],
            "STEPS_USERNAME": STEPS_USER,
            "STEPS_PASSWORD": self.passwords["steps"],
        }
        self.mlflow = MLflow(folder / "mlflow", ports["mlflow"], variables)
        self.servers: tuple[Server, ...] = self.postgresql, self.s3, self.mlflow

    def environment(self) -> dict[str, str]:
        """What the chart's ConfigMap and Secret give a step."""
        search = f"postgresql://optuna:{self.passwords['optuna']}@{self._database('optuna')}"
        return {
            "MLFLOW_TRACKING_URI": self.mlflow.url,
            "MLFLOW_TRACKING_USERNAME": STEPS_USER,
            "MLFLOW_TRACKING_PASSWORD": self.passwords["steps"],
            "WILDTALLY_MLFLOW_URL": self.mlflow.url,
            "WILDTALLY_STORE": f"s3://{BUCKET}/store",
            "WILDTALLY_SEARCH_DATABASE": search,
            **self.s3.environment(),
        }

    def start(self) -> None:
        with ExitStack() as undo:
            undo.callback(self.stop)
            self.postgresql.start()
            for name in ("mlflow", "optuna"):
                self.postgresql.provide(name, self.passwords[name])
            self.s3.start()
            self.mlflow.start()
            undo.pop_all()

    def stop(self) -> None:
        with ExitStack() as stopping:
            for server in self.servers:
                stopping.callback(server.stop)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _database(self, name: str) -> str:
        return f"127.0.0.1:{self.postgresql.port}/{name}"


def _settings(path: Path) -> Any:
    if not path.exists():
        settings = {
            "ports": {name: free_port() for name in ("postgresql", "s3", "mlflow")},
            "passwords": {name: secrets.token_hex(16) for name in _PASSWORDS},
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(json.dumps(settings, indent=2))
    return json.loads(path.read_text())
