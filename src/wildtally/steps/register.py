"""Give a model its version in the registry."""

from pathlib import Path

from wildtally.datasets.description import study_of
from wildtally.models.bundle import Bundle
from wildtally.steps.failing import step_of
from wildtally.tracking import registering


def register(run_id: str, data: Path, model: Path) -> int:
    with step_of(run_id, "Register"):
        return registering.register(study_of(data).name, Bundle.load(model), run_id=run_id)
