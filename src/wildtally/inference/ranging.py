"""Measuring the range of each layer's values on some imagery, to make a bundle's int8 graph."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from wildtally.inference.counter import Target
from wildtally.inference.loading import load_counter
from wildtally.inference.openvino_runtime import OpenVinoRuntime
from wildtally.inference.quantising import Spread, measuring_graph, quantise
from wildtally.inference.runtimes import Array
from wildtally.models.bundle import GRAPH, INT8_GRAPH, Bundle

_ENOUGH_PX, _FEWEST_TARGETS = 4_000_000, 8


def write_int8_graph(bundle: Bundle, targets: Iterable[Target]) -> None:
    """Takes only as many of `targets` as it needs."""
    model = onnx.load(bundle.folder / GRAPH)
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
    onnx.save(quantise(model, spreads), bundle.folder / INT8_GRAPH)


class _Measuring(OpenVinoRuntime):
    """Counts with a `measuring_graph`, so that it sees pixels exactly as counting gives them."""

    def __init__(self, bundle: Bundle, graph: Path, names: Sequence[str]) -> None:
        super().__init__(bundle, graph=graph)
        self.spreads: dict[str, list[Spread]] = {name: [] for name in names}
        self.sizes_px: list[int] = []

    def __call__(self, pixels: Array) -> list[Array]:
        outputs = super().__call__(pixels)
        own = len(outputs) - 3 * len(self.spreads)
        for position, parts in enumerate(self.spreads.values()):
            parts.append(Spread(*outputs[own + 3 * position :][:3]))
        self.sizes_px.append(pixels[..., 0].size)
        return outputs[:own]
