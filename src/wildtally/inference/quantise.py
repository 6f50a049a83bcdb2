"""A bundle's int8 graph: each layer's range is calibrated on imagery, then quantised.

The graph is in ONNX's quantise-dequantise form. A quantised convolution is only fast if what it
reads is already 8-bit. So a tensor is rounded where it is made, and stays so through pooling,
enlarging and residual sums. Pixels that are stored as bytes are not rounded at all.
"""

from bisect import insort
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from wildtally.imagery.image import Scaling
from wildtally.inference.bias import ends_in_logits, fullness, measure_bias
from wildtally.inference.counter import Target
from wildtally.inference.loading import load_counter
from wildtally.inference.openvino_runtime import OpenVinoRuntime
from wildtally.inference.runtimes import Array
from wildtally.models.bundle import Bundle
from wildtally.models.files import GRAPH, INT8_GRAPH

Vector = NDArray[np.float32]

# These only pick among their input's values, so their output keeps its steps.
_PICKING = ("MaxPool", "Resize")
# Not the pooling of embeddings, whose faint channels would round to 0 and look like drift.
_READING_INTEGERS = ("Conv", "Add", *_PICKING)
_MEASURES = ("ReduceMin", "ReduceMax", "ReduceMean")


@dataclass(frozen=True)
class Spread:
    """The values that a tensor took on some imagery, by channel."""

    least: Vector
    greatest: Vector
    mean: Vector

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        least, greatest, mean = zip(*((p.least, p.greatest, p.mean) for p in parts), strict=True)
        return cls(np.min(least, axis=0), np.max(greatest, axis=0), np.mean(mean, axis=0))


@dataclass(frozen=True)
class _Bytes:
    """By band, a standardised value × `gain` + `remainder` is its byte less `zero`.

    Any other steps would round each byte up or down, and a background of a few levels as a whole.
    """

    gain: Vector
    remainder: Vector
    zero: NDArray[np.uint8]

    @classmethod
    def of(cls, scaling: Scaling) -> Self:
        mean, std = np.array([scaling.mean, scaling.std], np.float32)
        zero = mean.round().clip(0, 255)
        return cls(std, mean - zero, zero.astype(np.uint8))


def measuring_graph(model: ModelProto) -> tuple[ModelProto, list[str]]:
    """A graph whose last outputs are the three fields of a `Spread` for each tensor named."""
    probe, names = ModelProto(), list(_rounded_tensors(model.graph))
    probe.CopyFrom(model)
    for name in names:
        for measure in _MEASURES:
            output = f"{name}/{measure}"
            probe.graph.node.append(
                helper.make_node(measure, [name], [output], axes=[0, 2, 3], keepdims=0)
            )
            probe.graph.output.append(ValueInfoProto(name=output))
    return probe, names


