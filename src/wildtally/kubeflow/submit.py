"""One run of a pipeline on a cluster, and the results that can be read from here."""

import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from wildtally.errors import StoreError, WildtallyError
from wildtally.kubeflow.abandoned import close_abandoned_runs
from wildtally.kubeflow.client import Api, Json, KubeflowError, experiment_id
from wildtally.kubeflow.cluster import Cluster, as_cluster, remote_results, run_parameters
from wildtally.kubeflow.pipelines import REFINEMENT, read_results
from wildtally.kubeflow.runs import failed_tasks, follow, what_failed
from wildtally.kubeflow.upload import Packed
from wildtally.kubeflow.versions import version_to_run
from wildtally.progress import Event, emit
from wildtally.storage.paths import AnyPath, S3Path, Stat
from wildtally.storage.workspace import METRICS, results_of, store
from wildtally.study.inputs import StudyLike
from wildtally.tracking.environment import TRACKING_URI


@dataclass(frozen=True)
class Results:
    pipeline: str
    last_file: S3Path | None = None
    earlier: Stat | None = None
    """An earlier run's results must not pass for this one's."""

    @classmethod
    def before_run(cls, pipeline: str, packed: Packed, output_uri: str) -> Self:
        if packed.study and (output_uri or store()):
            folder = results_of(pipeline, packed.name, output_uri, under=store())
            file = folder / (REFINEMENT if pipeline == "refine" else METRICS)
            with suppress(StoreError):
                if isinstance(file, S3Path):
                    return cls(pipeline, file, _stat(file))
        return cls(pipeline)

    def read(self) -> Json:
        """Empty if the run wrote none, or they are out of reach."""
        with suppress(StoreError):
            if self.last_file and _stat(self.last_file) not in (None, self.earlier):
                return read_results(self.pipeline, self.last_file.parent)
        return {}


def step_error(kubeflow_run: str) -> str:
    """What the step that failed told MLflow."""
    if os.environ.get(TRACKING_URI):
        from wildtally.tracking.runs import errors_of

        with suppress(WildtallyError):
            return next(iter(errors_of(kubeflow_run)), "")
    return ""


def _stat(file: S3Path) -> Stat | None:
    return file.stat() if file.is_file() else None


def submit(
    pipeline: str,
    study: StudyLike,
    out: str | AnyPath | None,
    overrides: Sequence[str],
    cluster: str | Cluster,
    **more: object,
) -> Json:
    """Returns "kubeflow_run", "kubeflow_url" and "state".

    A run that was followed also has all that a local one returns, if that can be read from here.
    """
    cluster, output_uri = as_cluster(cluster), remote_results(out)
    packed = Packed.check(pipeline, study, overrides)
    close_abandoned_runs(api := Api(cluster))
    experiment, version = experiment_id(api), version_to_run(api, pipeline)
    more |= {"gpus": cluster.gpus, "image": cluster.image}
    request = version.request(run_parameters(*packed.send(), output_uri, **more))
    results = Results.before_run(pipeline, packed, output_uri) if cluster.follow else None
    run = _start(api, f"{pipeline} {packed.name}", experiment, request)
    link = cluster.link(f"runs/details/{run['run_id']}")
    started = {"kubeflow_run": run["run_id"], "kubeflow_url": link}
    if not results:
        return {**started, "state": run.get("state", "PENDING")}

    emit(Event("step", f"Submitted: {link}"))
    run = follow(api, pipeline, run["run_id"])
    close_abandoned_runs(api)
    if run["state"] == "SUCCEEDED":
        return {**results.read(), **started, "state": run["state"]}
    failure = what_failed(run, pipeline)
    # A season with any problem ends as failed, even where the totals were published.
    if pipeline == "season" and run["state"] == "FAILED" and (published := results.read()):
        more_problems = [f"{failure}: see {link}"] if failed_tasks(run, pipeline) else []
        problems = [*published["problems"], *more_problems]
        return {**published, "problems": problems, **started, "state": run["state"]}
    cause = ": ".join(filter(None, [failure, step_error(run["run_id"])]))
    raise WildtallyError(f"{cause}\nIts log is at {link}")


def _start(api: Api, title: str, experiment: str, request: Json) -> Json:
    # No other run has this name, so it can be found again if the reply is lost.
    name = f"{title} {uuid.uuid4().hex[:8]}"
    body = {"display_name": name, "experiment_id": experiment, **request}
    try:
        return api.create(
            "runs",
            lambda: api.named("runs", name, experiment_id=experiment, **api.scope),
            json=body,
        )
    except KubeflowError as error:
        if not error.is_in_doubt:
            raise
        raise WildtallyError(
            f"{error}\nThe run may have begun: look for {name!r} in Kubeflow before you try again"
        ) from None
