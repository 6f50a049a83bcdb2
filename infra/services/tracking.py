import sys
from collections.abc import Mapping
from pathlib import Path

from infra.programs import CHART, Server, answers


class MLflow(Server):
    """Started by the chart's own script, which reads `variables`."""

    def __init__(self, folder: Path, port: int, variables: Mapping[str, str]) -> None:
        super().__init__(folder)
        self.port, self._variables = port, variables
        self.url = f"http://127.0.0.1:{port}"

    def command(self) -> list[str | Path]:
        script = CHART / "files" / "serve_mlflow.py"
        return [sys.executable, script, "--host=127.0.0.1", f"--port={self.port}", "--workers=1"]

    def variables(self) -> dict[str, str]:
        return {**self._variables, "TMPDIR": str(self.folder)}

    def is_ready(self) -> bool:
        return answers(self.port, "/health")
