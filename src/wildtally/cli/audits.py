"""From a count to a total with an interval: review, audit plan and audit estimate."""

import shlex
from collections.abc import Mapping
from typing import Annotated, Any

import typer

import wildtally
from wildtally.cli.display import say, say_error, say_json, say_table
from wildtally.cli.options import AsJson, Availability, NoBrowser, Observer, PagePort
from wildtally.cli.trends import say_changes, say_trend

app, audit = typer.Typer(), typer.Typer(no_args_is_help=True)
app.add_typer(audit, name="audit", help="Get a total with an interval, from a few recounts.")

Folder = Annotated[str, typer.Argument(metavar="DIR", help="What `count` or `season` wrote.")]


@app.command()
def review(
    folder: Annotated[
        str,
        typer.Argument(metavar="DIR", help="What `count` or `season` wrote, or a sheet's folder."),
    ],
    detections: Annotated[
        bool, typer.Option("--detections", help="Show them, although an audit waits for recounts.")
    ] = False,
    observer: Observer = None,
    port: PagePort = None,
    no_browser: NoBrowser = False,
) -> None:
    """See and correct a count in the browser, or recount for an audit or a refinement."""
    wildtally.open_review(
        folder, detections=detections, observer=observer, port=port, browser=not no_browser
    )


@audit.command()
def plan(
    folder: Folder,
    n: Annotated[int, typer.Option("-n", help="Recounts in all. More than before extends.")],
    seed: Annotated[int | None, typer.Option(help="Another seed draws another sample.")] = None,
    tile_px: Annotated[int | None, typer.Option(help="The side of a scene's tiles.")] = None,
    as_json: AsJson = False,
) -> None:
    """Draw images, or tiles of scenes, for a person to recount."""
    planned = wildtally.audit_plan(folder, n=n, seed=seed, tile_px=tile_px)
    if as_json:
        return say_json(planned)
    if planned["failed"]:
        say(f"warning: images that failed to count are not in the audit: {planned['failed']:,}")
    return say(
        f"Drew {planned['n']:,} of {planned['units']:,} images or tiles, "
        f"of which {planned['to_recount']:,} are still to recount.",
        f"Recount them in the browser: wildtally review {shlex.quote(folder)}",
        f"Pictures and instructions: {planned['instructions']}",
        f"All of it, to send to a colleague: {planned['parcel']}",
        f"Or fill in: {planned['sheet']}",
        f"Then run: wildtally audit estimate {shlex.quote(folder)}",
    )


@audit.command()
def estimate(
    folder: Folder,
    precision: Annotated[
        float | None, typer.Option(help="The wanted half-width, such as 0.05 for ±5%.")
    ] = None,
    availability: Availability = None,
    planned_in: Annotated[
        str | None,
        typer.Option(
            "--audit", metavar="DIR", help="Use the audit of another count of the images."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate totals and changes from the recounts. Exits 1 if a count is incomplete."""
    wanted: dict[str, Any] = {} if precision is None else {"precision": precision}
    found = wildtally.audit_estimate(folder, availability=availability, audit=planned_in, **wanted)
    (say_json if as_json else _say_estimate)(found)
    if not found["complete"]:
        failed = f"it leaves out {found['failed']:,} that failed to count"
        why = failed if found["failed"] else "the column `doubt` of counts.csv says why"
        say_error(f"the total is incomplete: {why}")
        raise typer.Exit(1)


def _say_estimate(found: Mapping[str, Any]) -> None:
    from wildtally.labels.marks import places_in

    recounted = f"{found['recounts']:,} of {found['units']:,} images or tiles were recounted."
    if "total" in found:
        say(f"Total, with its 95% interval: {_range(found)}")
        if "population" in found:
            say(f"Population: {_range(found['population'])}")
        recounted = f"The model counted {found['model_total']:,.0f}; {recounted}"
    say(recounted)
    if more := found["more_recounts"]:
        in_all = found["recounts"] + more
        aim = f"±{found['wanted_precision'] * 100:g}%" + " in each change" * ("changes" in found)
        say(f"For {aim}, recount about {more:,} more: run `audit plan` with -n {in_all}")
    sites = found.get("by_site", [])
    headings = ["total", *["population"] * any("population" in one for one in [found, *sites])]
    if sites:
        columns = [
            *(name for name in places_in(sites[0]) if any(s[name] for s in sites)),
            "recounts",
        ]
        rows = [[*(site[column] for column in columns), *_ranges(site)] for site in sites]
        say_table([*columns, *headings], rows, title="By site")
    if classes := found.get("by_class"):
        rows = [[name, *_ranges(figures)] for name, figures in classes.items()]
        say_table(["class", *headings], rows, title="By class")
    say_changes(found.get("changes", []))
    if found.get("trend"):
        say_trend(found["trend"])
    if pair := found["observers"]:
        say(
            f"On {pair['rows']:,} rows, the second person counted {pair['difference']:+.1%} "
            f"({pair['low']:+.1%} to {pair['high']:+.1%}) beside the first. "
            f"An observer is typically off by {pair['error_per_image']:g} in a picture."
        )
    if doubtful := found["to_check"]:
        rows = [[one["row"], one["image"], f"{one['count']:,.0f}"] for one in doubtful]
        title = "Look at these again, in case of a slip. If a recount is right, leave it"
        say_table(["row", "image", "recount"], rows, title=title)
    say(*(f"note: {text}" for text in found["notes"]))


def _ranges(figures: Mapping[str, Any]) -> list[str]:
    return [_range(one) for one in (figures, figures.get("population")) if one]


def _range(figures: Mapping[str, Any]) -> str:
    from wildtally.seasons.wording import audited_text

    written = audited_text(figures["total"], figures["low"], figures["high"])
    return written if figures.get("complete", True) else f"{written}, incomplete"
