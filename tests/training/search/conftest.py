import functools
import uuid
from dataclasses import replace

import pytest

from wildtally.study.settings import Study
from wildtally.tracking.client import connect
from wildtally.tracking.runs import Run


@pytest.fixture(scope="session")
def searched(tiny_data):
    """`searched(survey, trials=3)` is split data with that search, under a name of its own."""
    split = functools.cache(tiny_data)

    def make(survey="seals", *overrides, **search):
        data = split(survey, *overrides)
        written = {"name": f"search {uuid.uuid4().hex[:6]}", "search": search}
        study = Study.model_validate(data.dataset.study.model_dump() | written)
        return replace(data, dataset=replace(data.dataset, study=study))

    return make


@pytest.fixture
def parent():
    return Run.start(uuid.uuid4().hex, pipeline="train")


@pytest.fixture
def children(parent):
    """Lists the runs that are nested in `parent`, oldest first."""

    def find():
        with connect() as client:
            experiment = client.get_run(parent.id).info.experiment_id
            nested = f"tags.`mlflow.parentRunId` = '{parent.id}'"
            return client.search_runs([experiment], nested, order_by=["start_time"])

    return find
