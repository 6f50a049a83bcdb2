"""Compile every pipeline into the library, or into the folder that is named."""

import sys
from pathlib import Path

from kfp.compiler import Compiler

from pipelines.crossval import crossval
from pipelines.refine import refine
from pipelines.season import season
from pipelines.train import train
from wildtally.kubeflow.pipelines import compiled

PIPELINES = {"train": train, "crossval": crossval, "refine": refine, "season": season}

for name, pipeline in PIPELINES.items():
    target = Path(sys.argv[1], compiled(name).name) if sys.argv[1:] else compiled(name)
    Compiler().compile(pipeline, str(target))
