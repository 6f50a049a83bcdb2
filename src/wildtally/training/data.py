"""Batches: how large they are, and loaders that depend only on the seed and the epoch."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Sampler

from wildtally.errors import WildtallyError
from wildtally.progress import note
from wildtally.tasks.training import Example, Examples, TrainingSetup
from wildtally.training.hardware import (
    ALONE,
    LEAST_ON_A_DEVICE,
    Ranks,
    autocast,
    device,
    loader_workers,
)

# The epoch, and the example's place in it.
Key = tuple[int, int]


class _Drawn(Dataset[Example]):
    def __init__(self, examples: Examples, seed: int) -> None:
        self._examples, self._seed = examples, seed

    def __getitem__(self, key: Key) -> Example:
        return self._examples.draw(key[1], np.random.default_rng([self._seed, *key]))


class _Shuffled(Sampler[list[Key]]):
    """One rank's part of each batch."""

    def __init__(self, size: int, batch_size: int, seed: int, ranks: Ranks, first: int) -> None:
        self._size, self._batch_size, self._seed, self._ranks = size, batch_size, seed, ranks
        self._first = self._epoch = first
        # Lightning looks here for `set_epoch`.
        self.sampler = self

    def set_epoch(self, epoch: int) -> None:
        self._epoch = self._first + epoch

    def __len__(self) -> int:
        return self._size // self._batch_size

    def __iter__(self) -> Iterator[list[Key]]:
        order = np.random.default_rng([self._seed, self._epoch]).permutation(self._size)
        batches = order[: len(self) * self._batch_size].reshape(len(self), -1)
        for batch in batches[:, self._ranks.index :: self._ranks.size].tolist():
            yield [(self._epoch, index) for index in batch]


def training_loader(
    setup: TrainingSetup, *, batch_size: int, seed: int, ranks: Ranks = ALONE, first_epoch: int = 0
) -> DataLoader[Example]:
    batches = _Shuffled(len(setup.training), batch_size, seed, ranks, first_epoch)
    return _loader(_Drawn(setup.training, seed), batches)


def validation_loader(setup: TrainingSetup, ranks: Ranks = ALONE) -> DataLoader[Example]:
    """Whole batches are dealt out, so that no example is repeated or has other neighbours.

    A rank for which none is left gets the first, from which to learn the shape of a tally.
    """
    keys, size = [(0, i) for i in range(len(setup.validation))], setup.validation_batch_size
    batches = [keys[first : first + size] for first in range(0, len(keys), size)]
    return _loader(_Drawn(setup.validation, 0), batches[ranks.index :: ranks.size] or batches[:1])


def _loader(examples: _Drawn, batches: Iterable[list[Key]]) -> DataLoader[Example]:
    workers = loader_workers()
    return DataLoader(
        examples,
        batch_sampler=batches,
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=torch.cuda.is_available(),
        # It would otherwise draw from the stream that augmentation uses, in some epochs only.
        generator=torch.Generator(),
    )


# A CPU is no faster with more, and has no limit that can be found without harm.
_ON_A_CPU = 16
_MOST_ON_A_GPU = 512
# A large GPU would hold a whole small survey, which leaves too few steps to learn from.
_LEAST_STEPS_AN_EPOCH = 10
_SMALLEST_FOR_STEPS = 4
# Adam's two moments, and the buckets in which ranks exchange gradients.
_SPARE_COPIES = 3


def choose_batch_size(setup: TrainingSetup, ranks: Ranks) -> int:
    examples, wanted = len(setup.training), setup.settings.batch_size
    smallest = max(_SMALLEST_FOR_STEPS, LEAST_ON_A_DEVICE * ranks.size)
    most = min(examples, max(smallest, examples // setup.settings.least_steps))
    size = min(most, _automatic(setup, ranks) if wanted == "auto" else wanted)
    if size != wanted:
        note(f"The batch size is {size}, for {examples} examples an epoch")
    return size


def _automatic(setup: TrainingSetup, ranks: Ranks) -> int:
    size = max(_ON_A_CPU, LEAST_ON_A_DEVICE * ranks.size)
    if device().type != "cuda":
        return size
    leaving_steps = max(size, len(setup.training) // _LEAST_STEPS_AN_EPOCH)
    most = min(_MOST_ON_A_GPU, leaving_steps // ranks.size)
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
            loss = trial.loss(batch)
        loss.backward()
    del spare
