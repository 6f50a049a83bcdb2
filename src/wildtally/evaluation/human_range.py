"""Whether the model agrees with the observers as well as they agree with each other."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from wildtally.evaluation.bootstrap import Floats
from wildtally.evaluation.metrics import match_rates
from wildtally.evaluation.scores import Matched, ScoredSample, match_sample, xy_of
from wildtally.labels.consensus import ground_truth
from wildtally.labels.matching import match

CONSENSUS_RULES = ("majority", "union", "intersection")


@dataclass(frozen=True)
class ObservedSite:
    """A site's samples that several observers looked at."""

    # The model against each consensus, and against each observer.
    matches: dict[str, list[Matched]]
    # The f1, precision and recall of each observer, taking each other one as the truth.
    pairs: list[dict[str, float]]
    human_range: dict[str, Any]


def observed_sites(samples: Sequence[ScoredSample], *, threshold: float) -> dict[str, ObservedSite]:
    sites = defaultdict(list)
    for sample in samples:
        if len(sample.observers) > 1:
            sites[sample.site].append(sample)
    return {
        site: ObservedSite(_matches(part), _pairs(part), _human_range(part, threshold))
        for site, part in sorted(sites.items())
    }


def verdict(model_f1: float, low: float, high: float) -> str:
    """Where the model stands against the observers' lowest and highest F1.

    >>> verdict(0.7, 0.7, 0.8), verdict(0.6, 0.7, 0.8), verdict(0.6, math.nan, math.nan)
    ('within', 'below', 'unknown')
    """
    if math.isnan(model_f1 + low + high):
        return "unknown"
    # A mean of equal figures can differ from them by rounding.
    return "below" if model_f1 < low - 1e-9 else "above" if model_f1 > high + 1e-9 else "within"


def _matches(samples: Sequence[ScoredSample]) -> dict[str, list[Matched]]:
    matches = defaultdict(list)
    for sample in samples:
        for rule in dict.fromkeys((*CONSENSUS_RULES, *sorted(sample.observers))):
            truth = ground_truth(sample.clicks, sample.observers, rule, sample.radius_px)
            matches[rule].append(match_sample(sample, truth))
    return dict(matches)


def _pairs(samples: Sequence[ScoredSample]) -> list[dict[str, float]]:
    tallies: dict[tuple[str, str], Floats] = defaultdict(lambda: np.zeros(3))
    for sample in samples:
        marks = _marks(sample)
        for first, second in permutations(sorted(marks), 2):
            tallies[first, second] += _tally(marks[first], marks[second], sample.radius_px)
    return [_rates(tally) for tally in tallies.values()]


def _human_range(samples: Sequence[ScoredSample], threshold: float) -> dict[str, Any]:
    """Score each observer, and the model, against the majority of the other observers.

    An observer scored against a consensus that holds their own vote would be flattered.
    """
    people: dict[str, Floats] = defaultdict(lambda: np.zeros(3))
    model: dict[str, Floats] = defaultdict(lambda: np.zeros(3))
    for sample in samples:
        detected = sample.detections.xy[sample.detections.scores >= threshold]
        for observer, marks in _marks(sample).items():
            others = [other for other in sample.observers if other != observer]
            truth = xy_of(ground_truth(sample.clicks, others, "majority", sample.radius_px))
            people[observer] += _tally(truth, marks, sample.radius_px)
            model[observer] += _tally(truth, detected, sample.radius_px)
    observers = {
        name: {**_rates(people[name]), "model_f1": _rates(model[name])["f1"]}
        for name in sorted(people)
    }
    table = pd.DataFrame(observers.values())
    standing = {
        "model_f1": float(table["model_f1"].mean()),
        "low": float(table["f1"].min()),
        "high": float(table["f1"].max()),
    }
    return {"verdict": verdict(**standing), **standing, "observers": observers}


def _marks(sample: ScoredSample) -> dict[str, Floats]:
    xy, observer = xy_of(sample.clicks), sample.clicks["observer"].to_numpy()
    return {name: xy[observer == name] for name in sample.observers}


def _tally(truth: Floats, marks: Floats, radius_px: float) -> tuple[int, int, int]:
    return len(match(truth, marks, radius_px)[0]), len(marks), len(truth)


def _rates(tally: Floats) -> dict[str, float]:
    return {name: float(value) for name, value in match_rates(*tally).items()}
