"""The implementation of each task, by its name."""

from wildtally.datasets.dataset import SplitData
from wildtally.tasks.base import Task
from wildtally.tasks.detection.task import Detection
from wildtally.tasks.regression.task import Regression

_TASKS: dict[str, type[Regression | Detection]] = {"regression": Regression, "detection": Detection}


def task_for(data: SplitData) -> Task:
    return _TASKS[data.dataset.study.task](data)
