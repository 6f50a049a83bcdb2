"""Between people's own files and ours: init and export."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import wildtally
from wildtally.cli.display import say, say_json
from wildtally.cli.options import AsJson
from wildtally.storage.paths import as_path, in_s3

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[str, typer.Argument(help="Holds the images, and any counts or labels.")],
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="For the study. [default: FOLDER]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Look at a folder and draft a study for it."""
    draft = wildtally.init(folder, out=out)
    if as_json:
        return say_json(draft)
    kind, step = (f"a {draft['task']}", "validate") if draft["has_labels"] else ("a", "label")
    return say(
        f"Drafted {kind} study of {draft['images']:,} images. It assumes:",
        *(f"- {line}" for line in draft["assumed"]),
        f"Check these, then run: wildtally {step} {shlex.quote(draft['study'])}",
    )


@app.command()
def export(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="What `count --out` wrote.")],
    format: Annotated[str, typer.Option(metavar="TOOL", help="dotdotgoose or label-studio.")],
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="A new folder. [default: DIR/review/TOOL]")
    ] = None,
    image: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this image, folder or glob. May be repeated."),
    ] = None,
    doubtful: Annotated[
        int | None, typer.Option(metavar="N", help="Only the N most doubtful images.")
    ] = None,
    crowded: Annotated[
        int | None, typer.Option(metavar="N", help="Only the N images with the highest counts.")
    ] = None,
    random: Annotated[
        int | None, typer.Option(metavar="N", help="Only N images at random.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Changes the random choice.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Export detections to a labelling tool, to correct them and use them as labels.

    Several ways of choosing images add up.
    """
    project = wildtally.export(
        folder,
        format=format,
        out=out,
        images=image or None,
        doubtful=doubtful,
        crowded=crowded,
        random=random,
        seed=seed,
    )
    if as_json:
        return say_json(project)
    file = as_path(project["file"])
    say(f"Exported {project['points']:,} points on {project['images']:,} images.")
    if project["failed"]:
        say(f"warning: images that failed to count are left out: {project['failed']:,}")
    say(*(f"warning: too large to export, so use QGIS: {image}" for image in project["too_large"]))
    if in_s3(file):
        copying = shlex.join(["aws", "s3", "sync", str(file.parent), file.parent.name])
        say(f"The tool reads only a disk, so copy the folder first: {copying}")
        file = Path(file.parent.name, file.name).absolute()
    if format == "dotdotgoose":
        return say(
            f"Load {file} in DotDotGoose, correct it, and add it to a study's `labels`.",
            "Where an image needs no correction, write yes in its field `checked`.",
        )
    return say(
        "Start Label Studio with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and",
        f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={shlex.quote(str(file.parents[1]))}",
        f"In a new project, paste {file.with_name('interface.xml')} as the labeling interface,",
        f"add {file.parent} as local storage without syncing it, and import {file.name}.",
        "Export the corrections as JSON, and add that file to a study's `labels`.",
    )
