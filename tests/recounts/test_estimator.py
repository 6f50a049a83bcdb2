import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtally.errors import WildtallyError
from wildtally.recounts.estimator import Estimator
from wildtally.recounts.intervals import Availability, Estimate, Interval, ratio
from wildtally.recounts.sampling import Suspicion, draw


def design(predicted, drifted=None):
    suspicion = Suspicion.of(predicted.astype(float), drifted)
    return suspicion.sizes(), suspicion.strata


def first_format(predicted):
    return np.sqrt(predicted + 0.5), np.zeros(len(predicted), int)


def audits(predicted, truth, n, repeats, design=design):
    rng, predicted, truth = np.random.default_rng(0), predicted.astype(float), truth.astype(float)
    sizes, strata = design(predicted)
    for _ in range(repeats):
        sample = draw(sizes, strata, 1 - rng.random(len(truth)), n)
        yield Estimator.fit(sample, predicted, truth[sample.drawn])


def coverage(intervals, truth):
    return np.mean([one.low <= truth <= one.high for one in intervals])


def colony(units=400):
    rng = np.random.default_rng(1)
    truth = rng.geometric(1 / 7, units)
    return rng.binomial(truth, 0.85) + rng.poisson(0.3, units), truth


def test_a_larger_sample_holds_the_smaller_and_no_chance_is_zero():
    rng = np.random.default_rng(0)
    sizes, numbers = design(rng.poisson(0.2, 300) * 500.0), 1 - rng.random(300)
    small, large = draw(*sizes, numbers, 10), draw(*sizes, numbers, 40)
    assert set(small.drawn) < set(large.drawn)
    assert (small.probabilities > 0).all()


def test_each_unit_is_unbiased_whatever_the_others_draw():
    predicted, truth = np.array([0, 1, 9, 30, 2.0]), np.array([4, 0, 20, 11, 2.0])
    others = np.array([0.3, 0.8, 0.5, 0.9, 0.15])
    for unit, n in itertools.product(range(5), (1, 3)):
        found = []
        for own in (np.arange(600) + 0.5) / 600:
            sample = draw(*design(predicted), np.where(np.arange(5) == unit, own, others), n)
            found.append(
                Estimator.fit(sample, predicted, truth[sample.drawn]).contributions()[unit]
            )
        assert np.mean(found) == pytest.approx(truth[unit], abs=0.1)


@pytest.mark.parametrize("n", [5, 30])
def test_intervals_cover_an_ordinary_colony(n):
    predicted, truth = colony()
    assert coverage([a.total() for a in audits(predicted, truth, n, 500)], truth.sum()) >= 0.93


@pytest.mark.parametrize(("n", "groups_missed"), [(50, 0), (50, 10), (200, 10)])
def test_intervals_cover_a_scene_that_is_nearly_empty(n, groups_missed):
    rng = np.random.default_rng(2)
    truth = np.r_[rng.geometric(1 / 5, 100), np.zeros(1900, int)]
    predicted = rng.binomial(truth, 0.9) * (np.arange(2000) >= groups_missed)
    assert coverage([a.total() for a in audits(predicted, truth, n, 500)], truth.sum()) >= 0.93


def blind_spot(mean, share):
    rng = np.random.default_rng(3)
    truth = rng.poisson(mean, 1000)
    predicted = rng.binomial(truth, 0.95) + rng.poisson(mean / 20, 1000)
    return predicted * (np.arange(1000) >= 1000 * share), truth


@pytest.mark.parametrize(("mean", "share", "n"), [(20, 0.1, 30), (100, 0.05, 30), (20, 0.02, 100)])
def test_a_blind_spot_is_covered_and_costs_little_width(mean, share, n):
    predicted, truth = blind_spot(mean, share)
    found = [a.total() for a in audits(predicted, truth, n, 400)]
    assert coverage(found, truth.sum()) >= 0.93
    assert np.median([one.margin for one in found]) < 0.05 * truth.sum()


def test_a_blind_spot_is_covered_by_a_sample_of_the_first_format():
    predicted, truth = blind_spot(100, 0.05)
    found = [a.total() for a in audits(predicted, truth, 30, 300, first_format)]
    assert coverage(found, truth.sum()) >= 0.93


def test_images_flagged_for_drift_are_drawn_more_often():
    predicted, _ = blind_spot(20, 0)
    sizes, _ = design(predicted, drifted=np.arange(1000) < 50)
    assert sizes[:50].mean() > 1.3 * sizes[50:].mean()


