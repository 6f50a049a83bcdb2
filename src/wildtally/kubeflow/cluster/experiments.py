"""The Kubeflow experiment that holds our runs. With many users, it gives them their namespace."""

from wildtally.errors import WildtallyError
from wildtally.kubeflow.cluster.api import Api, Json

EXPERIMENT = "wildtally"


def experiment_id(api: Api) -> str:
    def look() -> Json | None:
        return api.named("experiments", EXPERIMENT, **api.scope)

    body = {"display_name": EXPERIMENT, **api.scope}
    found = look() or api.create("experiments", look, json=body)
    if found.get("storage_state") == "ARCHIVED":
        raise WildtallyError(
            f"Kubeflow's experiment {EXPERIMENT!r} is archived: restore it in Kubeflow's UI"
        )
    return str(found["experiment_id"])
