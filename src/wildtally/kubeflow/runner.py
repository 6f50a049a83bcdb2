"""The process in which ``kfp.local`` runs a compiled pipeline.

python -m wildtally.kubeflow.runner PIPELINE ARGUMENTS FOLDER
"""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from kfp import components, local
from kfp.local.orchestrator import task_spec_utils

from wildtally.kubeflow.pipelines import compiled


def run(pipeline: str, arguments: dict[str, object], folder: Path) -> None:
    _stand_in_for_python3(folder / "bin")
    _keep_the_inputs_of_loops()
    local.init(
        local.SubprocessRunner(use_venv=False),
        pipeline_root=str(folder / "artifacts"),
        workspace_root=str(folder / "workspace"),
    )
    components.load_component_from_file(str(compiled(pipeline)))(**arguments)


def _stand_in_for_python3(folder: Path) -> None:
    """kfp puts `sys.executable` in place of "python3" everywhere, even in the user's paths."""
    folder.mkdir()
    (folder / "python3").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    (folder / "python3").chmod(0o700)
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
    sys.executable = "python3"


def _keep_the_inputs_of_loops() -> None:
    """kfp.local gives a loop's item in place of every parameter that comes from an earlier task."""
    make_iteration = task_spec_utils.create_parameter_loop_iteration_task_spec

    def mended(loop: Any, item: Any, name: str) -> Any:
        iteration = make_iteration(loop, item, name)
        for key, given in loop.inputs.parameters.items():
            if given.HasField("task_output_parameter"):
                iteration.inputs.parameters[key].CopyFrom(given)
        return iteration

    task_spec_utils.create_parameter_loop_iteration_task_spec = mended


if __name__ == "__main__":
    run(sys.argv[1], json.loads(sys.argv[2]), Path(sys.argv[3]))
