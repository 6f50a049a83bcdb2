"""What a run on a cluster leaves in the store and in MLflow, as far as this machine can read it."""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from wildtally.errors import StoreError, WildtallyError
from wildtally.kubeflow.cluster.api import Json
from wildtally.kubeflow.cluster.packing import Packed
from wildtally.kubeflow.outputs import REFINEMENT, read_results
from wildtally.storage.outputs import METRICS, results_of
from wildtally.storage.places import S3Path, Stat
from wildtally.storage.workspace import store
from wildtally.tracking.variables import TRACKING_URI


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
        from wildtally.tracking.links import errors_of

        with suppress(WildtallyError):
            return next(iter(errors_of(kubeflow_run)), "")
    return ""


def _stat(file: S3Path) -> Stat | None:
    return file.stat() if file.is_file() else None
