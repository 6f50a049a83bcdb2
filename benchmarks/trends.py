"""Simulate audits of a series, and trends of stable populations: `python benchmarks/trends.py`."""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

from wildtally.recounts.estimator import Estimator
from wildtally.recounts.intervals import Estimate, ratio
from wildtally.recounts.sampling import Suspicion, draw
from wildtally.seasons.allocation import LEAST_RECOUNTS, allocate, shared_sizes, survey_weights
from wildtally.seasons.archive import SurveyKey
from wildtally.seasons.trend import fit_trend

DATA = Path(os.environ.get("WILDTALLY_REFERENCE", Path(__file__).parents[2] / "shared")) / "data"


def series_audits(n, audits):
    """One audit of `n` for the real trees, beside nine separate ones that share `n` equally."""
    tiles = pd.read_csv(DATA / "tree-series/tile-counts.csv").astype({"predicted": float})
    tiles["ground"] = tiles["site"] + tiles["tile"].astype(str)
    for _, survey in tiles.groupby(["site", "season"]):
        suspicion = Suspicion.of(survey["predicted"].to_numpy())
        tiles.loc[survey.index, ["own", "stratum"]] = np.c_[suspicion.sizes(), suspicion.strata]
    tiles["shared"] = shared_sizes(tiles["own"].to_numpy(), tiles["ground"], {})
    surveys = {
        SurveyKey(site, str(season)): {name: one[name].to_numpy() for name in one}
        for (site, season), one in tiles.sort_values("tile").groupby(["site", "season"])
    }
    errors = np.array([one["shared"].sum() / one["predicted"].sum() for one in surveys.values()])
    units = [len(one["tile"]) for one in surveys.values()]
    weights = survey_weights(list(surveys), errors)
    sizes = dict(zip(surveys, allocate(n, weights, [LEAST_RECOUNTS] * 9, units), strict=True))
    rng = np.random.default_rng(0)

    def audit(place, numbers):
        one, is_shared = surveys[place], numbers is not None
        sample = draw(
            one["shared" if is_shared else "own"],
            one["stratum"].astype(int),
            numbers if is_shared else 1 - rng.random(len(one["tile"])),
            sizes[place] if is_shared else n // 9,
        )
        estimator = Estimator.fit(sample, one["predicted"], one["labelled"][sample.drawn] * 1.0)
        return estimator.estimate(grounds=[f"{is_shared or place}{i}" for i in sample.drawn])

    for site in tiles["site"].unique():
        first, last = SurveyKey(site, "2016"), SurveyKey(site, "2020")
        truth = surveys[last]["labelled"].sum() / surveys[first]["labelled"].sum()
        row = {"n": n, "site": site, "in first, last": (sizes[first], sizes[last])}
        widths = []
        for name in ("series", "separate"):
            found = []
            for _ in range(audits):
                numbers = 1 - rng.random(len(surveys[first]["tile"])) if name == "series" else None
                change = ratio(audit(last, numbers), audit(first, numbers))
                found.append((change.low, change.high))
            low, high = np.transpose(found)
            widths.append(np.mean(high - low))
            row[f"{name}: coverage"] = f"{np.mean((low <= truth) & (truth <= high)):.1%}"
            row[f"{name}: width"] = f"{widths[-1]:.3f}"
        between = SurveyKey(site, "2018")
        truth, units = surveys[between]["labelled"].sum(), len(surveys[between]["tile"])
        totals = [audit(between, 1 - rng.random(units)).interval() for _ in range(audits)]
        row["2018 covered"] = f"{np.mean([one.low <= truth <= one.high for one in totals]):.1%}"
        yield {**row, "narrower by": f"{1 - widths[0] / widths[1]:.0%}"}


def stable_counts(rng, sites, seasons, missing=0.0, spread=0.0, swings=0.0, memory=0.0, growth=1):
    """`spread` is each count's own relative error, of which `memory` lasts to the next season."""
    noise = rng.normal(0, spread, (sites, seasons))
    for season in range(1, seasons):
        noise[:, season] = memory * noise[:, season - 1] + (1 - memory**2) ** 0.5 * noise[:, season]
    years = np.log(growth) * np.arange(seasons) + rng.normal(0, swings, seasons)
    counts = rng.poisson(np.exp(rng.normal(4, 1, (sites, 1)) + noise + years))
    seen = rng.random(counts.shape) >= missing
    seen[0] = True
    return {(f"{i}", f"{2000 + j}"): Estimate(float(counts[i, j])) for i, j in np.argwhere(seen)}


POPULATIONS = {
    "Poisson": {"sites": 20, "seasons": 8, "missing": 0.3},
    "overdispersed": {"sites": 20, "seasons": 8, "missing": 0.3, "spread": 0.3},
    "overdispersed, 3 seasons": {"sites": 10, "seasons": 3, "spread": 0.3},
    "overdispersed, 3 sites, 4 seasons": {"sites": 3, "seasons": 4, "spread": 0.2},
    "one site": {"sites": 1, "seasons": 6, "spread": 0.2},
    "good and bad years": {"sites": 10, "seasons": 8, "spread": 0.1, "swings": 0.15},
    "good and bad years, 3 seasons": {"sites": 10, "seasons": 3, "spread": 0.1, "swings": 0.15},
    "lasting errors": {"sites": 20, "seasons": 8, "spread": 0.3, "memory": 0.5},
    "5% decline": {"sites": 20, "seasons": 8, "missing": 0.3, "spread": 0.2, "growth": 0.95},
}


def verdicts(repeats):
    for name, settings in POPULATIONS.items():
        rng, truth = np.random.default_rng(0), settings.get("growth", 1)
        found = [fit_trend(stable_counts(rng, **settings)) for _ in range(repeats)]
        called = ("increase", "decline")
        sites = [site["verdict"] in called for one in found for site in one["by_site"]]
        yield {
            "population": name,
            "called a change": f"{np.mean([one['verdict'] in called for one in found]):.1%}",
            "at a site": f"{np.mean(sites):.1%}",
            "coverage": f"{np.mean([one['low'] <= truth <= one['high'] for one in found]):.1%}",
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--only", choices=["audits", "verdicts"])
    arguments = parser.parse_args()
    if arguments.only != "verdicts":
        rows = [row for n in (90, 270) for row in series_audits(n, arguments.repeats)]
        print(pd.DataFrame(rows).to_string(index=False))
    if arguments.only != "audits":
        print(pd.DataFrame(verdicts(arguments.repeats)).to_string(index=False))


if __name__ == "__main__":
    main()
