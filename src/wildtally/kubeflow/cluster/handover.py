"""When a schedule may take over from another. Kubeflow keeps apart only the runs of one."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice

from wildtally.kubeflow.cluster.api import Api, Json, where
from wildtally.kubeflow.cluster.following import ENDED

_RUNS_RECALLED = 20
_LEAST_WAIT = timedelta(minutes=10)
# A run that was lost stays "running" for ever.
_LONGEST_WAIT = timedelta(days=1)


def busy_until(api: Api, recurring_run_ids: Iterable[str]) -> datetime | None:
    """When their runs should have ended, if one is under way."""
    runs: list[Json] = []
    for one in recurring_run_ids:
        query = {"sort_by": "created_at desc", **where("recurring_run_id", one), **api.scope}
        runs += islice(api.each("runs", "runs", **query), _RUNS_RECALLED)
    return likely_end(runs, datetime.now(UTC).replace(microsecond=0))


def likely_end(runs: Sequence[Json], now: datetime) -> datetime | None:
    """A run is allowed as long as the longest before it, or as long again as it has had."""
    began = [_time(run, "created_at") for run in runs if run.get("state") not in ENDED]
    if not began:
        return None
    ended = [run for run in runs if run.get("state") in ENDED and "finished_at" in run]
    usual = [max(began) + (_time(run, "finished_at") - _time(run, "created_at")) for run in ended]
    return min(max([*usual, now + (now - max(began)), now + _LEAST_WAIT]), now + _LONGEST_WAIT)


def _time(run: Json, field: str) -> datetime:
    return datetime.fromisoformat(run[field])
