"""A study's season on a calendar: one of Kubeflow's recurring runs for each schedule.

Ordinary cron, spelt so that Kubeflow reads it in the same way.

Kubeflow's parser, robfig/cron, takes the first field for seconds and has no weekday 7. Its
versions differ on steps in the day fields, so it is given only numbers, ranges and plain stars.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby, islice
from pathlib import Path
from typing import Self, cast

from cronsim import CronSim, CronSimError
from pydantic import BaseModel, ValidationError

from wildtally.arguments import public
from wildtally.errors import WildtallyError
from wildtally.kubeflow.abandoned import close_abandoned_runs
from wildtally.kubeflow.client import Api, Json, experiment_id
from wildtally.kubeflow.cluster import Cluster, as_cluster, remote_results, run_parameters
from wildtally.kubeflow.versions import PipelineVersion, version_to_run
from wildtally.progress import note
from wildtally.results import RemovedSchedules, ScheduleResult
from wildtally.storage.digests import digest_of
from wildtally.storage.paths import AnyPath
from wildtally.study.inputs import StudyLike

_MACROS = {
    "@hourly": "0 * * * *",
    **dict.fromkeys(["@daily", "@midnight"], "0 0 * * *"),
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    **dict.fromkeys(["@yearly", "@annually"], "0 0 1 1 *"),
}
_FORM = 'give minute, hour, day, month and weekday, such as "0 3 * * 1" for Mondays at 03:00'


@dataclass(frozen=True)
class Cron:
    """
    >>> Cron.parse("30 */6 * nov-dec 5-7").for_kubeflow
    '0 30 0,6,12,18 * 11-12 0,5-6'
    """

    text: str
    for_kubeflow: str

    @classmethod
    def parse(cls, written: str) -> Self:
        text = " ".join(written.split())
        try:
            return cls(text, _translated(_MACROS.get(text.lower(), text)))
        except CronSimError as error:
            raise WildtallyError(f"the cron {text!r} cannot be used: {error}") from None

    def times_after(self, moment: datetime, number: int) -> list[datetime]:
        return list(islice(CronSim(self.for_kubeflow, moment), number))


def _translated(text: str) -> str:
    if "TZ=" in text.upper():
        raise CronSimError("Kubeflow has one time zone for all schedules, so give the time in it")
    if len(text.split()) != 5:
        raise CronSimError(_FORM)
    try:
        parsed = CronSim(text, datetime.min)
    except (CronSimError, ValueError, TypeError) as error:
        fault = str(error).lower() if isinstance(error, CronSimError) else "bad field"
        raise CronSimError(f"{fault}; {_FORM}") from None
    if min(parsed.days) < 0 or not all(isinstance(day, int) for day in parsed.weekdays):
        raise CronSimError("Kubeflow has no L, W or #, so name the days")
    days = _field(parsed.days, 31)
    weekdays = _field({cast(int, day) % 7 for day in parsed.weekdays}, 7)
    if parsed.day_and and "*" not in (days, weekdays):
        raise CronSimError(
            "crons disagree on a step such as */2 in one day field beside a choice in the other. "
            "Leave one of them as *, or list the days to run on either"
        )
    if not parsed.day_and and "*" in (days, weekdays):
        # Either field may match, and one always does.
        days = weekdays = "*"
    clock = ["0", _field(parsed.minutes, 60), _field(parsed.hours, 24)]
    return " ".join([*clock, days, _field(parsed.months, 12), weekdays])


def _field(values: Collection[int], possible: int) -> str:
    if len(values) == possible:
        return "*"
    in_a_row = groupby(enumerate(sorted(values)), key=lambda pair: pair[1] - pair[0])
    spans = [[value for _, value in span] for _, span in in_a_row]
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


NAME_PATTERN = r"^\w[\w .-]{0,119}$"
_TIMES_SHOWN = 3


@dataclass(frozen=True)
class Schedule:
    name: str
    cron: Cron
    parameters: Mapping[str, object]
    owner: str = ""
    """Who lists it in a file for `sync`. Blank for one made by `schedule`."""
    enabled: bool = True

    def described(self) -> ScheduleResult:
        times = self.cron.times_after(datetime.now(UTC), _TIMES_SHOWN if self.enabled else 0)
        return {
            "name": self.name,
            "owner": self.owner,
            "cron": self.cron.text,
            "enabled": self.enabled,
            "next": [time.isoformat() for time in times],
            "parameters": dict(self.parameters),
        }


class ScheduleMark(BaseModel):
    """A recurring run's description."""

    wildtally_schedule: str
    owner: str
    cron: str
    digest: str


