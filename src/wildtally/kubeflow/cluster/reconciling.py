"""One recurring run for each schedule. Kubeflow can neither change one nor keep names unique."""

from dataclasses import replace
from datetime import UTC, datetime

from wildtally.errors import WildtallyError
from wildtally.kubeflow.cluster.api import Api, Json
from wildtally.kubeflow.cluster.experiments import experiment_id
from wildtally.kubeflow.cluster.handover import busy_until
from wildtally.kubeflow.cluster.registering import Version
from wildtally.kubeflow.cluster.schedules import Mark, Recurring, Schedule, ours, title
from wildtally.progress import note
from wildtally.storage.digests import digest_of


def apply(api: Api, wanted: Schedule, version: Version) -> Json:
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
    kept = replace(kept, schedule=replace(wanted, not_before=kept.schedule.not_before))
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

    times = {"cron": wanted.cron.for_kubeflow}
    held = [busy_until(api, known), *(one.schedule.not_before for one in before)]
    if start := max((time for time in held if time and time > datetime.now(UTC)), default=None):
        note(f"{wanted.name}: a run is under way, so none will begin before {start:%F %H:%M} UTC")
        times["start_time"] = start.isoformat()
    mark = Mark(
        wildtally_schedule=wanted.name, owner=wanted.owner, cron=wanted.cron.text, digest=digest
    )
    more = {"trigger": {"cron_schedule": times}, "description": mark.model_dump_json()}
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
