"""How many examples make a batch, over all devices together."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from wildtally.errors import WildtallyError
from wildtally.progress import note
from wildtally.tasks.lesson import Lesson
from wildtally.training.hardware import LEAST_ON_A_DEVICE, autocast, device
from wildtally.training.ranks import Ranks

# A CPU is no faster with more, and has no limit that can be found without harm.
_ON_A_CPU = 16
_MOST_ON_A_GPU = 512
# A large GPU would hold a whole small survey, which leaves too few steps to learn from.
_LEAST_STEPS_AN_EPOCH = 10
_SMALLEST_FOR_STEPS = 4
# Adam's two moments, and the buckets in which ranks exchange gradients.
_SPARE_COPIES = 3


def choose_batch_size(lesson: Lesson, ranks: Ranks) -> int:
    examples, wanted = len(lesson.training), lesson.settings.batch_size
    smallest = max(_SMALLEST_FOR_STEPS, LEAST_ON_A_DEVICE * ranks.size)
    most = min(examples, max(smallest, examples // lesson.settings.least_steps))
    size = min(most, _automatic(lesson, ranks) if wanted == "auto" else wanted)
    if size != wanted:
        note(f"The batch size is {size}, for {examples} examples an epoch")
    return size


def _automatic(lesson: Lesson, ranks: Ranks) -> int:
    size = max(_ON_A_CPU, LEAST_ON_A_DEVICE * ranks.size)
    if device().type != "cuda":
        return size
    leaving_steps = max(size, len(lesson.training) // _LEAST_STEPS_AN_EPOCH)
    most = min(_MOST_ON_A_GPU, leaving_steps // ranks.size)
    fitting = largest_batch(lambda size: _try_a_step(lesson, size), most=most)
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


def _try_a_step(lesson: Lesson, size: int) -> None:
    """On a copy, with every layer learning."""
    trial = copy.copy(lesson)
    trial.network = copy.deepcopy(lesson.network).to(device()).requires_grad_(True).train()
    spare = [p.detach().clone() for p in trial.network.parameters() for _ in range(_SPARE_COPIES)]
    example = lesson.training.draw(0, np.random.default_rng(0))
    batch = [torch.stack([torch.tensor(values, device=device())] * size) for values in example]
    # The second pass runs beside the first's gradients, as every later step will.
    for _ in range(2):
        with autocast():
            loss = trial.loss(batch)
        loss.backward()
    del spare
