"""From a count to a total with an interval: audit plan and audit estimate."""

import shlex
from typing import Annotated, Any

import typer

import wildtally
from wildtally.cli.display import say, say_error, say_json, say_table
from wildtally.cli.options import AsJson

app, audit = typer.Typer(), typer.Typer(no_args_is_help=True)
app.add_typer(audit, name="audit", help="Get a total with an interval, from a few recounts.")

Folder = Annotated[str, typer.Argument(metavar="DIR", help="What `count --out` wrote.")]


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
        f"Pictures: {planned['cut_outs']}",
        "Where a picture has a yellow line, count the animals whose centre is on its bright side.",
        f"Fill in:  {planned['sheet']}",
        f"Then run: wildtally audit estimate {shlex.quote(folder)}",
    )


@audit.command()
def estimate(
    folder: Folder,
    precision: Annotated[
        float | None, typer.Option(help="The wanted half-width, such as 0.05 for ±5%.")
    ] = None,
    availability: Annotated[
        tuple[float, float, float] | None,
        typer.Option(
            metavar="SHARE LOW HIGH",
            help="The share of the population that can be seen, with its 95% limits.",
        ),
    ] = None,
    planned_in: Annotated[
        str | None,
        typer.Option(
            "--audit", metavar="DIR", help="Use the audit of another count of the images."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Estimate the true total from the recounts. Exits 1 if the count is incomplete."""
    wanted = {} if precision is None else {"precision": precision}
    found = wildtally.audit_estimate(folder, availability=availability, audit=planned_in, **wanted)
    (say_json if as_json else _say_estimate)(found)
    if not found["complete"]:
        failed = f"it leaves out {found['failed']:,} that failed to count"
        why = failed if found["failed"] else "the column `doubt` of counts.csv says why"
        say_error(f"the total is incomplete: {why}")
        raise typer.Exit(1)


def _say_estimate(found: dict[str, Any]) -> None:
    from wildtally.labels.marks import places_in

    say(f"Total, with its 95% interval: {_range(found)}")
    if "population" in found:
        say(f"Population: {_range(found['population'])}")
    say(
        f"The model counted {found['model_total']:,.0f}; "
        f"{found['recounts']:,} of {found['units']:,} images or tiles were recounted."
    )
    if more := found["more_recounts"]:
        say(
            f"For ±{found['wanted_precision'] * 100:g}%, recount about {more:,} more: "
            f"run `audit plan` with -n {found['recounts'] + more}"
        )
    headings = ["total", *(["population"] if "population" in found else [])]
    if sites := found.get("by_site"):
        columns = [*places_in(sites[0]), "recounts"]
        rows = [[*(site[column] for column in columns), *_ranges(site)] for site in sites]
        say_table([*columns, *headings], rows, title="By site")
    if classes := found.get("by_class"):
        rows = [[name, *_ranges(figures)] for name, figures in classes.items()]
        say_table(["class", *headings], rows, title="By class")
    say(*(f"note: {text}" for text in found["notes"]))


def _ranges(figures: dict[str, Any]) -> list[str]:
    return [_range(one) for one in (figures, figures.get("population")) if one]


def _range(figures: dict[str, Any]) -> str:
    written = "{total:,.0f} ({low:,.0f} to {high:,.0f})".format_map(figures)
    return written if figures.get("complete", True) else f"{written}, incomplete"
