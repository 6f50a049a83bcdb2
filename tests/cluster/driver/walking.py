"""Walks a compiled pipeline as Kubeflow's driver and Argo do: inputs, conditions and loops."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from tests.cluster.driver.manifests import filled

_CONDITION = re.compile(r"inputs\.parameter_values\['([^']+)'\] (==|!=) '([^']*)'")


@dataclass
class Values:
    """What goes into a task or comes out of it. Each artifact's name has a list."""

    parameters: dict = field(default_factory=dict)
    artifacts: dict = field(default_factory=dict)


@dataclass
class Task:
    name: str
    spec: dict
    given: Values
    """The inputs of the graph that the task is in."""
    done: dict
    """The outputs of the graph's tasks that have succeeded."""

    def resolve(self, source):
        if name := source.get("componentInputParameter"):
            return self.given.parameters[name]
        if output := source.get("taskOutputParameter"):
            return self.done[output["producerTask"]].parameters[output["outputParameterKey"]]
        return source["runtimeValue"]["constant"]

    @property
    def parameters(self):
        sources = self.spec.get("inputs", {}).get("parameters", {})
        values = {name: self.resolve(source) for name, source in sources.items()}
        return {k: filled(v, values) if isinstance(v, str) else v for k, v in values.items()}

    @property
    def artifacts(self):
        def find(source):
            if name := source.get("componentInputArtifact"):
                return self.given.artifacts[name]
            output = source["taskOutputArtifact"]
            return self.done[output["producerTask"]].artifacts[output["outputArtifactKey"]]

        sources = self.spec.get("inputs", {}).get("artifacts", {})
        return {name: find(source) for name, source in sources.items()}


def with_defaults(component, parameters):
    declared = component.get("inputDefinitions", {}).get("parameters", {})
    defaults = {name: it["defaultValue"] for name, it in declared.items() if "defaultValue" in it}
    values = defaults | parameters
    # Protobuf has only floats.
    whole = [
        name for name in values if declared.get(name, {}).get("parameterType") == "NUMBER_INTEGER"
    ]
    return values | {name: int(values[name]) for name in whole}


def walk(pipeline, parameters, run_container):
    """`run_container(task, component)` gives a task's outputs. The first failure ends the walk."""

    def run_graph(component, given):
        tasks, done = component["dag"]["tasks"], {}
        given = Values(with_defaults(component, given.parameters), given.artifacts)
        needs = {name: spec.get("dependentTasks", []) for name, spec in tasks.items()}
        for name in TopologicalSorter(needs).static_order():
            done[name] = run_task(Task(name, tasks[name], given, done))
        outputs = Values()
        for name, source in component["dag"].get("outputs", {}).get("parameters", {}).items():
            source = source["valueFromParameter"]
            made = done[source["producerSubtask"]].parameters
            outputs.parameters[name] = made[source["outputParameterKey"]]
        return outputs

    def run_task(task):
        component = pipeline["components"][task.spec["componentRef"]["name"]]
        if condition := task.spec.get("triggerPolicy", {}).get("condition"):
            name, operator, text = _CONDITION.fullmatch(condition).groups()
            if (task.parameters[name] == text) != (operator == "=="):
                return Values()
        if loop := task.spec.get("parameterIterator"):
            items = task.parameters[loop["items"]["inputParameter"]]
            turns = [
                Values(task.parameters | {loop["itemInput"]: it}, task.artifacts) for it in items
            ]
            with ThreadPoolExecutor() as pool:
                made = [
                    it.parameters for it in pool.map(run_graph, [component] * len(turns), turns)
                ]
            collected = component["dag"].get("outputs", {}).get("parameters", {})
            return Values({name: [each[name] for each in made] for name in collected})
        if "dag" in component:
            return run_graph(component, Values(task.parameters, task.artifacts))
        return run_container(task, component)

    run_graph(pipeline["root"], Values(parameters))
