import math

import pytest

import wildtally
from tests.typed import assert_typed
from wildtally.reports.crossval import Fold, assess_folds

pytestmark = pytest.mark.filterwarnings("error")


def detector(site, ap, *, labels="majority", repeat=0):
    observers = {"ana": {"f1": 0.6}, "ben": {"f1": 0.8}}
    metrics = {
        "test": {"f1": ap, "precision": ap, "recall": ap, "ap": ap},
        "intervals": {"ap": [None, None]},
        "human_range": {site: {"model_f1": ap, "low": 0.6, "high": 0.8, "observers": observers}},
    }
    return Fold(site, labels, repeat, metrics)


def counter(site, mae, bias):
    test = {"mae": mae, "rmse": mae, "r2": None, "total_bias": bias, "n": 3}
    return Fold(site, "", 0, {"test": test, "intervals": {"mae": [mae - 1, mae + 1]}})


@pytest.fixture(scope="module")
def islands():
    return assess_folds(
        [
            detector("north", 0.5),
            detector("north", 0.9, repeat=1),
            detector("south", 0.4),
            detector("north", 0.1, labels="$\\ana$"),
            detector("south", 0.2, labels="$\\ana$"),
        ]
    ).metrics


def test_sites_weigh_the_same_however_many_repeats_they_have(islands):
    assert islands["map"] == islands["test"]["ap"] == pytest.approx(0.55)


def test_the_metrics_have_the_declared_keys(islands):
    assert_typed(wildtally.crossval, islands)


def test_sets_of_training_labels_are_kept_apart(islands):
    assert [means["ap"] for means in islands["by_labels"].values()] == pytest.approx([0.55, 0.15])
    assert len(islands["folds"]) == 5


def test_a_verdict_is_on_the_mean_of_the_repeats(islands):
    verdicts = {site: result["verdict"] for site, result in islands["human_range"].items()}
    assert verdicts == {"north": "within", "south": "below"}


def test_undefined_figures_are_left_out_of_the_mean_of_many_sites():
    folds = [counter(f"site {n}", 2.0, 0.1 if n else None) for n in range(40)]
    assessment = assess_folds(folds)
    expected = {"mae": 2, "rmse": 2, "r2": math.nan, "total_bias": 0.1}
    assert assessment.metrics["test"] == pytest.approx(expected, nan_ok=True)
    assert assessment.metrics["by_site"]["site 0"]["intervals"] == {"mae": [1, 3]}
    assert "map" not in assessment.metrics


@pytest.mark.parametrize("fold", [counter("bare", 0.0, None), detector("bare", None)])
def test_a_site_with_no_animals_still_gives_a_report(fold):
    assessment = assess_folds([fold])
    assert "nan" not in repr([assessment.headlines, assessment.sections])
