"""Season after season, by hand or on a calendar: season, schedule and sync."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

import wildtally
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
    chosen,
    is_only_a_link,
    say_link,
)
from wildtally.cli.trends import say_changes, say_trend
from wildtally.errors import WildtallyError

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


def _say_series(result: Mapping[str, Any]) -> None:
    from wildtally.reports.page import total_text
    from wildtally.seasons.wording import audited_text, retraining_text
    from wildtally.storage.paths import as_path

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
    say_changes(result.get("changes", []))
    if result.get("trend"):
        say_trend(result["trend"])
    say(*filter(None, [result.get("why_no_trend")]))
    say("", retraining_text(result["retraining"]), *result["remarks"])
    report = as_path(result["report"])
    say(f"Totals: {report.with_name('totals.csv')}", f"Report: {report}")


_CLOCK = "Times are by Kubeflow's clock: UTC, unless its CRON_TIMEZONE was changed."


@app.command()
def schedule(
    study: Annotated[str, typer.Argument(help="The study's YAML file.", show_default=False)] = "",
    cron: Annotated[
        str, typer.Option(metavar="TIMES", help='Five fields, such as "0 3 * * 1".')
    ] = "",
    name: Annotated[str, typer.Option(help="Of the schedule. [default: the study's]")] = "",
    out: Annotated[
        str, typer.Option(metavar="DIR", help="On s3://. [default: in the cluster's store]")
    ] = "",
    season: Annotated[str, typer.Option(metavar="NAME", help="Count only this season.")] = "",
    overrides: Overrides = None,
    cluster: ClusterUrl = "",
    namespace: Namespace = "",
    token_file: TokenFile = "",
    gpus: Gpus = 0,
    image: Image = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check it and show the times. Needs no cluster.")
    ] = False,
    listing: Annotated[bool, typer.Option("--list", help="Show the schedules.")] = False,
    remove: Annotated[str, typer.Option(metavar="NAME", help="Remove this schedule.")] = "",
    as_json: AsJson = False,
) -> None:
    """Have Kubeflow run `season` on a calendar. Applying it again leaves one schedule."""
    applying = bool(study or cron or dry_run)
    if applying + listing + bool(remove) != 1 or (applying and not (study and cron)):
        raise WildtallyError('give STUDY --cron "0 3 * * 1", or --list, or --remove NAME')
    where = None if dry_run and not cluster else chosen(cluster, namespace, token_file, gpus, image)
    if applying:
        applied = wildtally.schedule(
            study,
            cron=cron,
            cluster=where,
            name=name,
            out=out,
            overrides=overrides or (),
            season=season,
            dry_run=dry_run,
        )
        return say_json(applied) if as_json else _say_schedules([applied])
    if not where:
        raise WildtallyError("schedules are kept by Kubeflow: give --cluster URL")
    if remove:
        removed = wildtally.unschedule(remove, cluster=where)
        return say_json(removed) if as_json else say(f"Removed the schedule {remove}")
    found = wildtally.list_schedules(cluster=where)
    if as_json:
        return say_json(found)
    return _say_schedules(found) if found else say("There are no schedules.")


@app.command()
def sync(
    file: Annotated[Path, typer.Argument(help="The defaults and schedules, as YAML.")],
    cluster: ClusterUrl,
    namespace: Namespace = "",
    token_file: TokenFile = "",
    as_json: AsJson = False,
) -> None:
    """Register the pipelines with Kubeflow, and keep just the schedules that a file lists."""
    where = wildtally.Cluster(cluster, namespace=namespace, token_file=token_file)
    done = wildtally.sync(file, cluster=where)
    if as_json:
        return say_json(done)
    say(*(f"Registered: {version}" for version in done["pipelines"].values()))
    say(*(f"Removed the schedule {name}" for name in done["removed"]))
    return _say_schedules(done["schedules"])


def _say_schedules(schedules: Sequence[Mapping[str, Any]]) -> None:
    for one in schedules:
        standing = [one.get("change"), one["owner"] and f"kept by {one['owner']}"]
        standing.append(not one["enabled"] and "paused")
        say(", ".join([f"{one['name']}: {one['cron']}", *filter(None, standing)]))
        say(f"  Study: {one['parameters']['study_uri']}")
        if times := [f"{datetime.fromisoformat(time):%a %Y-%m-%d %H:%M}" for time in one["next"]]:
            say(f"  Next:  {', '.join(times)}")
        if "kubeflow_url" in one:
            say(f"  Link:  {one['kubeflow_url']}")
    if any(one["next"] for one in schedules):
        say(_CLOCK)
