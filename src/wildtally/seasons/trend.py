"""Is the population changing? Totals with missing surveys imputed, and growth with a verdict."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from wildtally import results
from wildtally.errors import WildtallyError
from wildtally.recounts.intervals import (
    NORMAL_QUANTILE,
    Availability,
    Estimate,
    Interval,
    recounts_to_narrow,
    student_quantile,
)
from wildtally.recounts.sampling import Values
from wildtally.seasons.archive import natural
from wildtally.seasons.effects import Scatter, SiteAndSeason, SiteLines, are_linked

Counts = Mapping[tuple[str, str], Estimate]
"""By site and season."""

MOST_SEASONS, MOST_CELLS = 200, 1_000_000
STABLE_WITHIN = 0.05
# With fewer seasons, good and bad years can hardly be told from a trend. Student's quantile is then
# that of this many, or three seasons would never give a verdict.
_ENOUGH_SEASONS = 5
# A trend this many margins from none is detected four times in five.
_DETECTED = 1 + 0.8416 / NORMAL_QUANTILE
# Up to this overdispersion the limits are TRIM's. Beyond it, large sites may scatter far more.
_NEARLY_POISSON = 2
_HALF_AN_ANIMAL = 0.5
_LARGEST_LOGARITHM = 20


class NoTrendError(WildtallyError):
    """The counts are in order, but do not give a trend."""


def years_of(seasons: Collection[str]) -> dict[str, float]:
    """The year in each season's name, or else its one number. Earliest first.

    >>> years_of(["2021/22", "winter 2019"]), years_of(["year 10", "year 9"])
    ({'winter 2019': 2019.0, '2021/22': 2021.0}, {'year 9': 9.0, 'year 10': 10.0})
    """
    by_year: dict[float, str] = {}
    has_year = {name: re.findall(r"(?<![0-9])(?:1[7-9]|20)[0-9]{2}", name)[:1] for name in seasons}
    for name, year in sorted(has_year.items()):
        numbers = year or re.findall(r"[0-9]+(?:\.0+)?", name)
        if len(numbers) != 1 or len(numbers[0]) > 5 or (not year and any(has_year.values())):
            raise NoTrendError(f"the season {name!r} names no year, which a trend needs")
        if (other := by_year.setdefault(float(numbers[0]), name)) != name:
            raise NoTrendError(
                f"the seasons {other!r} and {name!r} are of one year, and a trend takes one "
                "season a year"
            )
    return {name: year for year, name in sorted(by_year.items())}


@dataclass(frozen=True)
class _Margins:
    """Of a figure, at 95%."""

    scatter: float
    """From how counts scatter. Infinite where there are too few to show it."""
    standard_error: float
    cautious: float
    """The same by the least favourable account of that scatter. A verdict needs it."""
    audits_below: float
    audits_above: float

    def for_verdict(self) -> "_Margins":
        return replace(self, scatter=max(self.scatter, self.cautious))

    @property
    def below(self) -> float:
        return math.hypot(self.scatter, self.audits_below)

    @property
    def above(self) -> float:
        return math.hypot(self.scatter, self.audits_above)


@dataclass(frozen=True)
class _Table:
    sites: list[str]
    seasons: list[str]
    years: Values
    counts: Values
    audited: dict[tuple[int, int], Estimate]

    @classmethod
    def of(cls, counts: Counts) -> "_Table":
        years = years_of({season for _, season in counts})
        sites = sorted({site for site, _ in counts}, key=natural)
        if len(years) < 2:
            raise NoTrendError("a trend needs counts from two seasons or more")
        if len(years) > MOST_SEASONS or len(years) * len(sites) > MOST_CELLS:
            raise NoTrendError(
                f"a trend takes up to {MOST_SEASONS} seasons, and {MOST_CELLS:,} sites × seasons"
            )
        row, column = ({name: i for i, name in enumerate(names)} for names in (sites, years))
        cells = {(row[site], column[season]): one for (site, season), one in counts.items()}
        values = np.full((len(sites), len(years)), np.nan)
        for cell, one in cells.items():
            values[cell] = one.total
        audited = {cell: one for cell, one in cells.items() if one.doubts}
        return cls(sites, list(years), np.array([*years.values()]), values, audited)

    def only(self, rows: list[int]) -> "_Table":
        new = {row: index for index, row in enumerate(rows)}
        audited = {(new[i], j): one for (i, j), one in self.audited.items() if i in new}
        sites = [self.sites[row] for row in rows]
        return replace(self, sites=sites, counts=self.counts[rows], audited=audited)

    def audit_share(self, fitted: Values, scatter: Scatter | None) -> float:
        """Of the overdispersion, what the audits' errors account for. Chance keeps its own part."""
        if scatter is None:
            return 0
        spread = sum(one.variance / fitted[cell] for cell, one in self.audited.items())
        return float(
            min(spread / (fitted > 0).sum(), scatter.overdispersion - 1) / scatter.overdispersion
        )

    def margins(self, gradient: Values, fitted: Values, scatter: Scatter | None) -> _Margins:
        audits = Estimate.sum((float(gradient[cell]), one) for cell, one in self.audited.items())
        below, above = (audits.margin(side) if audits.doubts else 0.0 for side in (-1, 1))
        if scatter is None:
            return _Margins(math.inf, math.inf, math.inf, below, above)
        chance = float((gradient**2 * fitted).sum())
        relative = chance + scatter.relative_variance * float(((gradient * fitted) ** 2).sum())
        error, relative_error = math.sqrt(scatter.overdispersion * chance), math.sqrt(relative)
        margin = student_quantile(scatter.degrees_of_freedom) * error
        cautious = max(margin, student_quantile(scatter.degrees_of_relative) * relative_error)
        if scatter.overdispersion > _NEARLY_POISSON and relative_error > error:
            margin, error = cautious, relative_error
        return _Margins(margin, error, cautious, below, above)


