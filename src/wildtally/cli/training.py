"""From a study to a model: demo, label, validate, train, crossval and refine."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import wildtally
from wildtally.cli.display import say, say_figures, say_json
from wildtally.cli.options import (
    AsJson,
    ClusterUrl,
    Follow,
    Gpus,
    Image,
    Namespace,
    NoBrowser,
    Observer,
    Overrides,
    PagePort,
    Results,
    StudyFile,
    TokenFile,
    chosen,
    is_only_a_link,
    say_link,
)
from wildtally.storage.workspace import DEMO

app = typer.Typer()


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(help="For the surveys and results.")] = DEMO,
    only: Annotated[str | None, typer.Option(help="seals or albatrosses.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train, promote and count on two small synthetic surveys."""
    shown = wildtally.demo(folder, only=[only] if only else [])
    if as_json:
        return say_json(shown)
    for name, result in shown.items():
        say("", f"The {name}, on their test images (95% intervals in brackets):")
        say_training(result["metrics"])
        say(f"New survey: {result['total']:.0f} {name}, in {result['counts']}")
        if flight := result.get("flight"):
            say(
                f"Flight over {flight['truth']} {name}: {flight['sum_over_images']:.0f} in its "
                f"{flight['images']} photos, and {flight['total']:.0f} with each counted once, "
                f"in {flight['counts']}"
            )
        say(f"Study to copy from: {result['study']}")
    return say("", "Open the runs and models in MLflow with: wildtally ui")


@app.command()
def label(
    study: StudyFile,
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="NAME", help="A kind of animal. Give it once for each."),
    ] = None,
    observer: Observer = None,
    port: PagePort = None,
    no_browser: NoBrowser = False,
) -> None:
    """Label a study's images in the browser, helped by a quick model."""
    wildtally.label(
        study, classes=classes or (), observer=observer, port=port, browser=not no_browser
    )


@app.command()
def validate(
    study: StudyFile, out: Results = None, overrides: Overrides = None, as_json: AsJson = False
) -> None:
    """Check a study's images and labels. Exits 1 on errors."""
    from wildtally.reports.passed_over import passed_over_text
    from wildtally.reports.validation import abridged

    found = wildtally.validate(study, out=out, overrides=overrides or ())
    if as_json:
        say_json(found)
    else:
        for kind, texts in [("error", found["errors"]), ("warning", found["warnings"])]:
            say(*(f"{kind}: {text}" for text in abridged(texts, found["report"])))
        if found["passed_over"]:
            say(f"Passed over: {passed_over_text(found['passed_over'])}")
        if found["valid"]:
            say(
                f"Ready to train: {found['images']:,} labelled images, {found['animals']:,} animals"
            )
        say(f"Report: {found['report']}")
    raise typer.Exit(0 if found["valid"] else 1)


@app.command()
def train(
    study: StudyFile,
    out: Results = None,
    overrides: Overrides = None,
    cluster: ClusterUrl = "",
    namespace: Namespace = "",
    token_file: TokenFile = "",
    gpus: Gpus = 0,
    image: Image = "",
    follow: Follow = False,
    as_json: AsJson = False,
) -> None:
    """Train a model, and promote it if it beats the champion."""
    where = chosen(cluster, namespace, token_file, gpus, image, follow)
    metrics = wildtally.train(study, out=out, overrides=overrides or (), cluster=where)
    if as_json:
        return say_json(metrics)
    if is_only_a_link(metrics):
        return say_link(metrics)
    say("", "On the test split (95% intervals in brackets):")
    return say_training(metrics)


@app.command()
def crossval(
    study: StudyFile,
    out: Results = None,
    repeats: Annotated[int | None, typer.Option(help="Trainings of each fold.")] = None,
    labels: Annotated[
        list[str] | None, typer.Option(help="A set of training labels to compare. May be repeated.")
    ] = None,
    overrides: Overrides = None,
    cluster: ClusterUrl = "",
    namespace: Namespace = "",
    token_file: TokenFile = "",
    gpus: Gpus = 0,
    image: Image = "",
    follow: Follow = False,
    as_json: AsJson = False,
) -> None:
    """Leave one site out, to see how a model travels."""
    where = chosen(cluster, namespace, token_file, gpus, image, follow)
    metrics = wildtally.crossval(
        study,
        out=out,
        overrides=overrides or (),
        repeats=repeats,
        labels=labels or (),
        cluster=where,
    )
    if as_json:
        return say_json(metrics)
    if is_only_a_link(metrics):
        return say_link(metrics)
    say("", f"The mean of {len(metrics['by_site'])} sites, each left out in turn:")
    say_figures(metrics["test"])
    return say(f"Report: {metrics['report']}")


def say_training(metrics: Mapping[str, Any]) -> None:
    say_figures(metrics["test"], metrics["intervals"])
    standing = "is the champion" if metrics["promoted"] else "was not promoted"
    say(f"{metrics['model_uri']} {standing}. {metrics['reason']}", f"Report: {metrics['report']}")


@app.command()
def refine(
    study: StudyFile,
    out: Results = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Train now, although some rows are still blank.")
    ] = False,
    overrides: Overrides = None,
    cluster: ClusterUrl = "",
    namespace: Namespace = "",
    token_file: TokenFile = "",
    gpus: Gpus = 0,
    image: Image = "",
    follow: Follow = False,
    as_json: AsJson = False,
) -> None:
    """Recount the few images that matter most, and fine-tune. Run it again after each sheet."""
    where = chosen(cluster, namespace, token_file, gpus, image, follow)
    result = wildtally.refine(
        study, out=out, overrides=overrides or (), partial=partial, cluster=where
    )
    if as_json:
        return say_json(result)
    if is_only_a_link(result):
        return say_link(result)
    if result["trained"]:
        say("", "On the test split (95% intervals in brackets):")
        say_training(result)
    tally = "{recounted:,} recounted, {unusable:,} unusable, {unverified:,} still unverified"
    say("", f"Images: {tally.format(**result)}", f"Next: {result['next']}")
    for sheet in result["sheets"]:
        say("", f"  Sheet:    {sheet['sheet']} ({sheet['blank_rows']:,} to do)")
        say(f"  Pictures: {sheet['page']}")
        say(f"  By clicks: wildtally review {shlex.quote(sheet['sheet'].rpartition('/')[0])}")
    return None
