"""Whether a population is changing: trend."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

import wildtally
from wildtally.cli.display import say, say_json, say_table
from wildtally.cli.options import AsJson, Availability

if TYPE_CHECKING:
    from wildtally.results import Change, Trend

app = typer.Typer()

_MOST_SITES = 60


@app.command()
def trend(
    table: Annotated[str, typer.Argument(help="With the columns site, season and total.")],
    availability: Availability = None,
    as_json: AsJson = False,
) -> None:
    """Say whether counts are rising, falling or stable, with missing surveys imputed."""
    found = wildtally.trend(table, availability=availability)
    (say_json if as_json else say_trend)(found)


def say_trend(found: "Trend") -> None:
    from wildtally.seasons import wording

    say_table(*wording.season_rows(found), title="All sites")
    if (sites := len(found["by_site"])) > _MOST_SITES:
        say(f"--json gives the trend at each of the {sites:,} sites.")
    elif sites > 1:
        say_table(*wording.site_rows(found), title="Trend by site")
    say("", f"Verdict: {found['verdict']}. Growth a year: {wording.growth_text(found)}")
    say(*filter(None, [wording.power_text(found)]), *(f"note: {it}" for it in found["notes"]))


def say_changes(changes: Sequence["Change"]) -> None:
    from wildtally.seasons.wording import change_rows

    if changes:
        say_table(*change_rows(changes), title="Change, from the first season to the last")
