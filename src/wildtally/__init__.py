"""Wildlife counts from aerial, satellite and microscope imagery.

Each command is a function of the same name here, imported when it is first used.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wildtally.api import crossval as crossval
    from wildtally.api import refine as refine
    from wildtally.api import season as season
    from wildtally.api import train as train
    from wildtally.api import validate as validate
    from wildtally.counting.count import count as count
    from wildtally.counting.export import export as export
    from wildtally.counting.model import Model as Model
    from wildtally.counting.model import load_model as load_model
    from wildtally.counting.observers import observers as observers
    from wildtally.counting.score import score as score
    from wildtally.errors import WildtallyError as WildtallyError
    from wildtally.kubeflow.cluster import Cluster as Cluster
    from wildtally.kubeflow.schedules import list_schedules as list_schedules
    from wildtally.kubeflow.schedules import schedule as schedule
    from wildtally.kubeflow.schedules import unschedule as unschedule
    from wildtally.kubeflow.sync import sync as sync
    from wildtally.labelling.label import label as label
    from wildtally.onboarding.demo import demo as demo
    from wildtally.onboarding.init import init as init
    from wildtally.review.folders import open_review as open_review
    from wildtally.seasons.audit import audit_estimate as audit_estimate
    from wildtally.seasons.audit import audit_plan as audit_plan
    from wildtally.seasons.trend_table import trend as trend
    from wildtally.study.loading import load_study as load_study
    from wildtally.study.settings import Study as Study
    from wildtally.tracking.registry import list_models as list_models
    from wildtally.tracking.registry import promote as promote
    from wildtally.tracking.registry import rollback as rollback
    from wildtally.tracking.server import ui as ui

__version__ = "0.1.0"

_MODULES = {
    "Cluster": "kubeflow.cluster",
    "Model": "counting.model",
    "Study": "study.settings",
    "WildtallyError": "errors",
    "audit_estimate": "seasons.audit",
    "audit_plan": "seasons.audit",
    "count": "counting.count",
    "crossval": "api",
    "demo": "onboarding.demo",
    "export": "counting.export",
    "init": "onboarding.init",
    "label": "labelling.label",
    "list_models": "tracking.registry",
    "list_schedules": "kubeflow.schedules",
    "load_model": "counting.model",
    "load_study": "study.loading",
    "observers": "counting.observers",
    "open_review": "review.folders",
    "promote": "tracking.registry",
    "refine": "api",
    "rollback": "tracking.registry",
    "schedule": "kubeflow.schedules",
    "score": "counting.score",
    "season": "api",
    "sync": "kubeflow.sync",
    "train": "api",
    "trend": "seasons.trend_table",
    "ui": "tracking.server",
    "unschedule": "kubeflow.schedules",
    "validate": "api",
}

# Our libraries make no call that the user did not ask for, and draw no bars of their own.
for _name, _value in {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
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
