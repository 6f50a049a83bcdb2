"""Season after season."""

from typing import Annotated, Any

import typer

import wildtally
from wildtally.cli.clusters import chosen, is_only_a_link, say_link
from wildtally.cli.display import say, say_error, say_json, say_table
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

app = typer.Typer()


@app.command()
def season(
    study: StudyFile,
    out: Results = None,
    season: Annotated[str, typer.Option(metavar="NAME", help="Count only this season.")] = "",
    overrides: Overrides = None,
    cluster: ClusterUrl = "",
    namespace: Namespace = "",
    token_file: TokenFile = "",
    gpus: Gpus = 0,
    image: Image = "",
    follow: Follow = False,
    as_json: AsJson = False,
) -> None:
    """Retrain on new labels, count new surveys, and publish the trend. Exits 1 on a problem."""
    where = chosen(cluster, namespace, token_file, gpus, image, follow)
    result = wildtally.season(
        study, out=out, overrides=overrides or (), season=season, cluster=where
    )
    if as_json:
        say_json(result)
    elif is_only_a_link(result):
        say_link(result)
    else:
        _say_series(result)
    if problems := result.get("problems"):
        say_error("\n  ".join(["the totals are published, but:", *problems]))
        raise typer.Exit(1)


def _say_series(result: dict[str, Any]) -> None:
    from wildtally.evaluation.wording import total_text
    from wildtally.storage.places import place
    from wildtally.surveys.seasons.wording import audited_text, retraining_text

    rows = [
        [
            *(row["site"], row["season"], total_text(row["total"])),
            audited_text(row["audited_total"], row["audited_low"], row["audited_high"]),
            *(row["status"], row["basis"]),
        ]
        for row in result["totals"]
    ]
    columns = ["site", "season", "total", "audited (95%)", "status", "basis"]
    say_table(columns, rows, title=f"Counted by {result['model_uri']}:")
    say("", retraining_text(result["retraining"]), *result["remarks"])
    report = place(result["report"])
    say(f"Totals: {report.with_name('totals.csv')}", f"Report: {report}")