def quantise(
    model: ModelProto, spreads: Mapping[str, Spread], *, of_bytes: Scaling | None = None
) -> ModelProto:
    """`of_bytes` is the scaling that standardised the input, if that was stored as bytes."""
    quantised = ModelProto()
    quantised.CopyFrom(model)
    graph, rounded = quantised.graph, _rounded_tensors(model.graph)
    constants = _constants(graph)
    nodes: list[NodeProto] = []
    levels = dict.fromkeys(_pixel_tensors(graph), _Bytes.of(of_bytes)) if of_bytes else {}

    def constant(name: str, values: Any) -> str:
        graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def add(operation: str, inputs: list[str], output: str, **attributes: Any) -> str:
        nodes.append(
            helper.make_node(operation, inputs, [output], output, None, None, **attributes)
        )
        return output

    for node in list(graph.node):
        made = node.output[0]
        if _is_plain_convolution(node, constants):
            source, weights, *bias = node.input
            kernel, mean = constants[weights], spreads[source].mean
            offsets = constants[bias[0]] if bias else np.zeros(len(kernel), np.float32)
            if own := levels.get(source):
                kernel, mean = kernel / own.gain[:, None, None], mean * own.gain + own.remainder
                offsets = offsets - kernel.sum(axis=(2, 3)) @ own.remainder
            integers, steps, shift = _rounded_weights(kernel, mean)
            # A kernel for bytes is no rounded copy of the fp32 one, so it is not named as one.
            name = f"{made}/weights for bytes" if own else f"{made}/weights"
            stored = [constant(name, integers), constant(f"{made}/steps", steps)]
            node.input[1:] = [
                add("DequantizeLinear", stored, f"{made}/kernel", axis=0),
                constant(f"{made}/bias", (offsets - shift).astype(np.float32)),
            ]
        if node.op_type in _READING_INTEGERS:
            node.input[:] = [f"{name}/8" if name in rounded else name for name in node.input]
        nodes.append(node)
        if made in rounded and (own := levels.get(made)):
            gain = constant(f"{made}/gain", own.gain[:, None, None])
            remainder = constant(f"{made}/remainder", own.remainder[:, None, None])
            centred = add("Add", [add("Mul", [made, gain], f"{made}/wide"), remainder], f"{made}/0")
            ones = constant(f"{made}/step", np.ones_like(own.gain))
            scale = [ones, constant(f"{made}/zero", own.zero)]
            whole = add("QuantizeLinear", [centred, *scale], f"{made}/whole", axis=1)
            add("DequantizeLinear", [whole, *scale], f"{made}/8", axis=1)
        elif made in rounded:
            step, zero = _steps(spreads[rounded[made]])
            scale = [constant(f"{made}/step", step), constant(f"{made}/zero", zero)]
            whole = add("QuantizeLinear", [made, *scale], f"{made}/whole")
            add("DequantizeLinear", [whole, *scale], f"{made}/8")

    read = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in read]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    return quantised


def _rounded_tensors(graph: GraphProto) -> dict[str, str]:
    """Each tensor that is rounded to 8 bits, and the one whose spread sets its steps."""
    makers, constants = {node.output[0]: node for node in graph.node}, _constants(graph)
    wanted = [node.input[0] for node in graph.node if _is_plain_convolution(node, constants)]
    wanted += [node.output[0] for node in graph.node if node.op_type == "Resize"]
    rounded: dict[str, str] = {}
    for name in wanted:
        chain = [name]
        while chain[-1] in makers and makers[chain[-1]].op_type in _PICKING:
            chain.append(makers[chain[-1]].input[0])
        rounded |= dict.fromkeys(chain, chain[-1])
    return rounded


def _pixel_tensors(graph: GraphProto) -> set[str]:
    """Those that still hold the input's own values, and whose scale a kernel can take up."""
    names, constants = {graph.input[0].name}, _constants(graph)
    for node in graph.node:
        if node.op_type in ("Transpose", "Pad") and node.input[0] in names:
            names.add(node.output[0])
    readers = (node for node in graph.node if node.op_type in _READING_INTEGERS)
    return names.difference(*(n.input for n in readers if not _is_plain_convolution(n, constants)))


def _is_plain_convolution(node: NodeProto, constants: Mapping[str, Vector]) -> bool:
    is_fixed = node.op_type == "Conv" and all(name in constants for name in node.input[1:])
    return is_fixed and constants[node.input[1]].ndim == 4


def _constants(graph: GraphProto) -> dict[str, Vector]:
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    # The exporter stores equal tensors once.
    copies = (node for node in graph.node if node.op_type == "Identity")
    return constants | {
        n.output[0]: constants[n.input[0]] for n in copies if n.input[0] in constants
    }


def _steps(spread: Spread) -> tuple[np.float32, np.uint8 | np.int8]:
    """Zero stays zero, which is what pads an image."""
    reach = max(spread.greatest.max(), -spread.least.min(), 1e-6)
    if spread.least.min() >= 0:
        return np.float32(reach / 255), np.uint8(0)
    return np.float32(reach / 127), np.int8(0)


