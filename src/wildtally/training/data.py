"""Batches: how large they are, and loaders that depend only on the seed and the epoch."""

import copy
import math
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Sampler

from wildtally.errors import WildtallyError
from wildtally.progress import note
from wildtally.tasks.devices import autocast, device
from wildtally.tasks.training import Example, Examples, TrainingSetup
from wildtally.training.hardware import ALONE, LEAST_ON_A_DEVICE, Ranks, loader_workers

# A CPU is no faster with more, and has no limit that can be found without harm.
_ON_A_CPU = 16
# The steps are kept, so this bounds how much longer a GPU trains.
_MOST_ON_A_GPU = 128
# A larger share of a small survey would make every batch much the same.
_LEAST_BATCHES_A_PASS = 10
_SMALLEST_FOR_STEPS = 4
# Adam's two moments, and the buckets in which ranks exchange gradients.
_SPARE_COPIES = 3
# Workers hand their batches over in shared memory, of which a container may have only 64 MB.
_SHARED_MEMORY = Path("/dev/shm")
_MOST_PREFETCHED_BYTES = 2**30
_MOST_AHEAD = 2

# The epoch, and the example's place. In an epoch's later passes, places go on past the last.
Key = tuple[int, int]


class _Drawn(Dataset[Example]):
    def __init__(self, examples: Examples, seed: int) -> None:
        self._examples, self._seed = examples, seed

    def __getitem__(self, key: Key) -> Example:
        index = key[1] % len(self._examples)
        return self._examples.draw(index, np.random.default_rng([self._seed, *key]))


class _Shuffled(Sampler[list[Key]]):
    """One rank's part of each batch."""

    def __init__(
        self, size: int, shape: tuple[int, int], seed: int, ranks: Ranks, first: int
    ) -> None:
        """`shape` is the steps of an epoch, and the examples of a step."""
        self._size, self._shape, self._seed, self._ranks = size, shape, seed, ranks
        self._first = self._epoch = first
        # Lightning looks here for `set_epoch`.
        self.sampler = self

    def set_epoch(self, epoch: int) -> None:
        self._epoch = self._first + epoch

    def __len__(self) -> int:
        return self._shape[0]

    def __iter__(self) -> Iterator[list[Key]]:
        random = np.random.default_rng([self._seed, self._epoch])
        size, drawn = self._size, math.prod(self._shape)
        passes = [first + random.permutation(size) for first in range(0, drawn, size)]
        batches = np.concatenate(passes)[:drawn].reshape(self._shape)
        for batch in batches[:, self._ranks.index :: self._ranks.size].tolist():
            yield [(self._epoch, index) for index in batch]


def training_loader(
    setup: TrainingSetup, *, batch_size: int, seed: int, ranks: Ranks = ALONE, first_epoch: int = 0
) -> DataLoader[Example]:
    shape = steps_an_epoch(setup, batch_size, ranks), batch_size
    batches = _Shuffled(len(setup.training), shape, seed, ranks, first_epoch)
    return _loader(_Drawn(setup.training, seed), batches, math.ceil(batch_size / ranks.size), ranks)


def steps_an_epoch(setup: TrainingSetup, batch_size: int, ranks: Ranks) -> int:
    """A batch that has grown to fill a GPU still takes a CPU's steps, over several passes."""
    is_found = setup.settings.batch_size == "auto"
    return len(setup.training) // (min(batch_size, _on_cpus(ranks)) if is_found else batch_size)


def validation_loader(setup: TrainingSetup, ranks: Ranks = ALONE) -> DataLoader[Example]:
    """Whole batches are dealt out, so that no example is repeated or has other neighbours.

    A rank for which none is left gets the first, from which to learn the shape of a tally.
    """
    keys, size = [(0, i) for i in range(len(setup.validation))], setup.validation_batch_size
    batches = [keys[first : first + size] for first in range(0, len(keys), size)]
    own = batches[ranks.index :: ranks.size] or batches[:1]
    return _loader(_Drawn(setup.validation, 0), own, size, ranks)


