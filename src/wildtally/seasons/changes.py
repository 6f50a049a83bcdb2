"""What a series' totals say of the population: each site's change, and the trend."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from wildtally.recounts.intervals import Availability, Estimate, ratio
from wildtally.results import Change, Trend
from wildtally.seasons.totals import Total
from wildtally.seasons.trend import fit_trend


def changes(sites: Sequence[Total]) -> list[Change]:
    """From each site's first complete season to its last. Only audits of both give limits."""
    found: list[Change] = []
    for seasons in _by_site(sites):
        if len(seasons) < 2:
            continue
        first, last = seasons[0], seasons[-1]
        model = ratio(Estimate(last.compared), Estimate(first.compared)).total
        limits = (
            ratio(last.audit.compared, first.audit.compared) if first.audit and last.audit else None
        )
        found.append(
            {
                "site": first.place.site,
                "from": first.place.season,
                "to": last.place.season,
                "ratio": _defined(limits.total if limits else model),
                "low": _defined(limits.low) if limits else None,
                "high": _defined(limits.high) if limits else None,
                "model_ratio": _defined(model),
                "audited": limits is not None,
            }
        )
    return found


def series_trend(sites: Sequence[Total], availability: Availability | None) -> Trend:
    """Of the complete totals, with the audits' corrections and their doubt."""
    counts: dict[tuple[str, str], Estimate] = {}
    for seasons in _by_site(sites):
        audited = [total.audit.compared for total in seasons if total.audit]
        model = sum(total.compared for total in seasons if total.audit)
        for total in seasons:
            # A corrected total beside an uncorrected one would read as a change.
            counts[total.place.site, total.place.season] = (
                total.audit.compared
                if total.audit
                else Estimate.sum((total.compared / model, one) for one in audited)
                if model
                else Estimate(total.compared)
            )
    used = [total for seasons in _by_site(sites) for total in seasons]
    audits = [total.audit for total in used if total.audit]
    recounted = sum(one.recounts for one in audits), sum(one.units for one in audits)
    trend = fit_trend(counts, availability=availability, recounted=recounted)
    trend["unaudited"] = unaudited = len(used) - len(audits)
    if unaudited:
        trend["notes"].append(
            f"The trend rests on unaudited counts: {unaudited:,} of its {len(used):,}. A model's "
            "error differs from season to season, and can make a trend or hide one. Run "
            "`wildtally audit plan` on the season's folder"
        )
    if any(total.compared != total.total for total in used):
        trend["notes"].append("A site's seasons are compared on the ground that all of them cover")
    return trend


def _by_site(sites: Sequence[Total]) -> Iterator[list[Total]]:
    complete = (total for total in sites if total.status == "complete")
    return (list(seasons) for _, seasons in groupby(complete, lambda total: total.place.site))


def _defined(value: float) -> float | None:
    return round(value, 4) if math.isfinite(value) else None
