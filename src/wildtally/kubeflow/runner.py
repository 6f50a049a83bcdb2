"""The process in which ``kfp.local`` runs a compiled pipeline.

python -m wildtally.kubeflow.runner PIPELINE ARGUMENTS FOLDER
"""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wildtally.kubeflow.forks import Fork, Forks
from wildtally.kubeflow.pipelines import compiled

_EXECUTOR = "kfp.dsl.executor_main"
# Not torch, which reads a step's share of the cores as it loads, and which counting does without.
_FOR_EVERY_STEP = (
    "wildtally.steps.validate",
    "wildtally.steps.gate",
    "kfp.dsl.executor",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
    "pyarrow.parquet",
)
# These load while the data is checked and split.
_FOR_THE_FIT = ("wildtally.training.module", "wildtally.training.folds", "torch.onnx", "onnx")


def run(pipeline: str, arguments: dict[str, object], folder: Path) -> None:
    with Forks(_FOR_EVERY_STEP, {"_KFP_RUNTIME": "true"}) as forks:
        from kfp import components, local

        _keep_the_inputs_of_loops()
        local.init(
            local.SubprocessRunner(use_venv=False),
            pipeline_root=str(folder / "artifacts"),
            workspace_root=str(folder / "workspace"),
        )
        with _forking_steps(forks, folder, will_fit=pipeline != "crossval"):
            components.load_component_from_file(str(compiled(pipeline)))(**arguments)


@contextmanager
def _forking_steps(forks: Forks, folder: Path, *, will_fit: bool) -> Iterator[None]:
    """kfp's executor runs each component, in a fork and not in a Python that starts anew."""
    from kfp.local import status
    from kfp.local.subprocess_task_handler import SubprocessTaskHandler

    ready: dict[str, Fork] = {}

    def run_step(task: Any) -> Any:
        _shell, _options, _script, source, *arguments = task.full_command
        step = arguments[arguments.index("--function_to_execute") + 1]
        fork = ready.pop(step, None) or forks.start()
        if step == "validate" and will_fit:
            ready["fit"] = forks.start(_FOR_THE_FIT)
        with TemporaryDirectory(dir=folder) as scratch:
            (module := Path(scratch, "ephemeral_component.py")).write_text(source, "utf-8")
            arguments = ["--component_module_path", str(module), *arguments]
            succeeded = fork.run(_EXECUTOR, arguments, task.env_vars)
        return status.Status.SUCCESS if succeeded else status.Status.FAILURE

    SubprocessTaskHandler.run = run_step
    try:
        yield
    finally:
        for fork in ready.values():
            fork.dismiss()


def _keep_the_inputs_of_loops() -> None:
    """kfp.local gives a loop's item in place of every parameter that comes from an earlier task."""
    from kfp.local.orchestrator import task_spec_utils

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
