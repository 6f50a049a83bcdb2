"""The season pipeline as a function."""

from collections.abc import Sequence
from typing import Any

from wildtally.errors import WildtallyError
from wildtally.kubeflow.cluster.address import Cluster
from wildtally.kubeflow.supervising import CrashError
from wildtally.kubeflow.workflows import run_study
from wildtally.progress import Event, listening
from wildtally.storage.files import read_json
from wildtally.storage.outputs import METRICS, REPORT, results_of
from wildtally.storage.places import Place
from wildtally.study.loading import load_study


def season(
    study: str | Place,
    *,
    out: str | Place | None = None,
    overrides: Sequence[str] = (),
    season: str | int = "",
    cluster: str | Cluster | None = None,
) -> dict[str, Any]:
    """Retrain if labels are new, count what is new, and publish the totals.

    With `season`, only that season is counted. The result is metrics.json. What went wrong
    without stopping the run, such as a failed image or training, is among its "problems".
    """
    events: list[Event] = []
    try:
        with listening(lambda event: events.append(event) if event.kind == "run" else None):
            return run_study("season", study, out, overrides, cluster, season=str(season))
    except WildtallyError as error:
        if not events:
            raise
        from wildtally.tracking.runs import Run
        from wildtally.tracking.trainings import has_finished, own_tags

        # Kubeflow calls a run failed if any task was, even where the totals were published.
        if not has_finished(run := Run(events[0].text)):
            raise WildtallyError(own_tags(run).get("error", str(error))) from None
        folder = results_of("season", load_study(study, overrides).name, out)
        metrics = read_json(folder / METRICS)
        cause = f"a step crashed: see {error.log}" if isinstance(error, CrashError) else str(error)
        if not any(cause in problem for problem in metrics["problems"]):
            metrics["problems"].append(cause)
        return {**metrics, "report": str(folder / REPORT)}
