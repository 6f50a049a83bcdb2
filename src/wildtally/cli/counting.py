"""From a model and imagery to counts."""

import shlex
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import typer

import wildtally
from wildtally.cli.display import say, say_error, say_json, say_table
from wildtally.cli.options import AsJson

app = typer.Typer()
_MOST_LISTED = 5


@app.command()
def count(
    model: Annotated[
        str,
        typer.Argument(help="A registered name, NAME@ALIAS, an MLflow URI or a model's folder."),
    ],
    inputs: Annotated[list[str], typer.Argument(help="Files, folders, globs or image tables.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="For the results.")],
    heat_maps: Annotated[
        bool, typer.Option("--heat-maps", help="Also write where in each image the animals are.")
    ] = False,
    fp32: Annotated[
        bool, typer.Option("--fp32", help="Count in full precision, which is slower.")
    ] = False,
    band_order: Annotated[
        str | None,
        typer.Option(metavar="NAMES", help="For files that name no bands: blue,green,red,nir."),
    ] = None,
    value_scale: Annotated[
        float | None,
        typer.Option(metavar="FACTOR", help="Multiplies the values, to bring them to the model's."),
    ] = None,
    overlap: Annotated[
        Literal["find", "none"], typer.Option(help="none: no two photos show the same ground.")
    ] = "find",
    resolution: Annotated[
        str | None, typer.Option(metavar="SIZE", help='Of a pixel on the ground, such as "2 cm".')
    ] = None,
    animal_scale: Annotated[
        float | None,
        typer.Option(metavar="FACTOR", help="0.5 if animals appear half as large as in training."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Count the animals in imagery, each once. Exits 1 if the total is incomplete."""
    summary = wildtally.count(
        model,
        inputs,
        out=out,
        heat_maps=heat_maps,
        fp32=fp32,
        band_order=band_order,
        value_scale=value_scale,
        overlap=overlap,
        resolution=resolution,
        animal_scale=animal_scale,
    )
    if as_json:
        say_json(summary)
    else:
        _say_totals(summary)
        say(f"Results: {out}", f"To see and correct them: wildtally review {shlex.quote(str(out))}")
    if doubts := summary["doubts"]:
        heading = f"{len(doubts):,} of {summary['images']:,} images leave it in doubt"
        reasons = {one["note"]: one["image"] for one in reversed(doubts)}
        notes = [f"{image}: {reason}" for reason, image in reasons.items()][:_MOST_LISTED]
        say_error("\n  ".join([f"the total is incomplete: {heading}, as counts.csv lists", *notes]))
    if summary["failed"]:
        notes = [failure["note"] for failure in summary["failures"][:_MOST_LISTED]]
        heading = (
            f"{summary['failed']:,} of {summary['images']:,} images failed, as counts.csv lists"
        )
        say_error("\n  ".join([f"the total is incomplete: {heading}", *notes]))
    if not summary["complete"]:
        raise typer.Exit(1)


def _say_totals(summary: Mapping[str, Any]) -> None:
    from wildtally.counting.duplicates import copies_text
    from wildtally.counting.scales import scale_text
    from wildtally.labels.marks import places_in
    from wildtally.reports.page import counted
    from wildtally.reports.passed_over import passed_over_text

    images = counted(summary["images"] - summary["failed"] - summary["copies"], "image")
    say(f"Total: {_total(summary)} in {images}")
    say(*filter(None, [summary["unproven"]]))
    overlap = summary["overlap"]
    if placed := overlap["linked"] + overlap["placed_by_tags"]:
        say(
            f"Placed on the ground: {counted(placed, 'photo')}. Each animal counts once, where the "
            f"images' own counts add up to {summary['sum_over_images']:,.0f}"
        )
    if tagged := overlap["placed_by_tags"]:
        resting = f"{overlap['count_by_tags']:,.0f} of the total"
        say(f"Placed by their tags alone: {counted(tagged, 'photo')}, with {resting}")
    if gaps := overlap["gaps"]:
        say(f"Between the photos: {counted(gaps, 'gap')}, as report.html shows")
    say(*[scale_text(one) for one in summary["scales"] if one["rescaled"]][:_MOST_LISTED])
    if copies := summary["copies"]:
        say(f"Left out of the total: {copies_text(copies)}, as `copy_of` in counts.csv shows")
    if passed_over := summary["passed_over"]:
        say(f"Passed over: {passed_over_text(passed_over)}")
    if summary["total"] is not None and "by_class" in summary:
        say(", ".join(f"{name}: {total:,.0f}" for name, total in summary["by_class"].items()))
    if surveys := summary.get("by_survey"):
        places = places_in(surveys[0])
        rows = [[*(row[place] for place in places), row["images"], _total(row)] for row in surveys]
        say_table([*places, "images", "total"], rows)
    if flagged := summary["flagged"]:
        say(f"Unlike the training imagery: {counted(flagged, 'image')}, as report.html shows")
    warnings = summary["warnings"]
    say(*(f"warning: {one['image']}: {one['note']}" for one in warnings[:_MOST_LISTED]))
    if len(warnings) > _MOST_LISTED:
        say(f"{len(warnings) - _MOST_LISTED:,} more warnings are in counts.csv")


def _total(totals: Mapping[str, Any]) -> str:
    if totals["total"] is None:
        return "none"
    return f"{totals['total']:,.0f}{'' if totals['complete'] else ' (incomplete)'}"
