import numpy as np
import pandas as pd
import pytest

from wildtally.evaluation.metrics import count_metrics
from wildtally.reports.assessment import Assessment, assess_counts
from wildtally.reports.page import Table

pytestmark = pytest.mark.filterwarnings("error")


def samples_of(truth, predicted, **columns):
    defaults = {"group": [f"g{row}" for row in range(len(truth))], "site": "", "weight": 1.0}
    return pd.DataFrame({"truth": truth, "predicted": predicted, **defaults, **columns})


def tables_of(assessment):
    return [block for block in assessment.sections[0].blocks if isinstance(block, Table)]


@pytest.fixture(scope="module")
def survey():
    random = np.random.default_rng(0)
    truth = random.lognormal(1, 2, 200).astype(int)
    predicted = truth * random.uniform(0.6, 1.2, 200) + random.normal(0, 0.3, 200)
    sites = [f"site {row % 40}" for row in range(200)]
    samples = samples_of(truth, predicted, site=sites, weight=1 / (1 + truth))
    samples.index += 1000
    by_class = {"cow": (truth, predicted), "pup": (truth, truth + 1)}
    return samples, assess_counts(samples, by_class=by_class, seed=0)


def test_plain_and_weighted_figures_are_both_given(survey):
    samples, assessment = survey
    plain = count_metrics(samples["truth"], samples["predicted"])
    weighted = count_metrics(samples["truth"], samples["predicted"], samples["weight"])
    assert assessment.metrics["test"] == {**plain, "n": 200}
    assert assessment.metrics["weighted"]["mae"] == weighted["mae"] < plain["mae"]
    assert "Weighted to the archive" in tables_of(assessment)[0].columns


def test_intervals_hold_their_figures(survey):
    metrics = survey[1].metrics
    assert len(metrics["intervals"]) == 5
    for name, (low, high) in metrics["intervals"].items():
        assert low < metrics["test"][name] < high


@pytest.mark.parametrize("parts", ["by_count", "by_site"])
def test_the_parts_add_up_to_the_whole(survey, parts):
    metrics = survey[1].metrics
    for name in ("n", "total_truth", "total_predicted"):
        total = sum(part[name] for part in metrics[parts].values())
        assert total == pytest.approx(metrics["test"][name])


def test_a_bin_holds_the_counts_in_its_name(survey):
    samples, assessment = survey
    for name, part in assessment.metrics["by_count"].items():
        ends = [int(end) for end in name.split("-")]
        assert part["n"] == samples["truth"].between(ends[0], ends[-1]).sum()


def test_each_class_is_scored_on_its_own_counts(survey):
    assert survey[1].metrics["by_class"]["pup"]["mae"] == 1


def test_undefined_figures_survive_json(survey):
    text = survey[1].model_dump_json()
    again = Assessment.model_validate_json(text)
    assert np.isnan(again.metrics["by_count"]["0"]["total_bias"])
    assert again.sections == survey[1].sections


def test_copies_within_a_group_do_not_narrow_the_interval():
    samples = samples_of([3, 9, 4, 20, 7], [4, 6, 4, 15, 9])
    once, copied = (
        assess_counts(part, by_class={}, seed=0) for part in (samples, pd.concat([samples] * 20))
    )
    assert copied.metrics["intervals"]["mae"] == pytest.approx(once.metrics["intervals"]["mae"])


@pytest.mark.parametrize(
    "samples",
    [
        samples_of([4], [5.5]),
        samples_of([1, 8, 30], [2, 6, 33], group="flight"),
        samples_of([0, 0, 0], [0, 0, 0]),
    ],
    ids=["one image", "one group", "all zeros"],
)
def test_a_degenerate_test_set_claims_no_certainty(samples):
    assessment = assess_counts(samples, by_class={}, seed=0)
    assert np.isnan(list(assessment.metrics["intervals"].values())).all()
    assert assessment.metrics["by_site"] == {}
    assert tables_of(assessment)[0].columns == ["Measure", "Meaning", "Test images"]
    assert "nan" not in repr([assessment.headlines, assessment.sections])
