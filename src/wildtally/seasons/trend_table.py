"""A trend from a table of counts, wherever they come from."""

import unicodedata
from typing import get_args

from wildtally import results
from wildtally.arguments import public
from wildtally.errors import WildtallyError
from wildtally.recounts.intervals import Availability, Estimate
from wildtally.seasons.totals import Status
from wildtally.seasons.trend import Counts, NoTrendError, fit_trend
from wildtally.storage.paths import AnyPath, as_path
from wildtally.storage.tables import Table, read_table

# As TRIM calls them.
_OTHER_NAMES = {"year": "season", "count": "total"}
_SUMS = ("total", "totals", "all", "all sites", "sum", "grand total")
_MOST_ANIMALS = 1e12


@public
def trend(
    table: str | AnyPath, *, availability: tuple[float, float, float] | None = None
) -> results.Trend:
    """Fit site and season effects to a table of counts, and say whether they are changing.

    Args:
        table: A CSV or Excel file with the columns `site`, `season` and `total`. A blank total,
            or no row, is a missing survey.
        availability: The share of the population that can be seen, then its 95% limits.

    Returns:
        Growth as a factor a year with its limits and verdict, and each season's total.

    Example:
        found = wildtally.trend("colonies.csv")
        print(found["verdict"], found["growth"], found["totals"]["2024"])
    """
    factor, path = Availability(*availability) if availability else None, as_path(table)
    counts, notes = read_counts(path)
    try:
        found = fit_trend(counts, availability=factor)
    except NoTrendError as error:
        raise WildtallyError(f"{path}: {error}") from None
    found["notes"] += notes
    return found


def read_counts(path: AnyPath) -> tuple[Counts, list[str]]:
    """With notes on what is left out."""
    rows = read_table(path, expected=["site", "season", "total", *_OTHER_NAMES]).rows
    rows = rows.rename(columns={old: new for old, new in _OTHER_NAMES.items() if new not in rows})
    Table(path, rows).require("season", "total")
    table = Table(path, rows.assign(site=rows["site"].map(_tidied) if "site" in rows else ""))
    totals = table.numbers("total")
    table.refuse("total", totals < 0, "is below 0: leave a missing survey blank")
    table.refuse("total", totals > _MOST_ANIMALS, "is not a number of animals")
    notes, is_used = [], totals.notna()
    if "status" in rows:
        unfit = is_used & rows["status"].isin(set(get_args(Status)) - {"complete"})
        notes += [f"Rows whose status is not complete are left out: {unfit.sum()}"] * int(
            unfit.any()
        )
        is_used &= ~unfit
    if "audited_total" in rows:
        notes.append("This rests on `total`. The trend that `season` publishes uses the audits")
    used = Table(path, table.rows[is_used])
    site, season = used.rows["site"].astype("str"), used.rows["season"]
    table.refuse("season", season == "", "is blank: every count needs its season")
    table.refuse("site", (site == "") & (site != "").any(), "is blank, though others are named")
    folded = site.str.casefold()
    if folded.nunique() > 1:
        used.refuse("site", folded.isin(_SUMS), "looks like a sum of the others: remove its rows")
    used.refuse("site", site != site.groupby(folded).transform("first"), "is spelt in two ways")
    used.refuse(
        "season",
        used.rows.duplicated(["site", "season"]),
        "stands twice for one site: name each `site`, and give the mean of repeat surveys",
    )
    places = zip(site, season, strict=True)
    return dict(zip(places, map(Estimate, totals[is_used]), strict=True)), notes


def _tidied(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())
