"""A bundle's graph on a CPU."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wildtally.errors import GraphError
from wildtally.imagery.image import Pixels, Scaling
from wildtally.inference.radiometry import FIRST_BAND, Array, measure_stored, with_embeddings
from wildtally.models.files import GRAPH, INT8_GRAPH
from wildtally.storage.threads import ResourcePool, thread_budget
from wildtally.study.tasks import TASK_RULES

if TYPE_CHECKING:
    from wildtally.models.bundle import Bundle, Precision

_MOST_CLASSES_IN_FP32 = 16
# Of the widest layer in one window. OpenVINO holds 4 to 5 bytes for each in int8.
_MOST_VALUES = 56_000_000
# With up to so many for each pixel, two windows fit where one of a ResNet does.
_NARROW_VALUES_PER_PX = 8
_ALL_VALID = np.ones((1, 1), bool)


class OpenVinoRuntime:
    batch_px = 300_000

    def __init__(
        self, bundle: Bundle, precision: Precision = "fp32", *, graph: Path | None = None
    ) -> None:
        self.name, self.precision = f"openvino {precision}", precision
        self._graph = graph or bundle.folder / (INT8_GRAPH if precision == "int8" else GRAPH)
        self._bands, self._threads = len(bundle.card.imagery.bands), thread_budget()
        self._compiled: dict[Scaling | None, ResourcePool[Any]] = {}
        self._lock = threading.Lock()
        # Beside an int8 network, a float copy of each window would be a fifth of the work.
        self._takes_bytes = precision == "int8" and bundle.card.imagery.dtype == "uint8"
        scans = TASK_RULES[bundle.card.task].finds_points
        with _reading(self._graph):
            self._model = openvino_core().read_model(self._graph)
            values_per_px = _widest_layer(self._model, bundle.card) if scans else 1
        self.lanes = _count_lanes(precision, values_per_px, self._threads)
        self.most_px = int(_MOST_VALUES / max(values_per_px, _NARROW_VALUES_PER_PX * self.lanes))
        # Format 1 has an output "cells", in which radiometry stands before each embedding.
        radiometric = FIRST_BAND + self._bands
        self._starts = [radiometric * ("cells" in one.get_names()) for one in self._model.outputs]
        # It compiles on another core while the images are listed. A failure recurs at first use.
        compiler = ThreadPoolExecutor(1)
        compiler.submit(
            self._requests, bundle.card.scaling if scans and self._takes_bytes else None
        )
        compiler.shutdown(wait=False)

    def __call__(self, pixels: Array) -> list[Array]:
        return self._run(None, np.ascontiguousarray(pixels.transpose(0, 3, 1, 2)))

    def from_stored(self, pixels: Pixels, scaling: Scaling, *, describe: bool) -> list[Array]:
        planes, valid = pixels.planes(), pixels.valid
        radiometry = measure_stored(planes, valid, scaling) if describe else None
        if self._takes_bytes and planes.dtype == np.uint8:
            mask = np.ascontiguousarray(_ALL_VALID if valid is None else valid).view(np.uint8)
            outputs = self._run(scaling, planes[None], mask[None, None])
        else:
            outputs = self(scaling.apply(Pixels(planes.transpose(1, 2, 0), valid))[None])
        if radiometry is not None:
            outputs[-1] = with_embeddings(radiometry, outputs[-1][0])[None]
        return outputs

    def release(self) -> None:
        with self._lock, ExitStack() as idle:
            for pool in self._compiled.values():
                requests = [idle.enter_context(pool.taken()) for _ in range(self.lanes)]
                requests[0].get_compiled_model().release_memory()

    def _run(self, scaling: Scaling | None, *inputs: NDArray[Any]) -> list[Array]:
        with self._requests(scaling).taken() as request:
            # `infer` would run in this thread, and share one stream with the other callers.
            request.start_async(inputs, share_inputs=True)
            request.wait()
            outputs = zip(request.output_tensors, self._starts, strict=True)
            return [tensor.data[..., start:].copy() for tensor, start in outputs]

    def _requests(self, scaling: Scaling | None) -> ResourcePool[Any]:
        """For bytes that are to get this scaling, or for standardised values."""
        with self._lock:
            if scaling not in self._compiled:
                with _reading(self._graph):
                    model = self._compile(scaling)
                requests = (model.create_infer_request() for _ in range(self.lanes))
                self._compiled[scaling] = ResourcePool(requests)
            return self._compiled[scaling]

    def _compile(self, scaling: Scaling | None) -> Any:
        model = _taking_planes(self._model.clone())
        if scaling:
            model = _standardising(model, scaling)
        if self.precision == "bf16":
            _finish_in_fp32(model)
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if self.precision == "bf16" else "f32",
            "INFERENCE_NUM_THREADS": self._threads,
            "NUM_STREAMS": self.lanes,
            "ENABLE_CPU_PINNING": False,
        }
        return openvino_core().compile_model(model, "CPU", settings)


@contextmanager
def _reading(graph: Path) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise GraphError(f"{graph} is damaged: fetch it again") from error


def _widest_layer(model: Any, card: Any) -> float:
    """The most values that a convolution gives for each pixel of the input."""
    side_px, sized = 16 * card.alignment_px, model.clone()
    sized.reshape([1, side_px, side_px, len(card.imagery.bands)])
    layers = [node for node in sized.get_ops() if node.get_type_name() == "Convolution"]
    shapes = [node.get_output_partial_shape(0) for node in layers]
    sizes = [math.prod(shape.get_shape()) for shape in shapes if shape.is_static]
    return float(max([side_px**2, *sizes]) / side_px**2)


def _count_lanes(precision: Precision, values_per_px: float, threads: int) -> int:
    """A fast network leaves much to the threads that read, and each one that interrupts it stalls
    all the cores of its lane. For a slow one on few cores, a second lane only doubles the memory.
    """
    is_slow = values_per_px > _NARROW_VALUES_PER_PX and threads <= 2
    return 1 if precision == "fp32" or is_slow else min(threads, 2)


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


def _standardising(model: Any, scaling: Scaling) -> Any:
    """Makes it take bytes and their mask, which OpenVINO scales and quantises in one pass."""
    from openvino import opset13

    mean, std = np.array([scaling.mean, scaling.std], np.float32)[:, None, :, None, None]
    stored, valid = (opset13.parameter([-1, n, -1, -1], np.uint8) for n in (mean.size, 1))
    standardised = opset13.divide(opset13.subtract(opset13.convert(stored, "f32"), mean), std)
    masked = opset13.multiply(standardised, opset13.convert(valid, "f32"))
    for reader in model.input().get_target_inputs():
        reader.replace_source_output(masked.output(0))
    return import_openvino().Model(model.get_results(), [stored, valid])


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
