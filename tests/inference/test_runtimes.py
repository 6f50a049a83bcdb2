"""On the stored models, which are trained. A GPU's logic is run on the CPU."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch

from wildtally import count
from wildtally.errors import WildtallyError
from wildtally.imagery.image import ImageFiles, Pixels
from wildtally.inference import openvino_runtime, runtimes
from wildtally.inference.counter import Target
from wildtally.inference.detection import DetectionCounter, choose_window_px
from wildtally.inference.quantise import write_int8_graph
from wildtally.inference.radiometry import VALID
from wildtally.inference.runtimes import (
    VIEWS,
    OpenVinoRuntime,
    TorchRuntime,
    Turned,
    choose_runtime,
    reduced_precisions,
    run_window,
)
from wildtally.models.bundle import Bundle, Change, PrecisionCheck
from wildtally.models.export import load_network
from wildtally.models.files import INT8_GRAPH

STORED = Path(__file__).parents[1] / "stored/format-1"
PHOTOS = sorted(STORED.glob("photos/*"))
BOTH = {"avx512_vnni", "avx512_bf16"}


def checked(bundle, **passed):
    none = Change(seen=0, margin=0)
    figures = {"counted": 999, "groups": 9, "views": 1, "total": none, "error": none, "drift": 0}
    checks = [
        PrecisionCheck(
            device="cuda" if name == "fp16" else "cpu", precision=name, passed=verdict, **figures
        )
        for name, verdict in passed.items()
    ]
    return replace(bundle, card=bundle.card.model_copy(update={"precision_checks": tuple(checks)}))


@pytest.fixture(scope="module", params=["regression", "detection"])
def bundle(request, tmp_path_factory):
    folder = shutil.copytree(STORED / request.param, tmp_path_factory.mktemp("model") / "model")
    bundle = Bundle.load(folder)
    write_int8_graph(bundle, [Target(ImageFiles(str(path))) for path in PHOTOS])
    return bundle


detector = pytest.mark.parametrize("bundle", ["detection"], indirect=True)


def start(bundle, precision):
    if precision == "fp16":
        return TorchRuntime(bundle, "cpu", precision)
    if precision not in ["fp32", *reduced_precisions("cpu")]:
        pytest.skip(f"this CPU has no instructions for {precision}")
    return OpenVinoRuntime(bundle, precision)


def pixels_for(bundle):
    photos = (np.asarray(PIL.Image.open(path).resize((64, 64))) for path in PHOTOS)
    return np.stack([bundle.card.scaling.apply(Pixels(photo)) for photo in photos])


@pytest.mark.parametrize(
    ("flags", "gpu", "passed", "chosen"),
    [
        (BOTH, False, {}, "fp32"),
        (BOTH, False, {"int8": True}, "int8"),
        (BOTH, False, {"int8": False, "bf16": True}, "bf16"),
        (BOTH, False, {"fp16": True}, "fp32"),
        ({"avx2", "avx512f"}, False, {"int8": True, "bf16": True}, "fp32"),
        ({"avx_vnni"}, False, {"int8": False, "bf16": True}, "fp32"),
        (BOTH, True, {"int8": True}, "fp32"),
        (BOTH, True, {"int8": True, "fp16": True}, "fp16"),
    ],
)
def test_a_precision_needs_both_its_check_and_its_hardware(flags, gpu, passed, chosen, monkeypatch):
    monkeypatch.setattr(runtimes, "cpu_flags", lambda: flags)
    monkeypatch.setattr(runtimes, "has_gpu", lambda: gpu)
    bundle = checked(Bundle.load(STORED / "detection"), **passed)
    assert choose_runtime(bundle) == ("cuda" if gpu else "cpu", chosen)
    assert choose_runtime(bundle, fp32=True)[1] == "fp32"
    monkeypatch.setenv("WILDTALLY_PRECISION", "FP32")
    assert choose_runtime(bundle)[1] == "fp32"


def test_an_unchecked_precision_cannot_be_asked_for(monkeypatch):
    monkeypatch.setenv("WILDTALLY_PRECISION", "int8")
    with pytest.raises(WildtallyError, match="set it to fp32"):
        choose_runtime(Bundle.load(STORED / "detection"))


def test_the_summary_says_which_runtime_counted(bundle, tmp_path, monkeypatch):
    start(bundle, "int8")
    monkeypatch.setattr(runtimes, "has_gpu", lambda: False)
    checked(bundle, int8=True).describe(bundle.provenance())
    fast, exact = (count(bundle.folder, PHOTOS, out=tmp_path, fp32=fp32) for fp32 in (False, True))
    assert (fast["runtime"], exact["runtime"]) == ("openvino int8", "openvino fp32")
    assert fast["total"] == pytest.approx(exact["total"], rel=0.02)


def test_a_lost_int8_graph_is_named():
    with pytest.raises(WildtallyError, match=INT8_GRAPH):
        OpenVinoRuntime(Bundle.load(STORED / "detection"), "int8")


@pytest.mark.parametrize("precision", ["int8", "bf16", "fp16"])
def test_a_reduced_precision_moves_the_outputs_only_a_little(bundle, precision):
    pixels = pixels_for(bundle)
    exact, reduced = (start(bundle, one)(pixels) for one in ("fp32", precision))
    assert {output.dtype for output in reduced} == {np.dtype("float32")}
    assert 1e-5 < np.abs(reduced[0] - exact[0]).mean() < 0.02 * np.abs(exact[0]).mean()
    assert np.abs(reduced[-1] - exact[-1]).mean() < 0.05 * np.abs(exact[-1]).mean()


@detector
@pytest.mark.parametrize("precision", ["int8", "bf16", "fp16"])
def test_logits_do_not_tie(bundle, precision):
    logits = start(bundle, precision)(pixels_for(bundle))[0]
    assert len(np.unique(logits)) > 0.9 * logits.size


@detector
@pytest.mark.parametrize("precision", ["fp32", "int8", "bf16"])
def test_detections_do_not_depend_on_window_size(bundle, precision, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    strip = np.hstack([np.asarray(PIL.Image.open(path)) for path in PHOTOS * 4])
    PIL.Image.fromarray(strip).save(path := tmp_path / "strip.png")
    runtime, targets = start(bundle, precision), [Target(ImageFiles(str(path)))]
    whole, tiled = (
        next(DetectionCounter(bundle.card, runtime, window_px=px).count_all(targets)).detections
        for px in (9999, 96)
    )
    assert len(whole) > 20
    assert len(tiled) == len(whole)
    np.testing.assert_allclose(np.sort(tiled.xy, axis=0), np.sort(whole.xy, axis=0), atol=0.05)


@detector
@pytest.mark.parametrize(
    ("values_per_px", "cores", "lanes", "window_px"),
    [(4, 2, 2, 1536), (16, 2, 1, 1536), (16, 8, 2, 1536), (32, 2, 1, 1130), (999, 2, 1, 768)],
)
def test_a_wider_network_gets_fewer_lanes_and_then_smaller_windows(
    bundle, monkeypatch, values_per_px, cores, lanes, window_px
):
    monkeypatch.setenv("OMP_NUM_THREADS", str(cores))
    monkeypatch.setattr(openvino_runtime, "_widest_layer", lambda *_: values_per_px)
    runtime, card = start(bundle, "int8"), bundle.card.model_copy(update={"margin_px": 96})
    assert (runtime.lanes, choose_window_px(card, runtime)) == (lanes, window_px)


@detector
def test_a_networks_width_is_read_from_its_graph(bundle):
    sizes, network = [], load_network(bundle)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_hook(lambda *call: sizes.append(call[2].numel()))
    network(torch.zeros(1, 3, 128, 128))
    graph = openvino_runtime.openvino_core().read_model(bundle.folder / INT8_GRAPH)
    assert openvino_runtime._widest_layer(graph, bundle.card) == max(sizes) / 128**2 > 1


@detector
def test_a_runtime_answers_as_before_once_its_memory_is_released(bundle):
    runtime, pixels = start(bundle, "int8"), pixels_for(bundle)
    before = runtime(pixels)[0]
    runtime.release()
    np.testing.assert_array_equal(runtime(pixels)[0], before)


@detector
@pytest.mark.parametrize("precision", ["fp32", "int8", "bf16"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("nodata_share", [0, 0.001])
def test_stored_values_give_what_standardised_ones_do(bundle, precision, dtype, nodata_share):
    rng, runtime = np.random.default_rng(0), start(bundle, precision)
    values = rng.integers(0, 256, (96, 160, 3)).astype(dtype)
    pixels = Pixels.masked(values, rng.random((96, 160)) >= nodata_share)
    (logits, cells), (expected, described) = (
        run_window(network, pixels, bundle.card.scaling, describe=True)
        for network in (runtime, runtime.__call__)
    )
    np.testing.assert_array_equal(logits, expected)
    np.testing.assert_array_equal(whole := cells[..., VALID] > 0, described[..., VALID])
    np.testing.assert_allclose(cells[whole], described[whole], atol=1e-4)


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_each_thread_gets_its_own_outputs(bundle, precision, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    runtime, batches = start(bundle, precision), list(pixels_for(bundle)[:, None]) * 2
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(runtime, batches))
    for batch, outputs in zip(batches, together, strict=True):
        np.testing.assert_allclose(outputs[0], runtime(batch)[0], rtol=1e-3)


def test_a_batch_that_overflows_fp16_is_run_again_in_fp32(bundle):
    glaring = pixels_for(bundle)[:1] * 1e6
    mixed, exact = (TorchRuntime(bundle, "cpu", one)(glaring) for one in ("fp16", "fp32"))
    np.testing.assert_array_equal(mixed[0], exact[0])


def test_each_view_shows_other_pixels_and_gives_its_maps_back_in_place():
    def network(pixels):
        shown.add(tuple(pixels.flat))
        return [pixels.sum(axis=(1, 2)), pixels]

    network.name = network.precision = network.batch_px = network.lanes = None
    shown, pixels = set(), np.arange(12.0).reshape(1, 3, 4, 1)
    for view in VIEWS:
        np.testing.assert_array_equal(Turned(network, view)(pixels)[1], pixels)
    assert len(shown) == 8


_FIRST_CALLS_AT_ONCE = """
import sys, threading
from pathlib import Path
from wildtally.inference.openvino_runtime import OpenVinoRuntime, import_openvino
from wildtally.models.bundle import Bundle

OpenVinoRuntime(Bundle.load(Path(sys.argv[1])))
together, to_dtype = threading.Barrier(4), import_openvino().Type.f32.to_dtype
sys.setswitchinterval(1e-6)
for _ in range(4):
    threading.Thread(target=lambda: (together.wait(), to_dtype())).start()
"""


_SIGNAL_AFTER_TWO_MODELS = """
import gc, signal, sys
from pathlib import Path
from wildtally.inference.openvino_runtime import OpenVinoRuntime
from wildtally.models.bundle import Bundle

first, second = (OpenVinoRuntime(Bundle.load(Path(sys.argv[1]))) for _ in range(2))
del first
del second
gc.collect()
signal.signal(signal.SIGTERM, lambda *_: None)
signal.raise_signal(signal.SIGTERM)
"""


@pytest.mark.parametrize(
    "script", [_FIRST_CALLS_AT_ONCE, _SIGNAL_AFTER_TWO_MODELS], ids=["hang", "crash"]
)
def test_a_process_outlives_openvinos_faults(script):
    command = [sys.executable, "-c", script, STORED / "regression"]
    assert subprocess.run(command, timeout=120, check=False).returncode == 0
