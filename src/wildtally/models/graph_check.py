"""A check for bundles from before checksums. Their graphs and weights hold the same numbers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

Tensors = Mapping[str, NDArray[Any]]
_UNFOLDED = "network."


def disagreement(weights: Path, graph: Path, int8_graph: Path) -> str:
    """What shows that one of the files is damaged. Blank if nothing does."""
    try:
        trained = load_file(reading := weights)
        exported, kernels = _read_graph(reading := graph)
        rounded = _read_graph(reading := int8_graph)[0] if int8_graph.is_file() else {}
    except (SafetensorError, DecodeError, ValueError, TypeError, KeyError):
        return f"{reading.name} cannot be read"
    if not (exported and all(_agreements(exported, trained))):
        return f"{graph.name} and {weights.name} do not hold the same network"
    if not all(_rounds_to(kernel, rounded, layer) for layer, kernel in kernels.items()):
        return f"{int8_graph.name} and {graph.name} do not hold the same network"
    return ""


def _read_graph(path: Path) -> tuple[Tensors, Tensors]:
    """Its constants by name, and its convolutions' kernels by the name of their output."""
    graph = onnx.load(path, load_external_data=False).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    layers = ((node.output[0], node.input[1]) for node in graph.node if node.op_type == "Conv")
    return constants, {layer: constants[name] for layer, name in layers if name in constants}


def _agreements(exported: Tensors, trained: Tensors) -> Iterator[bool]:
    """The export folds batch norms into their convolutions, which scales each filter.

    A folded kernel has lost its name, and is known by most of its filters. One that is not known,
    as in a family that standardises its weights, proves nothing.
    """
    by_shape = defaultdict(list)
    for values in trained.values():
        by_shape[values.shape].append(values)
    for name, values in exported.items():
        if (own := trained.get(name.removeprefix(_UNFOLDED))) is not None:
            yield np.array_equal(values, own)
        elif values.ndim == 4:
            best = max((_share_scaled(values, one) for one in by_shape[values.shape]), default=0)
            yield not 0.5 < best < 1


def _share_scaled(folded: NDArray[Any], kernel: NDArray[Any]) -> float:
    """The share of the filters that are a multiple of the kernel's."""
    folded, kernel = (values.reshape(len(values), -1) for values in (folded, kernel))
    largest = np.abs(kernel).argmax(axis=1, keepdims=True)
    top, own_top = (np.take_along_axis(values, largest, 1) for values in (folded, kernel))
    with np.errstate(all="ignore"):
        scaled = kernel * np.where(own_top == 0, 0, top / own_top)
        return float((np.abs(folded - scaled) <= 1e-4 * np.abs(top) + 1e-12).all(axis=1).mean())


def _rounds_to(kernel: NDArray[Any], rounded: Tensors, layer: str) -> bool:
    if (integers := rounded.get(f"{layer}/weights")) is None:
        return True
    steps = rounded[f"{layer}/steps"].reshape(-1, 1, 1, 1)
    return integers.shape == kernel.shape and bool(
        (np.abs(integers * steps - kernel) <= 1.01 * steps).all()
    )
