from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from wildtally.evaluation.human_range import observed_sites
from wildtally.evaluation.scores import ScoredSample
from wildtally.inference.peaks import Detections
from wildtally.reports.assessment import assess_counts, assess_points
from wildtally.reports.page import Report

pytestmark = pytest.mark.filterwarnings("error")


def points_at(spots):
    """Spots are numbered along a line, too far apart to be confused."""
    return pd.DataFrame({"x": 10.0 * np.array(spots), "y": 0.0, "class": ""})


def sample_of(truth, detected, *, scores=0.9, marks=None, group="g", site=""):
    marks = marks or {"": truth}
    clicks = pd.concat(points_at(spots).assign(observer=name) for name, spots in marks.items())
    xy = points_at(detected)[["x", "y"]].to_numpy() + 1
    found = Detections(xy, np.full(len(xy), scores, np.float32), np.zeros(len(xy), int))
    return ScoredSample(group, site, 3.0, points_at(truth), clicks, tuple(marks), found)


def assessed(*samples, classes=("",)):
    return assess_points(samples, threshold=0.5, classes=classes, seed=0)


def standing(*samples):
    return observed_sites(samples, threshold=0.5)[""].human_range


def test_points_match_only_within_their_own_image():
    north = sample_of([1, 2, 3], [1, 2, 3, 4], scores=[0.9, 0.8, 0.2, 0.7], site="north")
    south = sample_of([4], [], group="h", site="south")
    metrics = assessed(north, south).metrics
    expected = {"f1": 4 / 7, "precision": 2 / 3, "recall": 1 / 2, "ap": (1 + 1 + 3 / 4) / 4}
    assert metrics["test"] == pytest.approx(expected)
    assert [site["recall"] for site in metrics["by_site"].values()] == [2 / 3, 0]
    assert "human_range" not in metrics


def test_intervals_hold_their_figures():
    random = np.random.default_rng(0)
    samples = [
        sample_of(range(20), random.permutation(26)[:22], scores=random.random(22), group=str(n))
        for n in range(25)
    ]
    metrics = assessed(*samples).metrics
    for name, value in metrics["test"].items():
        low, high = metrics["intervals"][name]
        assert value - 0.1 < low < value < high < value + 0.1


def test_the_wrong_class_is_a_hit_overall_and_a_miss_for_the_class():
    sample = sample_of([1, 2], [1, 2])
    sample = replace(sample, truth=sample.truth.assign(**{"class": ["cow", "pup"]}))
    metrics = assessed(sample, classes=["cow", "pup"]).metrics
    assert metrics["test"]["f1"] == 1
    assert metrics["by_class"]["cow"]["precision"] == 0.5
    assert metrics["by_class"]["pup"]["recall"] == 0


MARKS = {"ana": [1, 2, 3, 4], "ben": [1, 2, 3, 5], "cy": [1, 2, 3, 4, 6], "di": [1, 2, 7, 8]}


def test_an_observer_has_no_vote_in_the_truth_that_scores_them():
    ana = standing(sample_of([], [1, 2, 3], marks=MARKS))["observers"]["ana"]
    # Spot 4 is in the majority of all four only through ana's own click.
    assert (ana["precision"], ana["recall"], ana["model_f1"]) == (0.75, 1, 1)


@pytest.mark.parametrize(
    ("detected", "verdict"), [([1, 2, 3, 4], "above"), ([1, 2], "within"), ([9], "below")]
)
def test_the_verdict_places_the_model_among_the_observers(detected, verdict):
    assert standing(sample_of([], detected, marks=MARKS))["verdict"] == verdict


def test_an_observer_is_scored_only_where_they_looked():
    shared = sample_of([], [1], marks={"ana": [1], "ben": [1], "cy": []})
    without_ben = sample_of([], [2], marks={"ana": [2], "cy": [2]})
    observers = standing(shared, without_ben)["observers"]
    assert (observers["ben"]["recall"], observers["cy"]["recall"]) == (1, 0.5)


def test_every_ground_truth_is_scored_whatever_the_sites_are_called():
    names = ["$\\bad$", "<b>", "南島\x07", "long" * 60, "_x"]
    assessment = assessed(*(sample_of([1], [1, 2, 3], marks=MARKS, site=name) for name in names))
    sizes = {rule: part["n_truth"] for rule, part in assessment.metrics["by_ground_truth"].items()}
    expected = {"majority": 4, "union": 8, "intersection": 2, "ana": 4, "ben": 4, "cy": 5, "di": 4}
    assert sizes == {rule: size * len(names) for rule, size in expected.items()}
    assert set(assessment.metrics["human_range"]) == set(names)
    assert len(Report(title="", sections=assessment.sections).figures()) == 3


@pytest.mark.parametrize(
    "sample",
    [
        sample_of([1], []),
        sample_of([], [1]),
        sample_of([1], [1], scores=0.1),
        sample_of([], [], marks={"ana": [], "ben": []}),
    ],
    ids=["no detections", "no animals", "all under the threshold", "observers saw nothing"],
)
def test_a_degenerate_test_set_still_gives_a_report(sample):
    assessment = assessed(sample)
    assert not assessment.metrics["test"]["f1"] > 0
    assert "nan" not in repr([assessment.headlines, assessment.sections])


def test_merging_keeps_both_sets_of_figures_with_points_first():
    points = assessed(sample_of([1, 2], [], site="north"))
    row = {"group": "g", "site": "north", "weight": 1, "truth": 2, "predicted": 0}
    counts = assess_counts(pd.DataFrame([row]), by_class={}, seed=0)
    for merged in (points.merged(counts), counts.merged(points)):
        assert merged.headlines == points.headlines + counts.headlines
        assert {"f1", "mae"} <= merged.metrics["test"].keys()
        assert {"f1", "mae"} <= merged.metrics["by_site"]["north"]["intervals"].keys()
