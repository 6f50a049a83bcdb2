"""From noisy counts to a good model: refine."""

from typing import Annotated

import typer

import wildtally
from wildtally.cli.clusters import chosen, is_only_a_link, say_link
from wildtally.cli.display import say, say_json
from wildtally.cli.options import (
    AsJson,
    ClusterUrl,
    Follow,
    Gpus,
    Image,
    Namespace,
    Overrides,
    Results,
    StudyFile,
    TokenFile,
)
from wildtally.cli.training import say_training

app = typer.Typer()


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
    return None
