"""The pod that Kubeflow would make of a compiled task. What it cannot apply, it refuses."""

import json
import re
from pathlib import Path

_LAUNCHER = Path(__file__).with_name("launcher.py").read_text()
_PARAMETER = re.compile(r"\{\{\$\.inputs\.parameters\['([^']+)'\]\}\}")
_SCRATCH = {"volumeName": "minio-scratch", "mountPath": "/minio"}
RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def filled(text, parameters):
    return _PARAMETER.sub(lambda found: str(parameters[found[1]]), text)


def pod_manifest(task, container, platform, given, result_key):
    """`platform` is the task's part of `platforms.kubernetes`, and `given` its executor input."""
    platform, text = dict(platform), json.dumps(given)
    command = [
        text if word == "{{$}}" else filled(word, task.parameters)
        for word in [*container["command"], *container["args"]]
    ]
    folders = [_SCRATCH, *platform.pop("emptyDirMounts", [])]
    main = {
        "name": "main",
        "image": filled(container["image"], task.parameters),
        "command": ["python3", "-c", _LAUNCHER, text, result_key],
        "args": command,
        "env": [*container.get("env", []), *_variables(platform, task.resolve)],
        "resources": _resources(container.get("resources", {}), task.parameters),
        "securityContext": RESTRICTED | platform.pop("securityContext", {}),
        "volumeMounts": [
            {"name": it["volumeName"], "mountPath": it["mountPath"]} for it in folders
        ],
    }
    selector = platform.pop("nodeSelector", None)
    spec = {
        "restartPolicy": "Never",
        "containers": [main],
        "volumes": [_empty_dir(**folder) for folder in folders],
        "nodeSelector": task.resolve(selector["nodeSelectorJson"]) if selector else {},
        "tolerations": [
            toleration
            for listed in platform.pop("tolerations", [])
            for toleration in task.resolve(listed["tolerationJson"])
        ],
    }
    metadata = {"generateName": f"{task.name}-", "labels": {}, **platform.pop("podMetadata", {})}
    assert not platform, f"the driver does not know {set(platform)}"
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _variables(platform, resolve):
    for kind in ("configMap", "secret"):
        for source in platform.pop(f"{kind}AsEnv", []):
            name, optional = resolve(source[f"{kind}NameParameter"]), source.get("optional", False)
            for pair in source["keyToEnv"]:
                reference = {"name": name, "key": pair[f"{kind}Key"], "optional": optional}
                yield {"name": pair["envVar"], "valueFrom": {f"{kind}KeyRef": reference}}
    for field in platform.pop("fieldPathAsEnv", []):
        yield {"name": field["name"], "valueFrom": {"fieldRef": {"fieldPath": field["fieldPath"]}}}


def _resources(asked, parameters):
    """Without the requests for CPU, which would keep two workers from sharing a small node."""
    requests, limits = {}, {}
    if memory := asked.get("resourceMemoryRequest"):
        requests["memory"] = filled(memory, parameters)
    if memory := asked.get("resourceMemoryLimit"):
        limits["memory"] = filled(memory, parameters)
    if gpus := asked.get("accelerator"):
        limits[gpus["resourceType"]] = filled(gpus["resourceCount"], parameters)
    return {"requests": requests, "limits": limits}


def _empty_dir(volumeName, mountPath, **settings):
    return {"name": volumeName, "emptyDir": settings}
