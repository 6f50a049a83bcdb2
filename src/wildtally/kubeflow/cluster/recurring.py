"""Schedules as recurring runs, which Kubeflow can neither change nor keep unique by name."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import BaseModel, ValidationError

from wildtally.kubeflow.cluster.api import Api, Json
from wildtally.kubeflow.cluster.cron import Cron
from wildtally.kubeflow.cluster.experiments import experiment_id
from wildtally.kubeflow.cluster.registering import Version
from wildtally.storage.digests import digest_of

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

    def described(self) -> Json:
        times = self.cron.times_after(datetime.now(UTC), _TIMES_SHOWN if self.enabled else 0)
        return {
            "name": self.name,
            "owner": self.owner,
            "cron": self.cron.text,
            "enabled": self.enabled,
            "next": [time.isoformat() for time in times],
            "parameters": dict(self.parameters),
        }


class Mark(BaseModel):
    """A recurring run's description, by which we know it for ours."""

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

    def described(self, api: Api) -> Json:
        link = api.cluster.link(f"recurringrun/details/{self.id}")
        return {**self.schedule.described(), "kubeflow_url": link}


def ours(api: Api) -> list[Recurring]:
    """Oldest first. A clone that someone made in Kubeflow's UI has another name, and is theirs."""
    found = []
    for listed in api.each("recurringruns", "recurringRuns", **api.scope):
        with suppress(ValidationError):
            mark = Mark.model_validate_json(listed.get("description", ""))
            if listed["display_name"] == _title(mark.wildtally_schedule):
                found.append(_recurring(listed, mark))
    return sorted(found, key=lambda one: (one.created_at, one.id))


def apply(api: Api, wanted: Schedule, version: Version) -> Json:
    """Leave one recurring run for the schedule. A crash at any point is mended by another go."""
    body = {
        "display_name": _title(wanted.name),
        "experiment_id": experiment_id(api),
        "trigger": {"cron_schedule": {"cron": wanted.cron.for_kubeflow}},
        "max_concurrency": "1",
        "no_catchup": True,
        **version.request(wanted.parameters),
    }
    digest = digest_of(body, wanted.cron.text)[:12]
    before = _namesakes(api, wanted)
    # One that was paused is not resumed, as it would at once make up for the last time it missed.
    sound = [
        one for one in before if (one.digest, one.schedule.enabled) == (digest, wanted.enabled)
    ]
    if sound:
        kept, others, change = sound[0], before, "unchanged"
    else:
        kept, others = _create_paused(api, wanted, body, digest, before)
        change = "replaced" if before else "created"
    for other in others:
        if other.id != kept.id:
            delete(api, other)
    if wanted.enabled and not kept.schedule.enabled:
        api.call("POST", f"recurringruns/{kept.id}:enable")
    return {**kept.described(api), **wanted.described(), "change": change}


def delete(api: Api, one: Recurring) -> None:
    """By default Kubernetes would also delete a run that is under way."""
    api.find(f"recurringruns/{one.id}", method="DELETE", propagation_policy="ORPHAN")


def _create_paused(
    api: Api, wanted: Schedule, body: Json, digest: str, before: list[Recurring]
) -> tuple[Recurring, list[Recurring]]:
    """Paused, so that two are never on at once and a refusal leaves the old one as it was."""
    known = {one.id for one in before}

    def new(among: list[Recurring]) -> list[Recurring]:
        return [one for one in among if one.digest == digest and one.id not in known]

    mark = Mark(
        wildtally_schedule=wanted.name, owner=wanted.owner, cron=wanted.cron.text, digest=digest
    )
    api.create(
        "recurringruns",
        lambda: next(({"id": one.id} for one in new(_namesakes(api, wanted))), None),
        json={**body, "description": mark.model_dump_json(), "mode": "DISABLE"},
    )
    # Someone else may be applying the same, and both must choose alike.
    after = _namesakes(api, wanted)
    return new(after)[-1], after


def _namesakes(api: Api, wanted: Schedule) -> list[Recurring]:
    key = (wanted.owner, wanted.name)
    return [one for one in ours(api) if (one.schedule.owner, one.schedule.name) == key]


def _title(name: str) -> str:
    return f"season {name}"


def _recurring(listed: Json, mark: Mark) -> Recurring:
    parameters = listed.get("runtime_config", {}).get("parameters", {})
    enabled = listed.get("mode") == "ENABLE"
    cron = Cron.parse(mark.cron)
    schedule = Schedule(mark.wildtally_schedule, cron, parameters, mark.owner, enabled)
    return Recurring(listed["recurring_run_id"], listed["created_at"], mark.digest, schedule)
