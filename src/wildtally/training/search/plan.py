"""From split data to the plan of its search, and back to data with other settings."""

from collections.abc import Mapping
from typing import Any

from wildtally.datasets.dataset import SplitData
from wildtally.storage.digests import digest_of
from wildtally.study.search import changed
from wildtally.training.search.space import space_of
from wildtally.training.search.trials import SearchPlan
from wildtally.training.train import fit_digest


def plan_of(data: SplitData) -> SearchPlan:
    study = data.dataset.study
    assert study.search
    space = space_of(data.dataset, study.search)
    # The budget is not in the name, so that a larger one carries on from a smaller.
    digest = digest_of(
        fit_digest(with_settings(data, {})),
        space.distributions,
        study.search.epochs,
        study.search.prune,
    )
    return SearchPlan(f"{study.name}-{digest}", study.search, space, study.seed)


def with_settings(data: SplitData, settings: Mapping[str, Any]) -> SplitData:
    return data.under(changed(data.dataset.study, settings))
