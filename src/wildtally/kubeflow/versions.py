"""The compiled pipelines as versions in Kubeflow, with a cluster's defaults written in.

Kubeflow's form offers the newest version, and versions cannot change. So after a rollback the
earlier content is uploaded again, under its digest and the next revision.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from wildtally import __version__
from wildtally.kubeflow.client import Api, Json
from wildtally.kubeflow.pipelines import compiled
from wildtally.progress import note
from wildtally.storage.digests import digest_of

PIPELINES = ("train", "crossval", "refine", "season")
# An earlier server refuses the field, and leaves the choice to the installation's Argo.
_KNOWS_RETRY_POLICY = (2, 18)


class VersionRecord(BaseModel):
    """A version's description. A pipeline has no other place for a service account."""

    wildtally: str
    revision: int
    digest: str
    owner: str
    service_account: str


@dataclass(frozen=True)
class PipelineVersion:
    name: str
    reference: dict[str, str]
    record: VersionRecord

    def request(self, parameters: Mapping[str, object]) -> Json:
        """What a run and a recurring run have in common."""
        account = self.record.service_account
        return {
            "pipeline_version_reference": self.reference,
            "runtime_config": {"parameters": dict(parameters)},
            **({"service_account": account} if account else {}),
        }


def documents(pipeline: str) -> list[Json]:
    """The pipeline's specification, and then Kubernetes' part."""
    return list(yaml.load_all(compiled(pipeline).read_bytes(), yaml.CSafeLoader))


def register(
    api: Api, pipeline: str, defaults: Mapping[str, Any], *, owner: str, service_account: str
) -> PipelineVersion:
    """Make this the newest version, unless it is already."""
    parts = documents(pipeline)
    for name, parameter in parts[0]["root"]["inputDefinitions"]["parameters"].items():
        if name in defaults:
            parameter["defaultValue"] = defaults[name]
    if api.version >= _KNOWS_RETRY_POLICY:
        _retry_whatever_the_cause(parts[0])
    # As JSON, because Go's YAML takes some of Python's plain words, such as y and 1e3, for values.
    text = "\n---\n".join(json.dumps(part, indent=1, ensure_ascii=False) for part in parts)
    digest = digest_of(text, __version__, owner, service_account)[:12]
    parent = _parent(api, pipeline) or _new_parent(api, pipeline, parts[0])
    earlier = _versions(api, parent)
    if earlier and earlier[-1].record.digest == digest:
        return earlier[-1]
    revision = earlier[-1].record.revision + 1 if earlier else 1
    name = f"{_name(pipeline)}-{digest}-r{revision}"
    record = VersionRecord(
        wildtally=__version__,
        revision=revision,
        digest=digest,
        owner=owner,
        service_account=service_account,
    )
    described = {"name": name, "description": record.model_dump_json()}
    uploaded = api.create(
        "pipelines/upload_version",
        lambda: next((one for one in _listed(api, parent) if one["display_name"] == name), None),
        params={"pipelineid": parent["pipeline_id"], **described},
        files={"uploadfile": (f"{pipeline}.yaml", text.encode())},
    )
    return _version(uploaded)


def version_to_run(api: Api, pipeline: str) -> PipelineVersion:
    """The chart's, which suits the chart's image whatever this client's own version is."""
    parent = _parent(api, pipeline)
    owned = [one for one in _versions(api, parent) if one.record.owner] if parent else []
    if not owned:
        note("No chart has registered the pipelines here, so their built-in defaults are used")
        return register(api, pipeline, {}, owner="", service_account="")
    if (theirs := owned[-1].record.wildtally) != __version__:
        note(f"The cluster runs wildtally {theirs}, and this is {__version__}")
    return owned[-1]


def _retry_whatever_the_cause(specification: Json) -> None:
    for component in [specification["root"], *specification["components"].values()]:
        for task in component.get("dag", {}).get("tasks", {}).values():
            if "retryPolicy" in task:
                task["retryPolicy"]["policy"] = "POLICY_ALWAYS"


def _name(pipeline: str) -> str:
    return f"wildtally-{pipeline}"


def _parent(api: Api, pipeline: str) -> Json | None:
    return api.find(f"pipelines/names/{_name(pipeline)}", **api.scope)


def _new_parent(api: Api, pipeline: str, specification: Json) -> Json:
    names = dict.fromkeys(["name", "display_name"], _name(pipeline))
    body = {**names, "description": specification["pipelineInfo"]["description"], **api.scope}
    return api.create("pipelines", lambda: _parent(api, pipeline), json=body)


def _listed(api: Api, parent: Json) -> list[Json]:
    return list(api.each(f"pipelines/{parent['pipeline_id']}/versions", "pipeline_versions"))


def _versions(api: Api, parent: Json) -> list[PipelineVersion]:
    """Ours, oldest first."""
    ours = []
    for listed in _listed(api, parent):
        with suppress(ValidationError):
            ours.append(_version(listed))
    return sorted(ours, key=lambda version: version.record.revision)


def _version(listed: Json) -> PipelineVersion:
    reference = {key: listed[key] for key in ("pipeline_id", "pipeline_version_id")}
    record = VersionRecord.model_validate_json(listed.get("description", ""))
    return PipelineVersion(listed["display_name"], reference, record)