def _rounded_weights(weights: Vector, mean: Vector) -> tuple[NDArray[np.int8], Vector, Vector]:
    """Integers, each filter's step, and how far the rounding moves each filter's mean output."""
    steps = np.maximum(np.abs(weights).max(axis=(1, 2, 3), keepdims=True), 1e-12) / 127
    integers = _round_keeping_sums((weights / steps).reshape(*weights.shape[:2], -1)).reshape(
        weights.shape
    )
    errors = (integers * steps - weights).sum(axis=(2, 3))
    by_group = mean.reshape(-1, weights.shape[1])
    inputs = by_group.repeat(len(weights) // len(by_group), axis=0)
    return integers.astype(np.int8), steps.ravel(), (errors * inputs).sum(axis=1)


def _round_keeping_sums(kernels: Vector) -> Vector:
    """Neighbouring pixels are alike, so rounding errors that cancel within a kernel do little harm.

    >>> _round_keeping_sums(np.array([0.4, 1.3, 2.3], np.float32)).tolist()
    [1.0, 1.0, 2.0]
    """
    floors = np.floor(kernels)
    remainders = kernels - floors
    ranks = (-remainders).argsort(axis=-1).argsort(axis=-1)
    rounded: Vector = floors + (ranks < remainders.sum(axis=-1, keepdims=True).round())
    return rounded.clip(-127, 127)


_ENOUGH_PX, _FEWEST_TARGETS = 4_000_000, 8


def write_int8_graph(bundle: Bundle, targets: Iterable[Target]) -> None:
    """Takes only as many of `targets` as it needs. They set the ranges, and show what bias is left
    to take out of the last layer.
    """
    card, model = bundle.card, onnx.load(bundle.folder / GRAPH)
    probe, names = measuring_graph(model)
    with TemporaryDirectory() as scratch:
        onnx.save(probe, graph := Path(scratch, GRAPH))
        runtime = _Measuring(bundle, graph, names)
    counter = load_counter(bundle, runtime=runtime)
    for seen, target in enumerate(targets, start=1):
        list(counter.count_all([target]))
        if sum(runtime.sizes_px) >= _ENOUGH_PX and seen >= _FEWEST_TARGETS:
            break
    spreads = {name: Spread.joined(parts) for name, parts in runtime.spreads.items()}
    of_bytes = card.scaling if card.imagery.dtype == "uint8" else None
    quantised = quantise(model, spreads, of_bytes=of_bytes)
    onnx.save(quantised, bundle.folder / INT8_GRAPH)
    if ends_in_logits(card):
        rounded = OpenVinoRuntime(bundle, graph=bundle.folder / INT8_GRAPH)
        batches = ((one.outputs, rounded(one.pixels)) for one in runtime.fullest)
        _lower_logits(quantised.graph, measure_bias(card, batches))
        onnx.save(quantised, bundle.folder / INT8_GRAPH)


def _lower_logits(graph: GraphProto, by_map: Vector) -> None:
    """A last layer that answers for several cells at once has as many filters for each map."""
    last = [node for node in graph.node if node.op_type == "Conv"][-1]
    [stored] = (tensor for tensor in graph.initializer if tensor.name == last.input[2])
    lowered = numpy_helper.to_array(stored).reshape(len(by_map), -1) - by_map[:, None]
    stored.CopyFrom(numpy_helper.from_array(lowered.ravel(), stored.name))


@dataclass(frozen=True)
class _Batch:
    fullness: float
    pixels: Array
    outputs: list[Array]


class _Measuring(OpenVinoRuntime):
    """Counts with a `measuring_graph`, so that it sees pixels exactly as counting gives them."""

    def __init__(self, bundle: Bundle, graph: Path, names: Sequence[str]) -> None:
        super().__init__(bundle, graph=graph)
        self.spreads: dict[str, list[Spread]] = {name: [] for name in names}
        self.sizes_px: list[int] = []
        self.fullest: list[_Batch] = []
        """As many as are enough, however large the images are."""
        self._card, self._keeping = bundle.card, Lock()

    def __call__(self, pixels: Array) -> list[Array]:
        outputs = super().__call__(pixels)
        own = len(outputs) - 3 * len(self.spreads)
        for position, parts in enumerate(self.spreads.values()):
            parts.append(Spread(*outputs[own + 3 * position :][:3]))
        self.sizes_px.append(pixels[..., 0].size)
        self._keep(_Batch(fullness(self._card, outputs), pixels.copy(order="K"), outputs[:own]))
        return outputs[:own]

    def _keep(self, batch: _Batch) -> None:
        with self._keeping:
            insort(self.fullest, batch, key=lambda one: -one.fullness)
            while sum(one.pixels[..., 0].size for one in self.fullest[:-1]) >= _ENOUGH_PX:
                self.fullest.pop()
