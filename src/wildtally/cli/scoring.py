"""Judging anyone's labels or predictions: score and observers."""

from typing import Annotated

import typer

import wildtally
from wildtally.cli.display import say, say_figures, say_json, say_table
from wildtally.cli.options import AsJson
from wildtally.storage.paths import as_path
from wildtally.storage.workspace import REPORT

app = typer.Typer()
_RADIUS = "Points this close mark the same animal, such as '1.5 m' or '20 px'."
Images = Annotated[
    str | None, typer.Option(metavar="DIR", help="The images, if they are not beside the labels.")
]
LabelSettings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="[FILE:]KEY=VALUE",
        help="How to read the labels, as in a study: orientation=stored, columns.image=Photo.",
    ),
]


@app.command()
def score(
    truth: Annotated[str, typer.Argument(help="True counts or points.")],
    predicted: Annotated[str, typer.Argument(help="Predicted counts or points.")],
    radius: Annotated[str | None, typer.Option(help=_RADIUS)] = None,
    truth_column: Annotated[str | None, typer.Option(help="The column of true counts.")] = None,
    predicted_column: Annotated[str | None, typer.Option(help="The column of predictions.")] = None,
    images: Images = None,
    overrides: LabelSettings = None,
    as_json: AsJson = False,
) -> None:
    """Score counts, or with --radius points, against the truth."""
    figures = wildtally.score(
        truth,
        predicted,
        radius=radius,
        truth_column=truth_column,
        predicted_column=predicted_column,
        images=images,
        overrides=overrides or (),
    )
    (say_json if as_json else say_figures)(figures)


@app.command()
def observers(
    files: Annotated[
        list[str], typer.Argument(help="A file or a folder of points from each observer.")
    ],
    radius: Annotated[str, typer.Option(help=_RADIUS)],
    crs: Annotated[str | None, typer.Option(help="For files on the map that state none.")] = None,
    out: Annotated[str, typer.Option(metavar="DIR", help="For the report.")] = "runs/observers",
    images: Images = None,
    missing_labels: Annotated[
        str, typer.Option(help="empty: an observer found nothing on images that they do not name.")
    ] = "unlabelled",
    overrides: LabelSettings = None,
    as_json: AsJson = False,
) -> None:
    """Measure how well observers agree."""
    agreement = wildtally.observers(
        files,
        radius=radius,
        crs=crs,
        out=out,
        images=images,
        missing_labels=missing_labels,
        overrides=overrides or (),
    )
    if as_json:
        return say_json(agreement.as_dict())
    for table in agreement.tables():
        say_table(table.columns, table.rows, title=table.caption)
    return say("", f"Report: {as_path(out) / REPORT}")
