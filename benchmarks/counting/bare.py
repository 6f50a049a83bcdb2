"""The limit: a network alone, on tensors in memory, with no margins and no drift check."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from onnx.utils import extract_model

from wildtally.inference.openvino_runtime import OpenVinoRuntime
from wildtally.models.files import GRAPH, INT8_GRAPH

SIDES_PX = (512, 1024, 2048)
TIMED_PX = 2**24


def bare_rate(bundle, precision):
    """Mpx/s, at whichever size of tensor suits the network best."""
    with tempfile.TemporaryDirectory() as scratch:
        whole, bare = (
            bundle.folder / (INT8_GRAPH if precision == "int8" else GRAPH),
            Path(scratch, GRAPH),
        )
        extract_model(whole, bare, ["pixels"], ["logits"], check_model=False, infer_shapes=False)
        runtime = OpenVinoRuntime(bundle, precision, graph=bare)

    def rate(side_px):
        shape = (1, len(bundle.card.imagery.bands), side_px, side_px)
        pixels = np.random.default_rng(0).standard_normal(shape, np.float32).transpose(0, 2, 3, 1)
        with ThreadPoolExecutor(runtime.lanes) as pool:
            list(pool.map(runtime, [pixels] * runtime.lanes))
            started = time.perf_counter()
            list(pool.map(runtime, [pixels] * (TIMED_PX // side_px**2)))
            return TIMED_PX / 1e6 / (time.perf_counter() - started)

    return max(map(rate, SIDES_PX))
