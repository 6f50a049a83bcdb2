import uuid
from dataclasses import replace
from shutil import copytree

import pytest

from wildtally.models.bundle import Bundle
from wildtally.study.settings import Gate
from wildtally.tasks.registry import task_for
from wildtally.tracking.registration import register
from wildtally.tracking.runs import Run


class Registry:
    """A registered model of one test's own, with a good and a poor model to put in it."""

    def __init__(self, tiny_model, folder):
        task, self.good = tiny_model("seals")
        _, self.poor = tiny_model("seals", "training={epochs: 1, learning_rate: 0.000001}")
        self.name, self._folder = f"seals {uuid.uuid4().hex[:6]}", folder
        dataset = task.data.dataset
        # On so few images, the bias of the total is mostly chance.
        settings = {"name": self.name, "gate": Gate(max_bias_increase=1)}
        named = replace(dataset, study=dataset.study.model_copy(update=settings))
        self.task = task_for(replace(task.data, dataset=named))

    def add(self, bundle):
        return register(self.name, bundle, run_id=Run.start(self.name, pipeline="train").id)

    def twin(self, bundle, unproven="", **provenance):
        """Another bundle with the same weights."""
        mark = uuid.uuid4().hex
        folder = copytree(bundle.folder, self._folder / mark)
        twin = Bundle(
            folder, bundle.card.model_copy(update={"data_digest": mark, "unproven": unproven})
        )
        twin.describe(bundle.provenance().model_copy(update={"fit_digest": mark, **provenance}))
        return twin


@pytest.fixture
def registry(tiny_model, tmp_path):
    return Registry(tiny_model, tmp_path)
