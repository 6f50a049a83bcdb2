"""Kept results are reused while a method's version stands, so its results must stand too.

After raising a version in `wildtally.versions`, run this file with WILDTALLY_RECORD=1.
"""

import json
import os
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch

import wildtally
from tests.stored.projects import unpack
from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.imagery.image import ImageFiles
from wildtally.inference.counter import Target
from wildtally.inference.drift import DriftProfile
from wildtally.inference.loading import load_counter
from wildtally.models.bundle import Bundle
from wildtally.study.loading import load_study
from wildtally.tasks import devices
from wildtally.tasks.registry import task_for
from wildtally.training import optim
from wildtally.training.module import fit
from wildtally.training.train import save_drift_profile
from wildtally.versions import VERSIONS

GOLDEN = Path(__file__).with_name("golden.json")
SEAL_DETECTOR = Path(__file__).parent / "format-1/detection"
AS_POINTS = ["task=detection", "labels=points.csv", "match_radius=5 px"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Stored imagery and models, so that no result depends on how synthetic ones are drawn."""
    unpack("194294c", folder := tmp_path_factory.mktemp("project"))
    with pytest.MonkeyPatch.context() as patch:
        # In fp32 on a CPU, machines differ only in the last digits.
        patch.setenv("WILDTALLY_PRECISION", "fp32")
        patch.setattr("torch.cuda.is_available", lambda: False)
        for module in (devices, optim):
            patch.setattr(module, "has_bf16", lambda: False)
        yield folder


def task_of(project, *overrides):
    study = load_study(project / "seals/study.yaml", overrides)
    return task_for(split_dataset(validate_study(study).dataset, Ledger())[0])


def data_results(project):
    data = task_of(project, *AS_POINTS).data
    with Bundle.load(project / "albatrosses/run/model").card.imagery.open(scene(project)) as image:
        halved = image.resized(128, 128)
        pixels = halved.read(halved.facts.extent)
        resolution_m = image.facts.georeference.resolution_m
    return {
        "points": [len(data.dataset.truth), *data.dataset.truth[["x", "y"]].mean()],
        "animals by split": data.table.groupby("split")["count"].sum(),
        "scene": [resolution_m, pixels.valid_mask.sum()],
        "bands": [*pixels.values.mean((0, 1)), *pixels.values.std((0, 1))],
    }


def scene(project):
    table = project / "albatrosses/new-survey/scenes.csv"
    return ImageFiles(*(str(table.parent / pd.read_csv(table)[key][0]) for key in ("image", "pan")))


def fit_results(project):
    results = {}
    for name, overrides in {
        "regressor": ["training.least_steps=1"],
        "detector": AS_POINTS,
        "paper's regressor": ["recipe=paper", "training.frozen_epochs=0"],
    }.items():
        torch.manual_seed(0)
        setup = task_of(project, *overrides, "training.epochs=null").setup()
        results[f"{name}: plan"] = [setup.epochs, len(setup.training), *setup.card.scaling.std]
        # Rounding grows with every step, so there are only a few.
        setup.epochs = 2
        if name == "detector":
            setup.training = replace(setup.training, in_an_epoch=32)
        if setup.settings.learning_rate == "find":
            setup.settings = setup.settings.model_copy(update={"learning_rate": 1e-3})
        before = [values.detach().clone() for values in setup.network.parameters()]
        results[f"{name}: losses"] = [epoch.train_loss for epoch in fit(setup, seed=0)]
        moved = zip(setup.network.parameters(), before, strict=True)
        results[f"{name}: distance moved"] = [sum((a.detach() - b).norm() for a, b in moved)]

    regressor, task = Bundle.load(project / "seals/run/model"), task_of(project)
    save_drift_profile(regressor, task.data)
    # Counts that are all a fifth too low, which the factor has to notice.
    short = Bundle(regressor.folder, regressor.card.model_copy(update={"count_factor": 0.8}))
    detection = task_of(project, *AS_POINTS)
    return results | {
        "threshold": [detection.calibrate(Bundle.load(SEAL_DETECTOR)).threshold],
        "count factor": [task.calibrate(short).count_factor],
        "drift limits": DriftProfile.load(regressor.folder).limits,
    }


def count_results(project):
    results, photos = {}, project / "seals/new-survey"
    for name, model, inputs in [
        ("regressor", SEAL_DETECTOR.with_name("regression"), photos),
        ("detector", SEAL_DETECTOR, photos),
        ("scene", project / "albatrosses/run/model", project / "albatrosses/new-survey/scenes.csv"),
    ]:
        summary = wildtally.count(model, inputs, out=(out := project / name))
        results[f"{name}: total"] = [summary["total"], summary["surveyed_m2"] or 0]
        results[f"{name}: counts"] = pd.read_csv(out / "counts.csv")["count"]
        if name != "regressor":
            points = pd.read_csv(out / "detections.csv")[["x", "y", "score"]]
            results[f"{name}: points"] = [*points.mean(), *points.std()]
    counter = load_counter(Bundle.load(project / "albatrosses/run/model"))
    (tally,) = counter.count_all([Target(scene(project))])
    return results | {"scene: drift": [score for one in tally.regions for score in one.values]}


def statistics_results(project):
    audit = wildtally.audit_estimate(project / "seals/counts")
    metrics = task_of(project, *AS_POINTS).assess(Bundle.load(SEAL_DETECTOR))[0].metrics
    results = {"audit": [audit[key] for key in ("total", "low", "high")]}
    for key in ("f1", "ap", "mae", "rmse", "total_bias"):
        results[key] = [metrics["test"][key], *metrics["intervals"][key]]
    return results


@pytest.mark.parametrize(
    ("method", "measure", "bearing", "tolerance"),
    [
        ("data", data_results, ["data"], 1e-4),
        ("fit", fit_results, ["fit", "data"], 1e-3),
        ("count", count_results, ["count"], 5e-4),
        ("statistics", statistics_results, list(VERSIONS), 1e-3),
    ],
    ids=list(VERSIONS),
)
def test_results_change_only_with_their_version(project, method, measure, bearing, tolerance):
    results = {name: [float(f"{x:.6g}") for x in found] for name, found in measure(project).items()}
    versions = {name: VERSIONS[name] for name in bearing}
    golden = json.loads(GOLDEN.read_text())
    recorded = golden.get(method, {"versions": {}, "results": {}})
    changed = {
        name: (values, results.get(name))
        for name, values in recorded["results"].items()
        if results.get(name) != pytest.approx(values, rel=tolerance, abs=tolerance / 1000)
    }
    if versions == recorded["versions"]:
        assert not changed, f"results have changed: raise {method.upper()}_VERSION, and record them"
    if os.environ.get("WILDTALLY_RECORD"):
        recorded = golden[method] = {"versions": versions, "results": results}
        GOLDEN.write_text(json.dumps(golden, indent=1) + "\n")
    assert (versions, list(results)) == (recorded["versions"], list(recorded["results"])), (
        "record the results of this version: run this file with WILDTALLY_RECORD=1"
    )
