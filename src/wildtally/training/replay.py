"""CUDA graphs. A small batch's kernels take a GPU less time than Python takes to launch them."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from wildtally.tasks.devices import device

REPLAY_VARIABLE = "WILDTALLY_CUDA_GRAPHS"
# cuDNN chooses its kernels in the first calls, which it cannot do while it is being recorded.
_PLAIN_CALLS = 2


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Sequence[Tensor]


class Replayed:
    """A function of tensors, whose kernels are recorded once for each shape and then run again.

    It must not read a value from the GPU, nor branch on one. Its outputs last until the next call.
    """

    def __init__(self, function: Callable[[Sequence[Tensor]], Sequence[Tensor]]) -> None:
        self._function = function
        self._calls = Counter[tuple[torch.Size, ...]]()
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}

    def __call__(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        shapes = tuple(values.shape for values in inputs)
        if self._calls[shapes] == _PLAIN_CALLS and can_replay() and _has_room():
            self._recordings[shapes] = self._record(inputs)
        self._calls[shapes] += 1
        if not (recording := self._recordings.get(shapes)):
            return self._function(inputs)
        for recorded, values in zip(recording.inputs, inputs, strict=True):
            recorded.copy_(values)
        recording.graph.replay()
        return recording.outputs

    def _record(self, like: Sequence[Tensor]) -> _Recording:
        graph, inputs = torch.cuda.CUDAGraph(), [values.clone() for values in like]
        # A loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            return _Recording(graph, inputs, self._function(inputs))


def can_replay() -> bool:
    """Only where asked, until `make test-gpu` has shown it right on a real card."""
    return os.environ.get(REPLAY_VARIABLE) == "1" and device().type == "cuda"


def _has_room() -> bool:
    """A recording keeps its memory to itself. A step that fills the GPU would gain nothing."""
    return torch.cuda.mem_get_info()[0] > torch.cuda.memory_reserved()