def fit_trend(
    counts: Counts,
    *,
    availability: Availability | None = None,
    recounted: tuple[int, int] | None = None,
) -> results.Trend:
    """`recounted` is how many units the counts' audits recounted, and how many there are."""
    whole = _Table.of(counts)
    table = whole.only(np.flatnonzero(np.nansum(whole.counts, axis=1)).tolist())
    if not table.sites:
        raise NoTrendError("every count is 0, so there is no trend")
    if not are_linked(~np.isnan(table.counts)):
        raise NoTrendError(
            "some seasons share no site that has animals with the others, so they cannot be "
            "compared: check that each site has one name throughout"
        )
    notes, linking = [], table.counts
    if not are_linked(table.counts > 0):
        linking = _without_zeros(table.counts, axis=0)
        notes.append("A season's zeros are taken as half an animal in all, or growth had no bound")
    model = SiteAndSeason.fit(linking)
    by_site, lines = _by_site(whole)
    # One site has no other to show how counts scatter, so its own line does.
    scatter = model.scatter() or lines
    totals, centred = model.expected.sum(0), table.years - table.years.mean()
    weights = centred / (centred @ centred)
    slope = float(weights @ np.log(totals))
    margins = table.margins(model.gradient(weights / totals), model.fitted, scatter)
    swings = np.log(totals) - slope * centred
    lasting = scatter.lasting(weights) if scatter else 1
    swing_margin = _swing_margin(swings.var() * len(totals) * (weights @ weights), len(totals))
    cautious = max(margins.cautious, margins.scatter * lasting, swing_margin)
    margins = replace(margins, cautious=cautious)
    growth = _growth(slope, margins)
    if scatter is None:
        notes.append("There are too few counts to show how they scatter, and so no interval")
    elif growth["verdict"] != _growth(slope, replace(margins, cautious=0))["verdict"]:
        notes.append(
            "The verdict is more cautious than the interval, because swings from year to year as "
            "large as these can make a trend or hide one"
        )
    elif len(totals) < _ENOUGH_SEASONS and growth["verdict"] in ("increase", "decline"):
        notes.append("Over so few seasons, this may be no more than good and bad years")
    if len(whole.sites) == 1:
        by_site = [{**by_site[0], **growth}]

    def detectable(margins: _Margins) -> float | None:
        margin = margins.for_verdict().above
        return round(-math.expm1(-_DETECTED * margin), 4) if math.isfinite(margin) else None

    more, narrowed = _more_recounts(
        margins, table.audit_share(model.fitted, scatter), *(recounted or (0, 0))
    )
    seasons = [_season(whole, table, model, scatter, j, availability) for j in range(len(totals))]
    for season in seasons:
        first = seasons[0]["total"]
        season["index"] = round(season["total"] / first, 4) if first else None
    return {
        **growth,
        "totals": {season["season"]: season["total"] for season in seasons},
        "seasons": seasons,
        "by_site": by_site,
        "counts": len(counts),
        "imputed": whole.counts.size - len(counts),
        "unaudited": None,
        "overdispersion": round(scatter.overdispersion, 3) if scatter else None,
        "detectable_decline": detectable(margins),
        "more_recounts": more,
        "detectable_after_recounts": detectable(narrowed),
        "notes": notes,
    }


def _without_zeros(counts: Values, *, axis: int) -> Values:
    zeros = counts == 0
    return np.where(zeros, _HALF_AN_ANIMAL / zeros.sum(axis, keepdims=True).clip(1), counts)


def _swing_margin(squares: float, seasons: int) -> float:
    """Of a slope, if all that its line leaves over is chance. `squares` is that, in its units."""
    if seasons < 3:
        return 0
    return student_quantile(max(seasons, _ENOUGH_SEASONS) - 2) * math.sqrt(squares / (seasons - 2))


