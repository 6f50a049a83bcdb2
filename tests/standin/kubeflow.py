"""What Kubeflow's API server keeps and refuses, as a real one does. It runs nothing.

Methods are named as the specification's operations are.
"""

import uuid
from collections import defaultdict
from datetime import UTC, datetime

import yaml

from tests.standin.compiler import hook_faults, unknown_fields

PARAMETER_TYPES = {
    "STRING": str,
    "NUMBER_INTEGER": int,
    "BOOLEAN": bool,
    "LIST": list,
    "STRUCT": dict,
}


class RefusedError(Exception):
    """With an HTTP status and a message."""


class Kubeflow:
    page_size = 2
    version = "2.16.1"

    def __init__(self, namespace=""):
        """With a namespace it has many users, and the caller may use only that one."""
        self.namespace = namespace
        self.stored = defaultdict(dict)
        self.documents = {}
        """By version: the pipeline's specification and Kubernetes' part."""
        self.states = iter(())
        """What each look at a run finds: its state, and its tasks' names and states."""
        self.most_enabled = defaultdict(int)
        """By name, how many recurring runs were ever on at once."""
        self.cascaded = []
        """Recurring runs that were deleted together with any run under way."""

    def all(self, kind):
        return list(self.stored[kind].values())

    def parameters(self, run):
        """A run's or a recurring run's, with its version's defaults."""
        defaults = {
            name: definition["defaultValue"]
            for name, definition in self._definitions(run).items()
            if "defaultValue" in definition
        }
        return defaults | run["runtime_config"]["parameters"]

    def add(self, kind, fields):
        key, now = str(uuid.uuid4()), datetime.now(UTC).isoformat()
        self.stored[kind][key] = {f"{kind}_id": key, "created_at": now, **fields}
        return self.stored[kind][key]

    def GetHealthz(self):
        return {"tag_name": self.version, "multi_user": bool(self.namespace)}

    def ListExperiments(self, namespace="", **paging):
        self._authorise(namespace)
        return self._page("experiments", self.all("experiment"), **paging)

    def CreateExperiment(self, body):
        self._authorise(body.get("namespace"))
        return self._add_unique("experiment", {**body, "storage_state": "AVAILABLE"})

    def GetPipelineByName(self, name, namespace=""):
        self._authorise(namespace)
        return self._get("pipeline", name, by="name")

    def CreatePipeline(self, body):
        self._authorise(body.get("namespace"))
        return self._add_unique("pipeline", body)

    def ListPipelineVersions(self, pipeline_id, **paging):
        own = [one for one in self.all("pipeline_version") if one["pipeline_id"] == pipeline_id]
        return self._page("pipeline_versions", own, **paging)

    def UploadPipelineVersion(self, uploadfile, name, pipelineid, description=""):
        self._get("pipeline", pipelineid)
        assert uploadfile[0].endswith((".yaml", ".yml", ".json"))
        documents = list(yaml.load_all(uploadfile[1], yaml.CSafeLoader))
        if unknown_fields(documents) and self.version < "2.18":
            raise RefusedError(500, "Failed to create a pipeline version")
        fields = {"name": name, "display_name": name, "description": description}
        version = self._add_unique("pipeline_version", {"pipeline_id": pipelineid, **fields})
        self.documents[version["pipeline_version_id"]] = documents
        return version

    def CreateRun(self, body):
        self._check_launch(body)
        version = body["pipeline_version_reference"]["pipeline_version_id"]
        for fault in hook_faults(self.documents[version][0]):
            raise RefusedError(500, f"Failed to validate workflow: {fault}")
        return self.add("run", {**body, "state": "PENDING"})

    def ListRuns(self, namespace="", experiment_id="", sort_by="created_at", **paging):
        self._authorise(namespace)
        own = [one for one in self.all("run") if experiment_id in ("", one.get("experiment_id"))]
        step = {"created_at": 1, "created_at desc": -1}[sort_by]
        return self._page("runs", own[::step], **paging)

    def GetRun(self, run_id):
        run = self._get("run", run_id)
        if standing := next(self.states, None):
            run["state"], tasks = standing
            details = [{"display_name": name, "state": state} for name, state in tasks]
            run["run_details"] = {"task_details": details}
            if run["state"] in ("SUCCEEDED", "FAILED", "CANCELED"):
                run["finished_at"] = datetime.now(UTC).isoformat()
        return run

    def CreateRecurringRun(self, body):
        self._check_launch(body)
        assert len(body["trigger"]["cron_schedule"]["cron"].split()) == 6
        assert 1 <= int(body["max_concurrency"]) <= 10
        return self._switch(self.add("recurring_run", body), body["mode"])

    def ListRecurringRuns(self, namespace="", **paging):
        self._authorise(namespace)
        return self._page("recurringRuns", self.all("recurring_run"), **paging)

    def EnableRecurringRun(self, recurring_run_id):
        self._switch(self._get("recurring_run", recurring_run_id), "ENABLE")
        return {}

    def DeleteRecurringRun(self, recurring_run_id, propagation_policy=""):
        self._get("recurring_run", recurring_run_id)
        del self.stored["recurring_run"][recurring_run_id]
        if propagation_policy != "ORPHAN":
            self.cascaded.append(recurring_run_id)
        return {}

    def _switch(self, recurring, mode):
        recurring.update(mode=mode, status=f"{mode}D")
        name = recurring["display_name"]
        on = sum(
            (r["display_name"], r.get("mode")) == (name, "ENABLE")
            for r in self.all("recurring_run")
        )
        self.most_enabled[name] = max(self.most_enabled[name], on)
        return recurring

    def _check_launch(self, body):
        self._get("experiment", body["experiment_id"])
        definitions = self._definitions(body)
        assert set(self.parameters(body)) == set(definitions)
        for name, value in body["runtime_config"]["parameters"].items():
            assert type(value) is PARAMETER_TYPES[definitions[name]["parameterType"]], name

    def _definitions(self, run):
        reference = run["pipeline_version_reference"]
        version = self._get("pipeline_version", reference["pipeline_version_id"])
        assert version["pipeline_id"] == reference["pipeline_id"]
        root = self.documents[version["pipeline_version_id"]][0]["root"]
        return root["inputDefinitions"]["parameters"]

    def _authorise(self, namespace):
        if self.namespace and namespace != self.namespace:
            raise RefusedError(403, f"User is not authorized in the namespace {namespace!r}")

    def _get(self, kind, value, by=""):
        for one in self.all(kind):
            if one[by or f"{kind}_id"] == value:
                return one
        raise RefusedError(404, f"{kind} {value} not found")

    def _add_unique(self, kind, fields):
        if any(one["display_name"] == fields["display_name"] for one in self.all(kind)):
            raise RefusedError(409, f"The name {fields['display_name']} already exists")
        return self.add(kind, fields)

    def _page(self, field, items, page_token="0", page_size=20, filter=None):
        for predicate in filter["predicates"] if filter else []:
            assert predicate["operation"] == "EQUALS"
            items = [one for one in items if one.get(predicate["key"]) == predicate["string_value"]]
        end = int(page_token) + min(page_size, self.page_size)
        page = {field: items[int(page_token) : end], "total_size": len(items)}
        page["next_page_token"] = str(end) if end < len(items) else ""
        # Protobuf's JSON leaves out what is empty.
        return {key: value for key, value in page.items() if value}
