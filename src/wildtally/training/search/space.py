"""The settings that a search varies, and TPE's proposal of which to try next."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from importlib.resources import files
from itertools import product
from typing import Any

import numpy as np
import optuna
import yaml
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from wildtally.datasets.dataset import Dataset
from wildtally.errors import WildtallyError
from wildtally.reports.page import short_name, shown
from wildtally.study.search import Range, Search, changed
from wildtally.study.settings import Study

# A value for each of some dotted names. A choice is JSON, since Optuna stores only scalars.
Params = dict[str, Any]

_LABELS, _ENCODER = "training.labels", "model.encoder"


@dataclass(frozen=True)
class Space:
    distributions: dict[str, BaseDistribution]
    own: dict[str, Any]
    """The study's own settings, which may lie outside the space."""

    def own_params(self) -> Params:
        params: Params = {}
        for name, distribution in self.distributions.items():
            value = self.own[name]
            match distribution:
                case CategoricalDistribution(choices=choices) if json.dumps(value) in choices:
                    params[name] = json.dumps(value)
                case FloatDistribution(low=low, high=high) | IntDistribution(low=low, high=high):
                    if isinstance(value, int | float) and low <= value <= high:
                        params[name] = value
        return params

    def settings(self, params: Params) -> dict[str, Any]:
        """A value for every searched setting: the study's own, where `params` has none."""
        given = {name: json.loads(it) if isinstance(it, str) else it for name, it in params.items()}
        return self.own | given


def describe(settings: Mapping[str, Any]) -> str:
    """
    >>> describe({"training.loss": "mse", "training.learning_rate": 0.00123456})
    'loss mse, learning_rate 0.00123'
    """
    return ", ".join(f"{short_name(name)} {shown(value)}" for name, value in settings.items())


def space_of(dataset: Dataset, search: Search) -> Space:
    study = dataset.study
    spaces = yaml.safe_load((files("wildtally.study") / "recipes/search.yaml").read_bytes())
    usual = Search(space=spaces[study.model.network]).space
    if not (dataset.images["observers"].map(len) > 1).any():
        # With one observer, every set of labels is the same.
        usual.pop(_LABELS, None)
    if study.model.start_from:
        usual.pop(_ENCODER)
    for name, dimension in usual.items():
        if isinstance(dimension, list):
            usual[name] = [*dimension, _value(study, name)]
    distributions = {
        name: _distribution(study, name, dimension)
        for name, dimension in (usual | search.space).items()
        if dimension != "fixed"
    }
    if not distributions:
        raise WildtallyError("every setting in `search.space` is fixed: free one, or drop `search`")
    return Space(distributions, {name: _value(study, name) for name in distributions})


def _distribution(study: Study, name: str, dimension: Range | list[Any]) -> BaseDistribution:
    def checked(value: Any) -> Any:
        return _value(changed(study, {name: value}), name)

    if isinstance(dimension, Range):
        low, high = checked(dimension.low), checked(dimension.high)
        if isinstance(low, int):
            return IntDistribution(low, high, log=dimension.log)
        return FloatDistribution(low, high, log=dimension.log)
    return CategoricalDistribution(list(dict.fromkeys(json.dumps(checked(it)) for it in dimension)))


def _value(study: Study, name: str) -> Any:
    if name == _LABELS:
        return study.training.labels or study.ground_truth
    return reduce(dict.__getitem__, name.split("."), study.model_dump(mode="json"))


# Optuna's ten would leave TPE only half of a usual search.
_RANDOM_TRIALS = 6
_DRAWS = 10


def propose(space: Space, earlier: Sequence[FrozenTrial], *, seed: int) -> Params | None:
    """None if all of the space has been tried. The answer depends only on the arguments."""
    # A seed for each trial, or else each worker and each rerun would repeat the same draws.
    trial_seed = int(np.random.SeedSequence([seed, len(earlier)]).generate_state(1)[0])
    sampler = optuna.samplers.TPESampler(seed=trial_seed, n_startup_trials=_RANDOM_TRIALS)
    # A draw is final in the study that it is made in, so draw in a copy.
    copy = optuna.create_study(sampler=sampler)
    copy.add_trials(earlier)
    tried = [trial.params for trial in earlier]
    for _ in range(_DRAWS):
        trial = copy.ask(space.distributions)
        if trial.params not in tried:
            return trial.params
        copy.tell(trial, state=TrialState.FAIL)
    axes = [_steps(distribution, len(tried) + 1) for distribution in space.distributions.values()]
    grid = (dict(zip(space.distributions, values, strict=True)) for values in product(*axes))
    return next((params for params in grid if params not in tried), None)


def _steps(distribution: BaseDistribution, most: int) -> Sequence[Any]:
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices
    # A range of real numbers does not give the same draw twice.
    assert isinstance(distribution, IntDistribution)
    return range(distribution.low, distribution.high + 1)[:most]
