"""What a real Kubeflow 2.16 refuses or builds wrongly, though `kfp.local` runs it."""

from google.protobuf.json_format import ParseDict
from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineSpec, PlatformSpec

HOOK = "ALL_UPSTREAM_TASKS_COMPLETED"
# All that kfp 2.18 can write and Kubeflow 2.16 does not know, by a comparison of their messages.
_TOO_NEW = {
    *("policy", "resourceTtlOnCompletion", "resourceTtlOnSuccess", "resourceTtlOnFailure"),
    *("activeDeadlineSeconds", "initContainers", "podResourceClaims", "dataSource"),
}


def unknown_fields(documents):
    """One is enough for an upload to be refused."""
    for document, message in zip(documents, (PipelineSpec, PlatformSpec), strict=True):
        ParseDict(document, message())
    return _TOO_NEW & set(_keys(documents))


def _keys(value):
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from _keys(part)


def graphs(pipeline):
    parts = [pipeline["root"], *pipeline["components"].values()]
    return [part["dag"]["tasks"] for part in parts if "dag" in part]


def is_hook(task):
    """A task that ignores a failure becomes an Argo exit hook, and is taken out of its graph."""
    return task.get("triggerPolicy", {}).get("strategy") == HOOK


def hook_faults(pipeline):
    """An upload and a recurring run are accepted with these. Only a run meets them."""
    for tasks in graphs(pipeline):
        hooks = {
            name: task.get("dependentTasks", []) for name, task in tasks.items() if is_hook(task)
        }
        followed = [name for before in hooks.values() for name in before]
        for name, task in tasks.items():
            for hook in hooks.keys() & set(task.get("dependentTasks", [])):
                yield f"invalid dependency {hook}"
            if name in hooks and len(hooks[name]) != 1:
                yield f"{name} would run after each of {hooks[name]}"
            if name in followed and "parameterIterator" in task:
                yield f"the hook on the loop {name} would never run"
            if followed.count(name) > 1:
                yield f"only one of the hooks on {name} would run"