@dataclass(frozen=True)
class Recurring:
    id: str
    created_at: str
    digest: str
    schedule: Schedule

    def described(self, api: Api) -> ScheduleResult:
        link = api.cluster.link(f"recurringrun/details/{self.id}")
        return {**self.schedule.described(), "kubeflow_url": link}


def title(name: str) -> str:
    return f"season {name}"


def ours(api: Api) -> list[Recurring]:
    """Oldest first. A clone that someone made in Kubeflow's UI has another name, and is theirs."""
    found = []
    for listed in api.each("recurringruns", "recurringRuns", **api.scope):
        with suppress(ValidationError):
            mark = ScheduleMark.model_validate_json(listed.get("description", ""))
            if listed["display_name"] == title(mark.wildtally_schedule):
                found.append(_recurring(listed, mark))
    return sorted(found, key=lambda one: (one.created_at, one.id))


def _recurring(listed: Json, mark: ScheduleMark) -> Recurring:
    schedule = Schedule(
        mark.wildtally_schedule,
        Cron.parse(mark.cron),
        listed.get("runtime_config", {}).get("parameters", {}),
        mark.owner,
        enabled=listed.get("status") == "ENABLED",
    )
    return Recurring(listed["recurring_run_id"], listed["created_at"], mark.digest, schedule)


def apply(api: Api, wanted: Schedule, version: PipelineVersion) -> ScheduleResult:
    """A crash at any point is mended by another go."""
    body = {
        "display_name": title(wanted.name),
        "experiment_id": experiment_id(api),
        "max_concurrency": "1",
        "no_catchup": True,
        **version.request(wanted.parameters),
    }
    digest = digest_of(body, wanted.cron)[:12]
    before = _namesakes(api, wanted)
    same = [one for one in before if one.digest == digest]
    # One that was paused is not resumed, as it would at once make up for the last time it missed.
    if sound := [one for one in same if one.schedule.enabled == wanted.enabled]:
        kept, present, change = sound[0], before, "unchanged"
    else:
        kept, present = _create_paused(api, wanted, body, digest, before)
        change = "replaced" if before else "created"
    for other in present:
        if other.id != kept.id:
            delete(api, other)
    if wanted.enabled and not kept.schedule.enabled:
        api.call("POST", f"recurringruns/{kept.id}:enable")
    kept = replace(kept, schedule=wanted)
    return {**kept.described(api), "change": change}


def delete(api: Api, one: Recurring) -> None:
    """By default Kubernetes would also delete a run that is under way."""
    api.find(f"recurringruns/{one.id}", method="DELETE", propagation_policy="ORPHAN")


def _create_paused(
    api: Api, wanted: Schedule, body: Json, digest: str, before: list[Recurring]
) -> tuple[Recurring, list[Recurring]]:
    """Paused, so that two are never on at once and a refusal leaves the old one as it was."""
    known = {one.id for one in before}

    def newest(present: list[Recurring]) -> Recurring | None:
        """Someone else may be applying the same, and both must choose alike."""
        new = [one for one in present if one.id not in known]
        return next((one for one in reversed(new) if one.digest == digest), None)

    mark = ScheduleMark(
        wildtally_schedule=wanted.name, owner=wanted.owner, cron=wanted.cron.text, digest=digest
    )
    trigger = {"cron_schedule": {"cron": wanted.cron.for_kubeflow}}
    more = {"trigger": trigger, "description": mark.model_dump_json()}
    api.create(
        "recurringruns",
        lambda: {"id": made.id} if (made := newest(_namesakes(api, wanted))) else None,
        json={**body, **more, "mode": "DISABLE"},
    )
    if not (made := newest(present := _namesakes(api, wanted))):
        raise WildtallyError(f"someone else is changing the schedule {wanted.name!r}: try again")
    return made, present