def _growth(slope: float, margins: _Margins) -> results.Growth:
    def factor(logarithm: float) -> float:
        return round(math.exp(min(logarithm, _LARGEST_LOGARITHM)), 5)

    cautious = margins.for_verdict()
    low, high = factor(slope - cautious.below), factor(slope + cautious.above)
    verdict: results.Verdict = "increase" if low > 1 else "decline" if high < 1 else "uncertain"
    if verdict == "uncertain" and low > 1 - STABLE_WITHIN and high < 1 + STABLE_WITHIN:
        verdict = "stable"
    is_known = math.isfinite(margins.scatter)
    return {
        "growth": factor(slope),
        "low": factor(slope - margins.below) if is_known else None,
        "high": factor(slope + margins.above) if is_known else None,
        "standard_error": round(factor(slope) * _error(margins), 5) if is_known else None,
        "verdict": verdict,
    }


def _error(margins: _Margins) -> float:
    audits = (margins.audits_below + margins.audits_above) / 2 / NORMAL_QUANTILE
    return math.hypot(margins.standard_error, audits)


def _season(
    whole: _Table,
    table: _Table,
    model: SiteAndSeason,
    scatter: Scatter | None,
    column: int,
    availability: Availability | None,
) -> results.SeasonTotal:
    counted = float(np.nansum(table.counts[:, column]))
    total = counted + float(model.expected[np.isnan(table.counts[:, column]), column].sum())
    season: results.SeasonTotal = {
        "season": table.seasons[column],
        "total": round(total, 2),
        "low": None,
        "high": None,
        "standard_error": None,
        "index": None,
        "counted": round(counted, 2),
        "sites": int((~np.isnan(whole.counts[:, column])).sum()),
    }
    if scatter is None:
        return season
    gradient = model.gradient(np.eye(len(table.seasons))[column])
    margins = table.margins(gradient, model.fitted, scatter)
    # Symmetric for a large total, and skewed as a count is for a small one.
    fitted = float(model.expected[:, column].sum())
    low = total * math.exp(-margins.below / fitted)
    high = (math.sqrt(fitted) + margins.above / (2 * math.sqrt(fitted))) ** 2
    season["low"], season["high"] = round(low, 2), round(high, 2)
    season["standard_error"] = round(_error(margins), 2)
    if availability:
        season["population"] = availability.population(Interval(total, low, high)).rounded()
    return season


def _by_site(whole: _Table) -> tuple[list[results.SiteTrend], Scatter | None]:
    """Also how counts scatter about the sites' lines, which each site borrows from the others."""
    seasons, positive = (~np.isnan(whole.counts)).sum(1), (whole.counts > 0).sum(1)
    rows = np.flatnonzero((seasons > 1) & (positive > 0)).tolist()
    counts = np.where(positive[:, None] > 1, whole.counts, _without_zeros(whole.counts, axis=1))
    lines = SiteLines.fit(counts[rows], whole.years - whole.years[0])
    pooled = lines.scatter()
    none: results.Growth = {
        "growth": None,
        "low": None,
        "high": None,
        "standard_error": None,
        "verdict": "uncertain",
    }
    growths = dict[int, results.Growth]()
    for index, row in enumerate(rows):
        one, scatter = slice(index, index + 1), pooled
        gradient, fitted, swing_margin = lines.gradients[one], lines.fitted[one], 0.0
        if pooled and (own := lines.scatter(one)):
            scatter = replace(pooled, overdispersion=max(pooled.overdispersion, own.overdispersion))
            squares = own.overdispersion * own.degrees_of_freedom * (gradient**2 * fitted).sum()
            swing_margin = _swing_margin(squares, seasons[row])
        margins = whole.only([row]).margins(gradient, fitted, scatter)
        margins = replace(margins, cautious=max(margins.cautious, swing_margin))
        growths[row] = _growth(float(lines.slopes[index]), margins)
    return [
        {"site": site, "seasons": int(seasons[row]), **growths.get(row, none)}
        for row, site in enumerate(whole.sites)
    ], pooled


def _more_recounts(
    margins: _Margins, audit_share: float, recounts: int, units: int
) -> tuple[int, _Margins]:
    """Until the audits' margin is half the counts' own, when it adds only an eighth to it.

    `audit_share` is how much of the counts' scatter is itself the audits' error.
    """
    scatter = margins.for_verdict().scatter
    own = scatter * math.sqrt(1 - audit_share)
    audits = math.hypot(margins.audits_above, scatter * math.sqrt(audit_share))
    if not own / 2 < audits < math.inf:
        return 0, margins
    more = recounts_to_narrow(recounts, units, to=own / 2 / audits)
    return more, replace(
        margins, scatter=own, cautious=own, audits_above=own / 2
    ) if more else margins
