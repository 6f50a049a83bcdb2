"""Wildlife counts from aerial, satellite and microscope imagery.

Each command is a function of the same name here, imported when it is first used.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wildtally.kubeflow.cluster.address import Cluster as Cluster
    from wildtally.kubeflow.cluster.scheduling import list_schedules as list_schedules
    from wildtally.kubeflow.cluster.scheduling import schedule as schedule
    from wildtally.kubeflow.cluster.scheduling import unschedule as unschedule
    from wildtally.kubeflow.cluster.syncing import sync as sync
    from wildtally.kubeflow.demonstration import demo as demo
    from wildtally.kubeflow.seasons import season as season
    from wildtally.kubeflow.workflows import crossval as crossval
    from wildtally.kubeflow.workflows import refine as refine
    from wildtally.kubeflow.workflows import train as train
    from wildtally.surveys.audits.estimating import audit_estimate as audit_estimate
    from wildtally.surveys.audits.planning import audit_plan as audit_plan
    from wildtally.surveys.counts.counting import count as count
    from wildtally.surveys.drafts.drafting import init as init
    from wildtally.surveys.exporting import export as export
    from wildtally.surveys.observers import observers as observers
    from wildtally.surveys.scoring import score as score
    from wildtally.surveys.validating import validate as validate
    from wildtally.tracking.registry import list_models as list_models
    from wildtally.tracking.registry import promote as promote
    from wildtally.tracking.registry import rollback as rollback
    from wildtally.tracking.server import ui as ui

__version__ = "0.1.0"

_MODULES = {
    "Cluster": "kubeflow.cluster.address",
    "audit_estimate": "surveys.audits.estimating",
    "audit_plan": "surveys.audits.planning",
    "count": "surveys.counts.counting",
    "crossval": "kubeflow.workflows",
    "demo": "kubeflow.demonstration",
    "export": "surveys.exporting",
    "init": "surveys.drafts.drafting",
    "list_models": "tracking.registry",
    "list_schedules": "kubeflow.cluster.scheduling",
    "observers": "surveys.observers",
    "promote": "tracking.registry",
    "refine": "kubeflow.workflows",
    "rollback": "tracking.registry",
    "schedule": "kubeflow.cluster.scheduling",
    "score": "surveys.scoring",
    "season": "kubeflow.seasons",
    "sync": "kubeflow.cluster.syncing",
    "train": "kubeflow.workflows",
    "ui": "tracking.server",
    "unschedule": "kubeflow.cluster.scheduling",
    "validate": "surveys.validating",
}

# Our libraries make no call that the user did not ask for, and draw no bars of their own.
for _name, _value in {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}.items():
    os.environ.setdefault(_name, _value)
# Torch maps each large tensor afresh. In small pages, that is a seventh of a CPU's training step.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'wildtally' has no attribute {name!r}")
    return getattr(importlib.import_module(f"wildtally.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
