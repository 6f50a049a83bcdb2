"""One run of a pipeline on a cluster."""

import uuid
from collections.abc import Sequence

from wildtally.errors import WildtallyError
from wildtally.kubeflow.cluster.address import Cluster, as_cluster
from wildtally.kubeflow.cluster.api import Api, Json, KubeflowError
from wildtally.kubeflow.cluster.experiments import experiment_id
from wildtally.kubeflow.cluster.following import follow, what_failed
from wildtally.kubeflow.cluster.outcomes import Results, step_error
from wildtally.kubeflow.cluster.packing import Packed
from wildtally.kubeflow.cluster.parameters import remote_results, run_parameters
from wildtally.kubeflow.cluster.registering import version_to_run
from wildtally.progress import Event, emit
from wildtally.storage.places import Place


def submit(
    pipeline: str,
    study: str | Place,
    out: str | Place | None,
    overrides: Sequence[str],
    cluster: str | Cluster,
    **more: object,
) -> Json:
    """Returns "kubeflow_run", "kubeflow_url" and "state".

    A run that was followed also has all that a local one returns, if that can be read from here.
    """
    cluster, output_uri = as_cluster(cluster), remote_results(out)
    packed = Packed.check(pipeline, study, overrides)
    api = Api(cluster)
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
    if run["state"] == "SUCCEEDED":
        return {**results.read(), **started, "state": run["state"]}
    failure = what_failed(run, pipeline)
    # Kubeflow calls a run failed if any task was, even where the totals were published.
    if pipeline == "season" and run["state"] == "FAILED" and (published := results.read()):
        problems = [*published["problems"], f"{failure}: see {link}"]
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
