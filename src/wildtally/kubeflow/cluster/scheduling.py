"""A study's season on a calendar."""

import re
from collections.abc import Sequence
from pathlib import Path

from wildtally.errors import WildtallyError
from wildtally.kubeflow.cluster.address import Cluster, as_cluster
from wildtally.kubeflow.cluster.api import Api, Json
from wildtally.kubeflow.cluster.cron import Cron
from wildtally.kubeflow.cluster.parameters import remote_results, run_parameters
from wildtally.kubeflow.cluster.reconciling import apply, delete
from wildtally.kubeflow.cluster.registering import version_to_run
from wildtally.kubeflow.cluster.schedules import NAME_PATTERN, Schedule, ours
from wildtally.progress import note
from wildtally.storage.places import Place


def schedule(
    study: str | Place,
    *,
    cron: str,
    cluster: str | Cluster | None = None,
    name: str = "",
    out: str | Place | None = None,
    overrides: Sequence[str] = (),
    season: str | int = "",
    dry_run: bool = False,
) -> Json:
    """Have Kubeflow run `season` at the times of a five-field `cron`, which "next" begins to list.

    It replaces any schedule of that `name`, which is the study's unless given.
    """
    from wildtally.kubeflow.cluster.packing import Packed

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
    api = Api(where)
    version = version_to_run(api, "season")
    parameters = run_parameters(*packed.send(), output_uri, **more)
    if isinstance(packed.source, Path):
        note("The schedule runs a copy of what is on this disk: apply it again after a change")
    return apply(api, Schedule(name, when, parameters), version)


def list_schedules(*, cluster: str | Cluster) -> list[Json]:
    """Those made by `schedule`, and those of any chart, which have an "owner"."""
    api = Api(as_cluster(cluster))
    return [one.described(api) for one in ours(api)]


def unschedule(name: str, *, cluster: str | Cluster) -> Json:
    """Remove a schedule. A run that is under way goes on."""
    api = Api(as_cluster(cluster))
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
