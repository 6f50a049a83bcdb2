"""The trend of a table of counts."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from typer.testing import CliRunner

from wildtally import trend
from wildtally.cli.main import app
from wildtally.errors import WildtallyError
from wildtally.recounts.intervals import Doubt, Estimate, Unseen
from wildtally.seasons.effects import SiteAndSeason
from wildtally.seasons.trend import NoTrendError, fit_trend

SITES = np.array([[100], [400], [900], [2000]])


def fitted(counts, years=None):
    years = years or range(2000, 2000 + counts.shape[1])
    cells = np.argwhere(~np.isnan(counts))
    return fit_trend({(f"{i}", f"{years[j]}"): Estimate(float(counts[i, j])) for i, j in cells})


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / "home"))

    def write(text):
        (tmp_path / "counts.csv").write_text(text.replace(" ", "\n"))
        return tmp_path / "counts.csv"

    return write


def test_the_skylarks_are_as_trim_has_them(reference_data):
    found = trend(reference_data / "skylark/counts.csv")
    totals, errors = [511, 362, 429, 423, 469, 522, 562, 606], [45, 35, 30, 28, 31, 32, 37, 42]
    assert list(found["totals"].values()) == pytest.approx(totals, abs=1)
    assert [one["standard_error"] for one in found["seasons"]] == pytest.approx(errors, rel=0.05)
    assert found["growth"] == pytest.approx(1.0497, abs=0.001)
    assert found["standard_error"] == pytest.approx(0.0130, rel=0.05)
    assert (found["high"] - found["low"]) / 3.92 == pytest.approx(0.0130, rel=0.05)
    assert (found["overdispersion"], found["verdict"]) == (1.344, "increase")


@pytest.mark.parametrize(
    ("growth", "verdict"), [(0.9, "decline"), (1, "stable"), (1.1, "increase")]
)
def test_a_missing_site_is_imputed_and_growth_is_by_the_year(growth, verdict):
    years = [2010, 2012, 2014, 2018, 2020]
    counts = SITES * float(growth) ** (np.array(years) - 2010)
    totals = counts.sum(0)
    counts[3, -1] = counts[0, 1] = np.nan
    found = fitted(counts, years)
    assert list(found["totals"].values()) == pytest.approx(totals, abs=0.01)
    assert [one["index"] for one in found["seasons"]] == pytest.approx(totals / totals[0], abs=1e-4)
    for one in (found, found["by_site"][3]):
        assert (one["growth"], one["verdict"]) == (pytest.approx(growth), verdict)


@pytest.mark.parametrize(("spread", "swings"), [(0, 0), (0.3, 0), (0.1, 0.15)])
def test_a_stable_population_is_seldom_said_to_change(spread, swings):
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(250):
        noise = rng.normal(0, spread, (4, 7)) + rng.normal(0, swings, 7)
        verdicts.append(fitted(rng.poisson(SITES * np.exp(noise)).astype(float))["verdict"])
    assert np.isin(verdicts, ["increase", "decline"]).mean() <= 0.06


def test_a_decline_of_the_detectable_size_is_detected_about_four_times_in_five():
    rng = np.random.default_rng(0)

    def series(growth):
        means = np.tile(SITES, (3, 1)) * growth ** np.arange(8) * rng.lognormal(0, 0.1, (12, 8))
        return fitted(rng.poisson(means).astype(float))

    decline = np.median([series(1.0)["detectable_decline"] for _ in range(20)])
    assert 0.65 < np.mean([series(1 - decline)["verdict"] == "decline" for _ in range(80)]) < 0.95


@pytest.mark.parametrize(("error", "would_help"), [(0.15, True), (0.001, False)])
def test_the_audits_doubt_widens_a_trend_and_recounts_are_advised_while_it_matters(
    error, would_help
):
    rng, nothing, counts = np.random.default_rng(0), Unseen(0, 0, 0), {}
    for (site, season), truth in np.ndenumerate(np.tile(SITES, 6)):
        doubt = Doubt({f"{site} {season}": error * truth}, 14, nothing, nothing)
        total = truth * (1 + rng.normal(0, error))
        counts[f"{site}", f"{2000 + season}"] = Estimate(total, ((1, doubt),))
    found = fit_trend(counts, recounted=(360, 5000))
    plain = fit_trend({place: Estimate(one.total) for place, one in counts.items()})
    assert (found["high"] - plain["high"] > 0.005) == would_help
    assert (0 < found["more_recounts"] <= 5000 - 360) == would_help
    assert (found["detectable_after_recounts"] < found["detectable_decline"]) == would_help


def test_the_gradient_is_how_the_totals_move_with_a_count():
    counts = np.array([[5, 9, np.nan], [20, np.nan, 31], [np.nan, 7, 4.0]])
    weights, model = np.array([1, -2, 0.5]), SiteAndSeason.fit(counts)
    for cell in map(tuple, np.argwhere(~np.isnan(counts))):
        moved = counts.copy()
        moved[cell] += 1e-5
        change = (SiteAndSeason.fit(moved).expected - model.expected).sum(0) @ weights
        assert model.gradient(weights)[cell] == pytest.approx(change / 1e-5, abs=1e-3)


def test_a_colony_that_dies_out_declines_and_its_last_total_is_zero():
    found = fitted(np.array([[400, 150, 40, 9, 2, 0.0], [90, 30, 11, 3, 0, 0], [0] * 6]))
    assert (found["verdict"], found["totals"]["2005"]) == ("decline", 0)
    assert [site["verdict"] for site in found["by_site"]] == ["decline", "decline", "uncertain"]


def test_two_counts_give_growth_but_no_interval():
    found = fitted(np.array([[100, 50.0]]))
    assert (found["growth"], found["low"], found["verdict"]) == (0.5, None, "uncertain")


@settings(deadline=None, max_examples=150)
@given(
    arrays(
        float,
        st.tuples(st.integers(1, 4), st.integers(2, 6)),
        elements=st.sampled_from([np.nan, 0, 0, 0.5, 1, 7, 300, 1e6]),
    )
)
def test_any_table_gives_finite_ordered_figures_or_a_reason(counts):
    try:
        found = fitted(counts)
    except NoTrendError:
        return
    json.dumps(found, allow_nan=False)
    for one in [found, *found["by_site"]]:
        assert one["low"] is None or one["low"] <= one["growth"] <= one["high"]
    for one in found["seasons"]:
        assert one["counted"] <= one["total"]
        assert one["low"] is None or one["low"] <= one["total"] <= one["high"]


def test_the_command_takes_trims_column_names_and_an_availability(table):
    path = table("Site;Year;Count a;2020;100 a;2021;NA a;2022;81 b;2020;200 b;2021;180 b;2022;162")
    asked = ["trend", str(path), "--availability", "0.5", "0.4", "0.6"]
    found = json.loads(CliRunner().invoke(app, [*asked, "--json"]).stdout)
    assert (found["growth"], found["totals"]) == (0.9, {"2020": 300, "2021": 270, "2022": 243})
    population = found["seasons"][0]["population"]
    assert population["low"] < 500 < population["total"] == 600 < 750 < population["high"]
    assert "−10.0%" in CliRunner().invoke(app, asked).stdout


def test_a_site_is_one_site_whatever_spaces_its_name_has(table):
    found = trend(table("site,season,total a\u00a0b,2020,5 a\tb,2021,6"))
    assert [site["site"] for site in found["by_site"]] == ["a b"]


def test_a_seasons_own_table_is_read_without_its_incomplete_totals(tmp_path):
    rows = {"season": [2020, 2021, 2022], "total": [100, 10, 100]}
    statuses = ["complete", "unusual coverage", "complete"]
    pd.DataFrame(rows).assign(status=statuses).to_csv(tmp_path / "totals.csv", index=False)
    assert trend(tmp_path / "totals.csv")["totals"] == {"2020": 100, "2022": 100}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,2020,5 a,2021,-1", "row 3.*leave a missing survey blank"),
        ("a,2020,5 a,2020,6", "row 3.*stands twice"),
        ("a,2020,5 A,2021,6", "row 3.*spelt in two ways"),
        ("a,2020,5 Total,2020,5", "row 3.*sum of the others"),
        ("a,2020,5 a,,6", "row 3.*needs its season"),
        ("a,2020,5 a,2021,many", "row 3.*not a number"),
        ("a,2020,5 b,2020,6", "two seasons or more"),
        ("a,2020,5 b,2021,6", "share no site"),
        ("a,spring,5 a,autumn,6", "names no year"),
        ("a,2020-spring,5 a,2020-autumn,6", "are of one year"),
        ("a,2020,0 a,2021,0", "every count is 0"),
        ("", "two seasons or more"),
    ],
)
def test_a_table_that_gives_no_trend_says_why(table, rows, message):
    with pytest.raises(WildtallyError, match=message):
        trend(table(f"site,season,total {rows}"))
