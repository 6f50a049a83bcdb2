"""Seasons on a calendar: schedule and sync."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

import wildtally
from wildtally.cli.display import say, say_json
from wildtally.cli.options import AsJson, ClusterUrl, Namespace, TokenFile

app = typer.Typer()

_CLOCK = "Times are by Kubeflow's clock: UTC, unless its CRON_TIMEZONE was changed."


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


def _say_schedules(schedules: list[dict[str, Any]]) -> None:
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
