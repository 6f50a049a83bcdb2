"""How good each round's model is on the validation crops, and whether more labels still help.

A round keeps its points on validation crops that nobody has labelled yet. So every round is judged
on the same crops as the newest, and no earlier model has to be kept.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wildtally.evaluation.bootstrap import Floats, estimate, ratio
from wildtally.imagery.geo import Points
from wildtally.labels.matching import match
from wildtally.storage.formats import Stored

# With fewer, chance alone moves F1 by a tenth.
FEWEST_ANIMALS = 15
_ANIMALS_FOR_A_PLATEAU, _CROPS_FOR_A_PLATEAU = 50, 30
_EARLIER_SHARE = 2 / 3
_LEAST_GAIN, _MOST_HIDDEN_GAIN = 0.01, 0.05


class Round(Stored):
    model: str
    """Its name in the workspace's cache."""
    labels: str
    """A digest of what it learnt from."""
    crops: int
    threshold: float
    found: dict[str, list[tuple[float, float]]]
    """On validation crops, by key."""


@dataclass(frozen=True)
class Truth:
    xy: Points
    radius_px: float
    group: str


@dataclass(frozen=True)
class Score:
    f1: float
    interval: Sequence[float]
    total_bias: float
    crops: int
    animals: int
    flat_since: int | None
    """The number of training crops with which an earlier model was as good."""


def score_rounds(rounds: Sequence[Round], truth: Mapping[str, Truth]) -> Score | None:
    """The newest round's. None while too few animals have been labelled for validation."""
    truth = {key: it for key, it in truth.items() if rounds and key in rounds[-1].found}
    if (animals := sum(len(it.xy) for it in truth.values())) < FEWEST_ANIMALS:
        return None
    groups = [it.group for it in truth.values()]
    terms = _terms(rounds[-1], truth)
    figures = estimate(terms, groups, lambda sums: {"f1": _f1(sums)}, seed=0)
    bias = terms[:, 1].sum() / animals - 1
    flat_since = _flat_since(rounds, truth)
    return Score(figures["f1"], figures["intervals"]["f1"], bias, len(truth), animals, flat_since)


def _flat_since(rounds: Sequence[Round], truth: Mapping[str, Truth]) -> int | None:
    """Half as many labels again brought no gain, and a large one could not have been missed."""
    newest = rounds[-1]
    earlier = [it for it in rounds if it.crops <= _EARLIER_SHARE * newest.crops]
    if not earlier or newest.crops < _CROPS_FOR_A_PLATEAU:
        return None
    shared = {key: it for key, it in truth.items() if key in earlier[-1].found}
    if sum(len(it.xy) for it in shared.values()) < _ANIMALS_FOR_A_PLATEAU:
        return None
    gain = estimate(
        np.hstack([_terms(newest, shared), _terms(earlier[-1], shared)]),
        [it.group for it in shared.values()],
        lambda sums: {"gain": _f1(sums[..., :3]) - _f1(sums[..., 3:])},
        seed=0,
    )
    is_flat = gain["gain"] < _LEAST_GAIN and not gain["intervals"]["gain"][1] >= _MOST_HIDDEN_GAIN
    return earlier[-1].crops if is_flat else None


def _terms(of: Round, truth: Mapping[str, Truth]) -> Floats:
    """For each crop: the matches, the model's points, and the true ones."""
    rows = []
    for key, own in truth.items():
        found = np.reshape(of.found[key], (-1, 2))
        rows.append((len(match(own.xy, found, own.radius_px)[0]), len(found), len(own.xy)))
    return np.array(rows, float)


def _f1(sums: Floats) -> Floats:
    return ratio(2 * sums[..., 0], sums[..., 1] + sums[..., 2])
