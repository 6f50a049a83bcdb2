import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from wildtally.imagery.image import ImageFiles, Pixels, Scaling
from wildtally.inference import quantise
from wildtally.inference.bias import measure_bias
from wildtally.inference.counter import Target
from wildtally.inference.loading import load_counter
from wildtally.inference.openvino_runtime import OpenVinoRuntime, openvino_core
from wildtally.inference.runtimes import reduced_precisions
from wildtally.models.bundle import Bundle, Density
from wildtally.models.checksums import CHECKSUMS
from wildtally.models.density import add_density
from wildtally.models.export import save_network
from wildtally.models.files import GRAPH
from wildtally.models.unets import FastUNet

STORED = Path(__file__).parents[1] / "stored/format-1"
TARGETS = [Target(ImageFiles(str(path))) for path in sorted(STORED.glob("photos/*"))]

needs_int8 = pytest.mark.skipif(
    "int8" not in reduced_precisions("cpu"), reason="this CPU has no instructions for int8"
)


def run(model, pixels):
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    core = openvino_core()
    return core.compile_model(core.read_model(model.SerializeToString()), "CPU", settings)(pixels)[
        0
    ]


@needs_int8
@pytest.mark.parametrize("bands", [1, 3])
def test_every_byte_reaches_the_first_layer_unrounded(bands):
    nodes = [
        helper.make_node("Transpose", ["pixels"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "same"], ["seen"], pads=[1] * 4),
    ]
    same = np.zeros((bands, bands, 3, 3), np.float32)
    same[..., 1, 1] = np.eye(bands)
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 4)]
        for name in ("pixels", "seen")
    ]
    graph = helper.make_graph(nodes, "copy", *ends, [numpy_helper.from_array(same, "same")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    scaling = Scaling((12.3, 127.5, 240.8)[:bands], (5.1, 60.0, 21.7)[:bands])
    pixels = scaling.apply(Pixels(np.arange(256, dtype=np.uint8).repeat(bands).reshape(16, 16, -1)))
    spreads = {"planes": quantise.Spread(*(f(pixels, (0, 1)) for f in (np.min, np.max, np.mean)))}
    seen = run(quantise.quantise(model, spreads, of_bytes=scaling), pixels[None])
    np.testing.assert_allclose(seen[0].transpose(1, 2, 0), pixels, atol=1e-4)


@needs_int8
@pytest.mark.parametrize("task", ["detection", "regression"])
def test_a_shift_that_rounding_leaves_is_taken_out(task, tmp_path, monkeypatch):
    bundle = Bundle.load(shutil.copytree(STORED / task, tmp_path / "model"))
    unshifted = quantise.quantise

    def shifted(*arguments, **options):
        model = unshifted(*arguments, **options)
        quantise._lower_logits(model.graph, np.float32([0.1]))
        return model

    def sizes(precision):
        counter = load_counter(bundle, runtime=OpenVinoRuntime(bundle, precision))
        for tally in counter.count_all(TARGETS):
            yield np.log(tally.count) if task == "regression" else highest_logit(tally)

    def highest_logit(tally):
        score = tally.detections.scores.max(initial=0.5)
        return np.log(score / (1 - score))

    monkeypatch.setattr(quantise, "quantise", shifted)
    quantise.write_int8_graph(bundle, TARGETS * 30)
    assert np.mean([*sizes("int8")]) == pytest.approx(np.mean([*sizes("fp32")]), abs=0.025)
    (bundle.folder / CHECKSUMS).unlink(missing_ok=True)
    Bundle.load(bundle.folder)


def test_the_bias_is_that_of_doubtful_peaks_and_of_the_densitys_sum():
    changes = {
        "classes": ("seal",),
        "threshold": 0.5,
        "peak_radius": 1,
        "density": Density(reach=2),
    }
    card = Bundle.load(STORED / "detection").card.model_copy(update=changes)
    exact = np.full((1, 200, 200, 2), -12, np.float32)
    exact[0, ::8, ::4], exact[0, 4::8, ::4] = (0.2, 1), (6, 1)
    rounded = exact + np.float32(0.5)
    rounded[0, ::8, ::4], rounded[0, 4::8, ::4] = (0.23, 0.98), (5, 0.98)
    assert measure_bias(card, [([exact], [rounded])]) == pytest.approx([0.03, -0.02], abs=1e-3)
    empty = np.full_like(exact, -30)
    assert measure_bias(card, [([empty], [empty + 1])]) == pytest.approx([0, 0], abs=1e-6)


def test_each_map_is_lowered_in_all_of_its_cells(tmp_path):
    network = FastUNet("plain", bands=3, classes=2, pretrained=False)
    add_density(network, classes=2)
    save_network(network, tmp_path, bands=3)
    model, pixels = onnx.load(tmp_path / GRAPH), np.ones((1, 32, 32, 3), np.float32)
    before, by_map = run(model, pixels), np.float32([0.1, 0.2, -0.3])
    quantise._lower_logits(model.graph, by_map)
    np.testing.assert_allclose(run(model, pixels), before - by_map, atol=1e-5)