def prefetching(batch_bytes: int, *, room_bytes: int, workers: int) -> tuple[int, int]:
    """How many workers there is room for, and how many batches each makes ahead.

    >>> [prefetching(size, room_bytes=100, workers=8) for size in (1, 10, 30, 101)]
    [(8, 2), (8, 1), (3, 1), (0, 0)]
    """
    batches = room_bytes // batch_bytes
    workers = min(workers, batches)
    return workers, min(_MOST_AHEAD, batches // workers) if workers else 0


def _loader(
    examples: _Drawn, batches: Iterable[list[Key]], batch_size: int, ranks: Ranks
) -> DataLoader[Example]:
    free_bytes = shutil.disk_usage(_SHARED_MEMORY).free if _SHARED_MEMORY.is_dir() else math.inf
    # Each rank has two loaders, and a search runs two fits side by side.
    room_bytes = min(free_bytes / 4, _MOST_PREFETCHED_BYTES) * ranks.nodes / ranks.size
    workers, ahead = prefetching(
        batch_size * sum(values.nbytes for values in examples[0, 0]),
        room_bytes=int(room_bytes),
        workers=loader_workers(),
    )
    return DataLoader(
        examples,
        batch_sampler=batches,
        num_workers=workers,
        prefetch_factor=ahead or None,
        persistent_workers=workers > 0,
        pin_memory=device().type == "cuda",
        # It would otherwise draw from the stream that augmentation uses, in some epochs only.
        generator=torch.Generator(),
    )


def choose_batch_size(setup: TrainingSetup, ranks: Ranks) -> int:
    examples, wanted = len(setup.training), setup.settings.batch_size
    smallest = max(_SMALLEST_FOR_STEPS, LEAST_ON_A_DEVICE * ranks.size)
    most = min(examples, max(smallest, examples // setup.settings.least_steps))
    size = min(most, _automatic(setup, ranks) if wanted == "auto" else wanted)
    if size != wanted:
        note(f"The batch size is {size}, for {examples} examples an epoch")
    return size


def _on_cpus(ranks: Ranks) -> int:
    return max(_ON_A_CPU, LEAST_ON_A_DEVICE * ranks.size)


def _automatic(setup: TrainingSetup, ranks: Ranks) -> int:
    size = _on_cpus(ranks)
    if device().type != "cuda":
        return size
    varied = max(size, len(setup.training) // _LEAST_BATCHES_A_PASS)
    most = min(_MOST_ON_A_GPU, varied // ranks.size)
    fitting = largest_batch(lambda size: _try_a_step(setup, size), most=most)
    return ranks.size * int(ranks.least(torch.tensor(fitting, device=device())))


def largest_batch(attempt: Callable[[int], None], *, most: int) -> int:
    """The largest power of two, up to `most`, for which `attempt` has enough memory."""
    size = 1 << (most.bit_length() - 1)
    while size >= LEAST_ON_A_DEVICE:
        try:
            attempt(size)
            return size
        except torch.OutOfMemoryError:
            size //= 2
        # Only out here has the traceback let go of the failed attempt's tensors.
        torch.cuda.empty_cache()
    raise WildtallyError(
        f"not even {LEAST_ON_A_DEVICE} examples fit in the GPU's memory: "
        "lower `model.input_size` or `training.crop_px`, or choose a smaller `model.encoder`"
    )


@contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise WildtallyError(
            "the GPU ran out of memory: lower `training.batch_size`, or set it to auto"
        ) from None


def _try_a_step(setup: TrainingSetup, size: int) -> None:
    """On a copy, with every layer learning."""
    trial = copy.copy(setup)
    trial.network = copy.deepcopy(setup.network).to(device()).requires_grad_(True).train()
    spare = [p.detach().clone() for p in trial.network.parameters() for _ in range(_SPARE_COPIES)]
    example = setup.training.draw(0, np.random.default_rng(0))
    batch = [torch.stack([torch.tensor(values, device=device())] * size) for values in example]
    # The second pass runs beside the first's gradients, as every later step will.
    for _ in range(2):
        with autocast():
            loss = trial.loss(trial.augmented(batch))
        loss.backward()
    del spare
