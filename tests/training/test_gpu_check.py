"""`make test-gpu` runs seldom, so it is kept working on a CPU."""

import re
import subprocess
import sys
from functools import partial
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.gpu import bare, plain, whole
from benchmarks.gpu.__main__ import TINY
from benchmarks.gpu.beaches import write_photos
from wildtally.inference.torch_runtime import TorchRuntime
from wildtally.models.bundle import Bundle
from wildtally.models.export import save_network
from wildtally.tasks.registry import task_for

NO_EXTRAS = {"extra": ""}
WITHOUT = """
import runpy, sys
sys.modules.update({name: None for name in sys.argv[1:] if name not in sys.modules})
sys.argv[1:] = ["--tiny"]
runpy.run_module("benchmarks.gpu", run_name="__main__")
"""


def brought_by(*names):
    """These distributions, and all that installing them installs."""
    found, waiting = set(), list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found.add(name)
            needs = map(Requirement, metadata.requires(name) or ())
            waiting += [
                it.name for it in needs if not it.marker or it.marker.evaluate({"extra": ""})
            ]
    return found


def test_the_check_passes_with_only_torch_timm_and_numpy_and_says_what_it_skipped():
    allowed = brought_by("torch", "timm", "numpy") | {"wildtally"}
    others = [
        module
        for module, owners in metadata.packages_distributions().items()
        if allowed.isdisjoint(map(canonicalize_name, owners)) and module != "benchmarks"
    ]
    assert {"pydantic", "pytorch_lightning", "pandas", "scipy", "onnx", "loky"} <= set(others)
    others = set(others) - sys.stdlib_module_names
    command, root = [sys.executable, "-c", WITHOUT, *others], Path(__file__).parents[2]
    ran = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "SKIPPED, for want of pytorch_lightning, pydantic" in ran.stdout
    for task in bare.TASKS:
        for check in ("training agrees", "it has learnt", "counting agrees"):
            assert f"{task}: {check}" in ran.stdout
    # Plain PyTorch counts what the product counts, so their times can be compared.
    totals = [int(total) for total in re.findall(r"counting (\d+)", ran.stdout)]
    assert len(totals) == 4
    assert totals[1::2] == pytest.approx(totals[::2], rel=0.02, abs=1)


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos", 16, TINY.grid, seed=0)


@pytest.mark.parametrize("task", bare.TASKS)
def test_the_plain_settings_and_loop_are_those_of_a_study(task, photos, tmp_path):
    study = whole.Survey.of(tmp_path, TINY.grid, train=photos).data(task).dataset.study
    settings = bare.settings_for(task)
    assert {name: getattr(study.training, name) for name in bare.DEFAULTS} == {
        name: getattr(settings, name) for name in bare.DEFAULTS
    }
    for name, value in study.training.augmentation:
        assert getattr(settings.augmentation, name) == value
    whole.lightning_trains_as_the_plain_loop_does(partial(bare.setup_for, task, photos, TINY))


@pytest.mark.parametrize("task", bare.TASKS)
def test_plain_pytorch_counts_as_a_bundle_does(task, photos, tmp_path):
    survey = whole.Survey.of(tmp_path, TINY.grid, train=photos)
    setup = task_for(survey.data(task, "model.encoder=test_resnet")).setup()
    save_network(setup.network, tmp_path, bands=3)
    # An untrained detector's peaks are all faint.
    card = setup.card.model_copy(update={"threshold": 0.01} if task == "detection" else {})
    bundle, paths = Bundle(tmp_path, card), list(photos)[:3]
    ours = whole.count(bundle, TorchRuntime(bundle, "cpu"), paths)[0].sum()
    assert ours > 0
    assert plain.count(card, setup.network, paths, "cpu", workers=0) == pytest.approx(
        ours, rel=0.01
    )
