import shutil
from dataclasses import replace

import pytest

from wildtally.datasets.provenance import Parent
from wildtally.evaluation import precision
from wildtally.inference import quantise, runtimes
from wildtally.inference.openvino_runtime import OpenVinoRuntime
from wildtally.models.bundle import Bundle
from wildtally.models.files import INT8_GRAPH
from wildtally.tasks.precision import check_precisions
from wildtally.tasks.registry import task_for


@pytest.fixture
def seals(tiny_model, tmp_path, monkeypatch):
    if runtimes.reduced_precisions("cpu") != ["int8", "bf16"] or runtimes.has_gpu():
        pytest.skip("this is for a CPU with the instructions for int8 and bf16")
    task, bundle = tiny_model("seals")
    monkeypatch.setattr(precision, "_FEWEST_ANIMALS", 1)
    monkeypatch.setattr(precision, "_FEWEST_GROUPS", 2)
    monkeypatch.setattr(precision, "_TOTAL_TOLERANCE", 0.03)
    monkeypatch.setattr(precision, "_DRIFT_TOLERANCE", 0.1)
    monkeypatch.setattr(type(task), "error_tolerance", lambda *_: 0.2)
    return task, Bundle.load(shutil.copytree(bundle.folder, tmp_path / "model"))


def verdicts(card):
    return {check.precision: check.passed for check in card.precision_checks}


def test_a_model_with_little_validation_data_stays_in_fp32(tiny_model):
    _, bundle = tiny_model("seals")
    assert not bundle.card.precision_checks
    assert not (bundle.folder / INT8_GRAPH).exists()


def test_a_model_is_evaluated_in_the_precision_that_it_passed(seals):
    task, bundle = seals
    replace(bundle, card=check_precisions(task, bundle)).describe(bundle.provenance())
    stored = Bundle.load(bundle.folder)
    assert verdicts(stored.card) == {"int8": True}
    assert task.assess(stored)[0].metrics["runtime"] == "openvino int8"


def test_an_int8_graph_that_miscounts_is_dropped_for_bf16(seals, monkeypatch):
    task, bundle = seals
    steps = quantise._steps
    monkeypatch.setattr(quantise, "_steps", lambda s: (steps(s)[0] / 20, steps(s)[1]))
    assert verdicts(check_precisions(task, bundle)) == {"int8": False, "bf16": True}
    assert not (bundle.folder / INT8_GRAPH).exists()


def test_a_precision_that_does_not_compile_costs_no_training(seals, monkeypatch):
    def compile_(runtime, scaling):
        if runtime.precision != "fp32":
            raise RuntimeError("no kernel for this layer")
        return working(runtime, scaling)

    (task, bundle), working = seals, OpenVinoRuntime._compile
    monkeypatch.setattr(OpenVinoRuntime, "_compile", compile_)
    assert verdicts(check_precisions(task, bundle)) == {}
    assert not (bundle.folder / INT8_GRAPH).exists()


@pytest.mark.parametrize(
    ("unchanged", "drift_tolerance", "inherits"),
    [(True, 0.1, True), (False, 0.1, False), (True, 0, False)],
)
def test_with_few_images_only_an_unchanged_parent_keeps_its_int8(
    seals, tmp_path, monkeypatch, unchanged, drift_tolerance, inherits
):
    task, parent = seals
    child = Bundle.load(shutil.copytree(parent.folder, tmp_path / "child"))
    child.describe(parent.provenance().model_copy(update={"is_its_parent": unchanged}))
    replace(parent, card=check_precisions(task, parent)).describe(parent.provenance())
    monkeypatch.setattr(precision, "_FEWEST_ANIMALS", 10**6)
    monkeypatch.setattr(precision, "_DRIFT_TOLERANCE", drift_tolerance)
    start = Parent(folder=parent.folder, uri="", digest="", own_digests=(), other_digests=())
    task = task_for(replace(task.data, dataset=replace(task.data.dataset, parent=start)))
    assert verdicts(check_precisions(task, child)) == ({"int8": True} if inherits else {})
    assert (child.folder / INT8_GRAPH).exists() == inherits