def test_errors_that_last_cancel_in_a_change_on_the_same_ground():
    rng = np.random.default_rng(4)
    before = rng.poisson(40, 200).astype(float)
    after, seen = rng.binomial(before.astype(int), 0.8) * 1.0, rng.uniform(0.6, 1.2, 200)
    sizes, strata = design(before * seen)

    def change(first, second):
        estimates = []
        for truth, numbers in [(after, second), (before, first)]:
            sample = draw(sizes, strata, numbers, 20)
            fitted = Estimator.fit(
                sample, truth * seen + rng.normal(0, 2, 200), truth[sample.drawn]
            )
            estimates.append(fitted.estimate(grounds=[str(unit) for unit in sample.drawn]))
        return ratio(*estimates)

    pairs = 1 - rng.random((100, 2, 200))
    same, other = [change(a, a) for a, _ in pairs], [change(a, b) for a, b in pairs]
    for found in (same, other):
        assert coverage(found, after.sum() / before.sum()) >= 0.93
    assert np.mean([one.margin for one in same]) < 0.7 * np.mean([one.margin for one in other])


def test_a_change_from_nothing_has_no_bound_and_one_to_nothing_starts_at_zero():
    predicted, truth = colony()
    some = next(audits(predicted, truth, 30, 1)).estimate()
    none = next(audits(predicted * 0, truth * 0, 30, 1)).estimate()
    assert 0 < ratio(some, none).low < ratio(some, none).high == np.inf
    assert 0 == ratio(none, some).low == ratio(none, some).total < ratio(none, some).high < 1
    assert ratio(Estimate(0), Estimate(0)).low == 0


def test_intervals_cover_the_papers_heavy_tailed_errors(reference_data):
    paper = pd.read_csv(
        reference_data / "seal-otolith-counts/Labels_and_predictions_Seal_test_set.csv"
    )
    predicted, truth = paper["Predictions Step 2 Model"].to_numpy(), paper["Label"].to_numpy()
    assert coverage([a.total() for a in audits(predicted, truth, 30, 1000)], truth.sum()) >= 0.93


@pytest.mark.parametrize("site_units", [1, 4, 40])
def test_a_site_is_covered_and_has_no_width_only_if_all_of_it_was_recounted(site_units):
    predicted, truth = colony()
    site = np.arange(400) < site_units
    predicted = np.where(site, predicted * 0.8, predicted)
    found = [(a.total(site), site[a.sample.drawn].sum()) for a in audits(predicted, truth, 30, 400)]
    assert any(drawn == 0 for _, drawn in found)
    assert all((one.low < one.high) == (drawn < site_units) for one, drawn in found)
    assert coverage([one for one, _ in found], truth[site].sum()) >= 0.93


def test_recounts_that_all_agree_with_the_model_still_leave_doubt():
    _, truth = colony()
    total = next(audits(truth, truth, 30, 1)).total()
    assert total.low < total.total == pytest.approx(truth.sum())
    assert total.high > total.total


def test_the_advised_number_of_recounts_gives_about_the_wanted_precision():
    predicted, truth = colony(2000)
    advised = int(np.median([a.recounts_for(0.05) for a in audits(predicted, truth, 30, 40)]))
    reached = [a.total().margin / truth.sum() for a in audits(predicted, truth, advised, 40)]
    assert np.median(reached) == pytest.approx(0.05, rel=0.15)


@given(st.lists(st.tuples(st.floats(0, 1e5), st.integers(0, 10**5)), min_size=1), st.data())
def test_limits_are_finite_ordered_and_never_below_the_recounts(units, data):
    predicted, truth = np.transpose(units)
    n = data.draw(st.integers(1, len(units)))
    audit = next(audits(predicted, truth, n, 1))
    total = audit.total()
    assert audit.recounts.sum() <= total.low <= total.total <= total.high < np.inf
    assert n <= audit.recounts_for(0.1) <= len(units)
    if n == len(units):
        assert total == Interval(*[truth.sum()] * 3)


def test_a_population_carries_both_uncertainties():
    rng = np.random.default_rng(0)
    shares = 1 / (1 + np.exp(-rng.normal(0.754, 0.47, 100_000)))
    simulated = np.percentile(rng.normal(1000, 150, 100_000) / shares, [2.5, 97.5])
    found = Availability(0.68, 0.47, 0.85).population(Interval(1000, 706, 1294))
    assert found.total == pytest.approx(1000 / 0.68)
    assert [found.low, found.high] == pytest.approx(simulated, rel=0.03)


def test_a_population_has_an_upper_limit_where_nothing_was_seen():
    found = Availability(0.5, 0.25, 1).population(Interval(0, 0, 10))
    assert found.low == found.total == 0
    assert 20 <= found.high <= 40


@pytest.mark.parametrize("factor", [(68, 47, 85), (0.47, 0.68, 0.85), (0.5, 0, 1)])
def test_an_availability_that_is_no_share_is_refused(factor):
    with pytest.raises(WildtallyError, match=r"0\.68 0\.47 0\.85"):
        Availability(*factor)
