"""The devices that train, their fastest precision, and the ranks that train together."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor, distributed

from wildtally.errors import WildtallyError
from wildtally.inference.torch_runtime import torch_has_gpu
from wildtally.storage.threads import thread_budget
from wildtally.training.nodes import MEETING_VARIABLE

if TYPE_CHECKING:
    from wildtally.study.settings import Training

# Batch norm needs two examples.
LEAST_ON_A_DEVICE = 2


def count_gpus() -> int:
    return torch.cuda.device_count() if torch_has_gpu() else 0


def count_devices(settings: Training, *, gpus: int, examples: int) -> int:
    """How many ranks to run on each node, which has `gpus`."""
    batch_size = examples if settings.batch_size == "auto" else min(settings.batch_size, examples)
    most = batch_size // (LEAST_ON_A_DEVICE * settings.nodes)
    devices = max(1, min(gpus, most)) if settings.devices == "auto" else settings.devices
    if 0 < gpus < devices:
        raise WildtallyError(
            f"`training.devices` is {devices}, and the number of GPUs is {gpus}: lower it, or "
            "leave it out to use them all"
        )
    if devices > most and (size := devices * settings.nodes) > 1:
        raise WildtallyError(
            f"a batch of {batch_size} is too small to share among {size} devices, which need "
            f"{LEAST_ON_A_DEVICE} examples each: raise `training.batch_size`, or use fewer"
        )
    return devices


def loader_workers() -> int:
    """On a CPU, workers would only take cores from the network."""
    return min(8, thread_budget() - 1) if torch_has_gpu() else 0


@dataclass(frozen=True)
class Ranks:
    """Every rank must call the same methods in the same order."""

    index: int = 0
    size: int = 1
    nodes: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader reports and writes."""
        return self.index == 0

    def sum(self, values: Tensor) -> Tensor:
        """In place."""
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def least(self, values: Tensor) -> Tensor:
        """In place."""
        if self.size > 1:
            distributed.all_reduce(values, distributed.ReduceOp.MIN)
        return values

    def follow_leader(self, tensors: Iterable[Tensor]) -> None:
        if self.size > 1:
            for values in tensors:
                distributed.broadcast(values, 0)

    def share_of(self, batch_size: int) -> float:
        """This rank's part of a batch, which need not divide evenly.

        >>> [Ranks(index, 2).share_of(5) for index in (0, 1)]
        [0.6, 0.4]
        """
        return len(range(self.index, batch_size, self.size)) / batch_size


ALONE = Ranks()


@contextmanager
def joined() -> Iterator[Ranks]:
    """Meet the other processes that torchrun has started."""
    if torch.cuda.is_available():
        # Where the cards prove unusable, there may be more CPU processes than cards.
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    index, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    meeting = os.environ.get(MEETING_VARIABLE)
    distributed.init_process_group(
        "nccl" if torch_has_gpu() else "gloo",
        init_method=f"file://{meeting}" if meeting else "env://",
        rank=index,
        world_size=size,
    )
    yield Ranks(index, size, size // int(os.environ["LOCAL_WORLD_SIZE"]))
    distributed.destroy_process_group()
