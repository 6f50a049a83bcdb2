"""A test set's metrics with their intervals: overall, and by count, site and class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wildtally.evaluation.bootstrap import Estimates, Floats, estimate
from wildtally.evaluation.metrics import (
    average_precision,
    count_terms,
    match_rates,
    metrics_of_sums,
    point_metrics,
)
from wildtally.inference.peaks import Detections
from wildtally.labels.matching import hits_by_score

_BIN_STARTS = [0, 1, 5, *(step * 10**power for power in range(1, 12) for step in (1, 2, 5))]


def score_counts(
    samples: pd.DataFrame, *, by_class: Mapping[str, tuple[ArrayLike, ArrayLike]], seed: int
) -> dict[str, Any]:
    def scored(part: pd.DataFrame, weights: ArrayLike | None = None) -> Estimates:
        terms = count_terms(part["truth"], part["predicted"], weights)
        estimates = estimate(terms, pd.factorize(part["group"])[0], metrics_of_sums, seed=seed)
        # The totals describe the test set. They are not estimates of anything beyond it.
        del estimates["intervals"]["total_truth"], estimates["intervals"]["total_predicted"]
        return {**estimates, "n": len(part)}

    test = scored(samples)
    bins = np.digitize(samples["truth"], _BIN_STARTS[1:])
    sites = samples.groupby("site") if (samples["site"] != "").any() else []
    return {
        "test": test,
        "intervals": test.pop("intervals"),
        "weighted": scored(samples, samples["weight"]),
        "by_count": {_bin_name(index): scored(part) for index, part in samples.groupby(bins)},
        "by_site": {site: scored(part) for site, part in sites},
        "by_class": {
            name: scored(samples.assign(truth=np.asarray(truth), predicted=np.asarray(predicted)))
            for name, (truth, predicted) in by_class.items()
        },
    }


def _bin_name(index: int) -> str:
    return f"{_BIN_STARTS[index]}-{_BIN_STARTS[index + 1] - 1}" if index else "0"


_SCORE_BINS = 64


@dataclass(frozen=True)
class ScoredSample:
    """An image, or a block of a scene, with its labels and the model's detections."""

    group: str
    site: str
    radius_px: float
    truth: pd.DataFrame  # x, y, class
    clicks: pd.DataFrame  # x, y, observer, class
    observers: tuple[str, ...]  # All who looked, whether or not they marked anything.
    detections: Detections  # Down to a score well below the threshold.


@dataclass(frozen=True)
class Matched:
    """Which of one sample's detections are hits against one set of true points."""

    sample: ScoredSample
    hits: NDArray[np.bool_]
    n_truth: int


def xy_of(points: pd.DataFrame) -> Floats:
    return np.column_stack([points["x"], points["y"]]).astype(np.float64)


def match_sample(sample: ScoredSample, truth: pd.DataFrame) -> Matched:
    found = sample.detections
    hits = hits_by_score(xy_of(truth), found.xy, found.scores, sample.radius_px)
    return Matched(sample, hits, len(truth))


def pooled(matches: Sequence[Matched]) -> tuple[NDArray[np.bool_], NDArray[np.float32], int]:
    """The hits, the scores and the number of true points of several samples together."""
    return (
        np.concatenate([np.empty(0, bool), *(one.hits for one in matches)]),
        np.concatenate([np.empty(0, "f4"), *(one.sample.detections.scores for one in matches)]),
        sum(one.n_truth for one in matches),
    )


def by_site(matches: Sequence[Matched]) -> dict[str, list[Matched]]:
    sites: dict[str, list[Matched]] = {}
    for one in matches:
        sites.setdefault(one.sample.site, []).append(one)
    return dict(sorted(sites.items()))


def score_points(
    matches: Sequence[Matched], *, threshold: float, classes: Sequence[str], seed: int
) -> dict[str, Any]:
    def scored(part: Sequence[Matched]) -> Estimates:
        return estimate_points(part, threshold=threshold, seed=seed)

    test = scored(matches)
    sites = by_site(matches)
    return {
        "test": {name: test[name] for name in test["intervals"]},
        "intervals": test["intervals"],
        "by_site": {site: scored(part) for site, part in sites.items() if any(sites)},
        "by_class": {
            name: scored([_match_class(one.sample, index, name) for one in matches])
            for index, name in enumerate(classes)
            if len(classes) > 1
        },
    }


def estimate_points(matches: Sequence[Matched], *, threshold: float, seed: int) -> Estimates:
    hits, scores, n_truth = pooled(matches)
    exact = point_metrics(hits, scores, n_truth, threshold)
    # Average precision is not a sum over samples, but tallies in bins of score are.
    edges = np.quantile(scores[hits] if hits.any() else [0], np.linspace(1, 0, _SCORE_BINS))
    cuts = np.append(threshold, edges).astype(scores.dtype)
    terms = np.array([_tallies(one, cuts) for one in matches]).reshape(-1, 1 + 2 * len(cuts))
    groups = [one.sample.group for one in matches]
    binned = estimate(terms, groups, _metrics_of_sums, seed=seed)
    shifted = np.add(binned["intervals"]["ap"], exact["ap"] - binned["ap"])
    intervals = {**binned["intervals"], "ap": shifted.clip(0, 1).tolist()}
    return {**exact, "n_truth": n_truth, "intervals": intervals}


def _tallies(one: Matched, cuts: NDArray[np.float32]) -> Floats:
    """The number of true points, then the hits at each cut, then the detections at each cut."""
    scores = one.sample.detections.scores
    found, kept = (
        len(part) - np.searchsorted(np.sort(part), cuts) for part in (scores[one.hits], scores)
    )
    return np.concatenate([[one.n_truth], found, kept], dtype=np.float64)


def _metrics_of_sums(sums: Floats) -> dict[str, Floats]:
    n_truth = sums[..., 0]
    found, kept = np.split(sums[..., 1:], 2, axis=-1)
    return {
        **match_rates(found[..., 0], kept[..., 0], n_truth),
        "ap": average_precision(found[..., 1:], kept[..., 1:], n_truth),
    }


def _match_class(sample: ScoredSample, index: int, name: str) -> Matched:
    found = sample.detections
    own = found[found.classes == index]
    return match_sample(
        replace(sample, detections=own), sample.truth[sample.truth["class"] == name]
    )
