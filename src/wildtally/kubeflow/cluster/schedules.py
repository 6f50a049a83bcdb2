"""A schedule, and how to know one of ours among Kubeflow's recurring runs."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import BaseModel, ValidationError

from wildtally.kubeflow.cluster.api import Api, Json
from wildtally.kubeflow.cluster.cron import Cron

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
    not_before: datetime | None = None

    def described(self) -> Json:
        start = max(filter(None, [datetime.now(UTC), self.not_before]))
        times = self.cron.times_after(start, _TIMES_SHOWN if self.enabled else 0)
        return {
            "name": self.name,
            "owner": self.owner,
            "cron": self.cron.text,
            "enabled": self.enabled,
            "next": [time.isoformat() for time in times],
            "parameters": dict(self.parameters),
        }


class Mark(BaseModel):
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

    def described(self, api: Api) -> Json:
        link = api.cluster.link(f"recurringrun/details/{self.id}")
        return {**self.schedule.described(), "kubeflow_url": link}


def title(name: str) -> str:
    return f"season {name}"


def ours(api: Api) -> list[Recurring]:
    """Oldest first. A clone that someone made in Kubeflow's UI has another name, and is theirs."""
    found = []
    for listed in api.each("recurringruns", "recurringRuns", **api.scope):
        with suppress(ValidationError):
            mark = Mark.model_validate_json(listed.get("description", ""))
            if listed["display_name"] == title(mark.wildtally_schedule):
                found.append(_recurring(listed, mark))
    return sorted(found, key=lambda one: (one.created_at, one.id))


def _recurring(listed: Json, mark: Mark) -> Recurring:
    start = listed.get("trigger", {}).get("cron_schedule", {}).get("start_time")
    schedule = Schedule(
        mark.wildtally_schedule,
        Cron.parse(mark.cron),
        listed.get("runtime_config", {}).get("parameters", {}),
        mark.owner,
        enabled=listed.get("status") == "ENABLED",
        not_before=datetime.fromisoformat(start) if start else None,
    )
    return Recurring(listed["recurring_run_id"], listed["created_at"], mark.digest, schedule)
