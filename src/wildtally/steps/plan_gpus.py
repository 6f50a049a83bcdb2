"""A task's GPUs are set before it starts, and only the study knows whether it will use them."""

from pathlib import Path

from wildtally.study.loading import study_of


def plan_gpus(data: Path, gpus: int) -> int:
    return gpus if study_of(data).training.nodes == 1 else 0
