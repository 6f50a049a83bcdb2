"""What a pipeline leaves in the user's folder, and where its compiled definition lies."""

from pathlib import Path
from typing import Any

from wildtally.storage.files import read_json
from wildtally.storage.paths import AnyPath
from wildtally.storage.workspace import METRICS, REPORT

MODEL = "model"
REFINEMENT = "refinement.json"
# What the step that takes back recounts says while there is nothing to train on.
WAIT = "wait"


def compiled(pipeline: str) -> Path:
    return Path(__file__).parent / "compiled" / f"{pipeline}.yaml"


def read_results(pipeline: str, folder: AnyPath) -> dict[str, Any]:
    standing: dict[str, Any] = read_json(folder / REFINEMENT) if pipeline == "refine" else {}
    if standing and not standing["trained"]:
        return standing
    return {**read_json(folder / METRICS), **standing, "report": str(folder / REPORT)}
