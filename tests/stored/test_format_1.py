"""Models of format 1, trained on synthetic seals. Every later version must give these counts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from wildtally import count
from wildtally.imagery.image import ImageFiles
from wildtally.inference.counter import Target
from wildtally.inference.loading import load_counter
from wildtally.inference.openvino_runtime import import_openvino
from wildtally.inference.radiometry import describe_cells
from wildtally.inference.runtimes import OpenVinoRuntime, TorchRuntime
from wildtally.models.bundle import Bundle
from wildtally.models.files import GRAPH

STORED = Path(__file__).parent / "format-1"
COUNTS = {"regression": [4.7654, 3.639, 1.9109], "detection": [5, 5, 1]}


@pytest.mark.parametrize("task", COUNTS)
def test_its_graph_counts_and_checks_for_drift_as_it_did(task, tmp_path):
    count(STORED / task, STORED / "photos", out=tmp_path)
    table = pd.read_csv(tmp_path / "counts.csv")
    assert table["count"].tolist() == pytest.approx(COUNTS[task], abs=0.01)
    assert table["drift_share"].tolist() == [0, 0, 0]


@pytest.mark.parametrize("task", COUNTS)
def test_its_weights_and_provenance_load_for_a_gpu_the_gate_and_fine_tuning(task):
    bundle = Bundle.load(STORED / task)
    targets = [Target(ImageFiles(str(path))) for path in sorted(STORED.glob("photos/*"))]
    tallies = load_counter(bundle, runtime=TorchRuntime(bundle, "cpu")).count_all(targets)
    assert [tally.count for tally in tallies] == pytest.approx(COUNTS[task], abs=0.01)
    assert bundle.provenance().samples


@pytest.mark.parametrize(
    ("task", "size"),
    [("regression", (708, 1064)), ("regression", (37, 50)), ("detection", (64, 96))],
)
def test_cells_are_described_as_its_drift_profile_saw_them(task, size):
    rng, bundle = np.random.default_rng(0), Bundle.load(STORED / task)
    pixels = rng.standard_normal((1, *size, 3), np.float32)
    pixels[rng.random(pixels.shape[:3]) < 0.001] = 0
    core, exact = import_openvino().Core(), {"INFERENCE_PRECISION_HINT": "f32"}
    then = core.compile_model(bundle.folder / GRAPH, "CPU", exact)(pixels)["cells"][0]
    for runtime in (OpenVinoRuntime(bundle), TorchRuntime(bundle, "cpu")):
        now = describe_cells(pixels[0], runtime(pixels)[-1][0])
        np.testing.assert_allclose(now, then, rtol=1e-3, atol=1e-4)