def _namesakes(api: Api, wanted: Schedule) -> list[Recurring]:
    key = (wanted.owner, wanted.name)
    return [one for one in ours(api) if (one.schedule.owner, one.schedule.name) == key]


@public
def schedule(
    study: StudyLike,
    *,
    cron: str,
    cluster: str | Cluster | None = None,
    name: str = "",
    out: str | AnyPath | None = None,
    overrides: Sequence[str] = (),
    season: str | int = "",
    dry_run: bool = False,
) -> ScheduleResult:
    """Have Kubeflow run `season` on a calendar.

    Args:
        study: A study's file or folder, a `Study`, or a dict of its settings.
        cron: The times, as five fields in UTC.
        cluster: Kubeflow's address, or a `Cluster`.
        name: It replaces any schedule of this name. The default is the study's.
        out: An s3:// folder for the results. The default is in the store.
        overrides: Changes to the study, such as "training.epochs=3".
        season: Count only this season.
        dry_run: Check it and show it, without a cluster.

    Returns:
        The schedule, with its "next" times.

    Example:
        study = "s3://surveys/seals/study.yaml"
        print(wildtally.schedule(study, cron="0 3 * * 1", dry_run=True)["next"])
    """
    from wildtally.kubeflow.upload import Packed

    if not (cluster or dry_run):
        raise WildtallyError("a schedule needs Kubeflow: give --cluster URL, or try --dry-run")
    where = as_cluster(cluster) if cluster else None
    when, output_uri = Cron.parse(cron), remote_results(out)
    packed = Packed.check("season", study, overrides, scheduled=True)
    if not (name or packed.study):
        raise WildtallyError("the study's name cannot be read from here: give one with --name")
    if not re.fullmatch(NAME_PATTERN, name := name or packed.name):
        raise WildtallyError("a schedule's name may hold only letters, digits, spaces and . _ -")
    more = {"season": str(season), **({"gpus": where.gpus, "image": where.image} if where else {})}
    if dry_run or not where:
        parameters = run_parameters(str(packed.source), overrides, output_uri, **more)
        return {**Schedule(name, when, parameters).described(), "change": "not applied"}
    close_abandoned_runs(api := Api(where))
    version = version_to_run(api, "season")
    parameters = run_parameters(*packed.send(), output_uri, **more)
    if isinstance(packed.source, Path):
        note("The schedule runs a copy of what is on this disk: apply it again after a change")
    return apply(api, Schedule(name, when, parameters), version)


@public
def list_schedules(*, cluster: str | Cluster) -> list[ScheduleResult]:
    """List a cluster's schedules.

    Args:
        cluster: Kubeflow's address, or a `Cluster`.

    Returns:
        Those made by `schedule`, and those of any chart, which have an "owner".

    Example:
        for one in wildtally.list_schedules(cluster=url):
            print(one["name"], one["next"])
    """
    close_abandoned_runs(api := Api(as_cluster(cluster)))
    return [one.described(api) for one in ours(api)]


@public
def unschedule(name: str, *, cluster: str | Cluster) -> RemovedSchedules:
    """Remove a schedule. A run that is under way goes on.

    Args:
        name: As `list_schedules` shows it.
        cluster: Kubeflow's address, or a `Cluster`.

    Returns:
        Its name, under "removed".

    Example:
        study = "s3://surveys/seals/study.yaml"
        wildtally.schedule(study, cron="0 3 * * 1", name="weekly", cluster=url)
        wildtally.unschedule("weekly", cluster=url)
    """
    close_abandoned_runs(api := Api(as_cluster(cluster)))
    everyones = ours(api)
    named = [one for one in everyones if one.schedule.name == name]
    if not named:
        known = ", ".join(sorted({one.schedule.name for one in everyones})) or "none"
        raise WildtallyError(f"there is no schedule {name!r}; Kubeflow has {known}")
    if not (own := [one for one in named if not one.schedule.owner]):
        raise WildtallyError(
            f"{name!r} is kept by {named[0].schedule.owner}, which would put it back: take it out "
            "of that chart's `schedules`"
        )
    for one in own:
        delete(api, one)
    return {"removed": [name]}
