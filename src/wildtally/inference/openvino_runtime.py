"""A bundle's graph on a CPU."""

import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wildtally.errors import WildtallyError
from wildtally.inference.radiometry import FIRST_BAND
from wildtally.models.bundle import GRAPH, INT8_GRAPH, Bundle, Precision
from wildtally.storage.threads import ResourcePool, thread_budget

_MOST_CLASSES_IN_FP32 = 16


class OpenVinoRuntime:
    batch_px = 300_000

    def __init__(
        self, bundle: Bundle, precision: Precision = "fp32", *, graph: Path | None = None
    ) -> None:
        self.name, self.precision = f"openvino {precision}", precision
        # A fast network leaves much to the threads that read, and each one that interrupts it
        # stalls all the cores of its lane. In fp32 a second lane would only double the memory.
        self.lanes = 1 if precision == "fp32" else min(thread_budget(), 2)
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
            "INFERENCE_NUM_THREADS": thread_budget(),
            "NUM_STREAMS": self.lanes,
            "ENABLE_CPU_PINNING": False,
        }
        graph = graph or bundle.folder / (INT8_GRAPH if precision == "int8" else GRAPH)
        core = openvino_core()
        try:
            model = _taking_planes(core.read_model(graph))
            if precision == "bf16":
                _finish_in_fp32(model)
            self._model = core.compile_model(model, "CPU", settings)
        except RuntimeError as error:
            raise WildtallyError(f"{graph} is damaged: fetch it again") from error
        # Format 1 has an output "cells", in which radiometry stands before each embedding.
        radiometric = FIRST_BAND + len(bundle.card.imagery.bands)
        self._starts = [radiometric * ("cells" in one.get_names()) for one in self._model.outputs]
        self._requests = ResourcePool(self._model.create_infer_request() for _ in range(self.lanes))

    def __call__(self, pixels: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        planes = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))
        with self._requests.taken() as request:
            # `infer` would run in this thread, and share one stream with the other callers.
            request.start_async([planes], share_inputs=True)
            request.wait()
            outputs = zip(request.output_tensors, self._starts, strict=True)
            return [tensor.data[..., start:].copy() for tensor, start in outputs]


@cache
def openvino_core() -> Any:
    """One for the process: after two have ended out of turn, any signal is a segfault."""
    openvino = import_openvino()
    # It maps its types to NumPy's at first use, and hangs if two threads do so at once.
    tensor = openvino.Tensor(np.zeros(1, np.float32))
    tensor.data.astype(tensor.element_type.to_dtype())
    return openvino.Core()


def _taking_planes(model: Any) -> Any:
    """The graph begins by parting the bands. This undoes that step, for pixels already parted."""
    openvino = import_openvino()
    steps = openvino.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_layout(openvino.Layout("NCHW"))
    steps.input().model().set_layout(openvino.Layout("NHWC"))
    return steps.build()


def _finish_in_fp32(model: Any) -> None:
    """Spell out a last 1 × 1 convolution as products and sums, which OpenVINO leaves in fp32.

    In bf16 a map has some 200 distinct logits, and its peaks become plateaus.
    """
    from openvino import opset13

    last = [node for node in model.get_ordered_ops() if node.get_type_name() == "Convolution"][-1]
    kernel = last.input_value(1).get_node()
    if kernel.get_type_name() != "Constant" or kernel.data.shape[2:] != (1, 1):
        return
    if len(kernel.data) <= _MOST_CLASSES_IN_FP32:
        products = (opset13.multiply(last.input_value(0), row[None]) for row in kernel.data.copy())
        sums = [opset13.reduce_sum(product, [1], keep_dims=True) for product in products]
        last.output(0).replace(opset13.concat(sums, 1).output(0))


def import_openvino() -> Any:
    """Import it without its model converter, which reports every import to an analytics service."""
    converter = "openvino.tools.ovc"
    hidden = converter not in sys.modules
    if hidden:
        sys.modules[converter] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if hidden:
            del sys.modules[converter]
    return openvino
