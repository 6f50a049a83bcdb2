"""Give a model its version in the registry."""

from pathlib import Path

from wildtally.models.bundle import Bundle
from wildtally.steps.lifecycle import step_of
from wildtally.study.loading import study_of
from wildtally.tracking import registration


def register(run_id: str, data: Path, model: Path) -> int:
    with step_of(run_id, "Register"):
        return registration.register(study_of(data).name, Bundle.load(model), run_id=run_id)
