"""Whether a GPU's results are right. Each check asserts, and returns what it saw."""

from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import torch
from torch.nn.utils import parameters_to_vector

from wildtally.imagery.image import ImageFiles, Pixels, Scaling
from wildtally.inference.counter import Target
from wildtally.inference.loading import load_counter
from wildtally.inference.torch_runtime import TorchRuntime
from wildtally.models.augment import standardise
from wildtally.tasks.devices import device
from wildtally.tasks.registry import task_for
from wildtally.training.data import choose_batch_size
from wildtally.training.hardware import ALONE
from wildtally.training.module import fit
from wildtally.training.state import FitState

# The paper's recipes: other networks, a frozen stage, the rate finder, dropout and a warp.
PAPERS = {
    "regression": [
        "training={frozen_epochs: 2, epochs: 2, batch_size: 4}",
        "model.input_size=[96, 64]",
    ],
    "detection": ["training={epochs: 4, crop_px: 124}", "model.encoder=vgg11"],
}


def setup_for(data, *, crops=None):
    torch.manual_seed(0)
    setup = task_for(data).setup()
    if crops and data.dataset.study.task == "detection":
        setup.training = replace(setup.training, in_an_epoch=crops)
    return setup


def tallies(bundle, runtime, paths):
    targets = (Target(ImageFiles(path)) for path in paths)
    return list(load_counter(bundle, runtime=runtime).count_all(targets))


@contextmanager
def in_fp32(*, on_gpu):
    with ExitStack() as stack:
        stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
        for module in ("tasks.devices", "training.optim"):
            stack.enter_context(patch(f"wildtally.{module}.has_bf16", lambda: False))
        if not on_gpu:
            stack.enter_context(patch("torch.cuda.is_available", lambda: False))
        yield


def training_agrees_with_the_cpu(survey, task):
    """Eight steps from the same weights, without the chance that each device draws its own way."""
    plain = "training={epochs: 2, batch_size: 4, least_steps: 1, learning_rate: 0.0003}"
    data = survey.data(task, plain, "training.augmentation={flips: none, lighting: 0}")

    def train():
        setup = setup_for(data, crops=16)
        before = torch.cat([it.detach().flatten() for it in setup.network.parameters()])
        losses = [epoch.train_loss for epoch in fit(setup, seed=0)]
        after = parameters_to_vector(it.contiguous() for it in setup.network.cpu().parameters())
        return np.array(losses), after.detach() - before

    with in_fp32(on_gpu=False):
        losses, moves = train()
    with in_fp32(on_gpu=True):
        exact, moved = train()
    fp32, mixed = (np.abs(found / losses - 1).max() for found in (exact, train()[0]))
    cosine = torch.cosine_similarity(moves, moved, dim=0).item()
    seen = f"losses within {fp32:.1e} in fp32 and {mixed:.1e} as it trains; cosine {cosine:.4f}"
    assert all([fp32 < 0.01, mixed < 0.05, cosine > 0.95]), seen
    return seen


def the_papers_recipe_resumes(survey, task):
    def stop(epoch):
        if epoch.epoch == 3:
            raise InterruptedError

    data, checkpoint = survey.data(task, "recipe=paper", *PAPERS[task]), survey.folder / task
    with suppress(InterruptedError):
        fit(setup_for(data), seed=0, on_epoch=stop, checkpoint=checkpoint)
    before = FitState.load(checkpoint).history
    history = fit(setup_for(data), seed=0, checkpoint=checkpoint)
    checkpoint.unlink()
    assert (len(history), history[:3]) == (4, before)
    return "losses " + ", ".join(f"{epoch.train_loss:.3g}" for epoch in history)


def the_batch_shrinks_to_the_memory(survey, task):
    data = survey.data(task, "training={batch_size: auto, epochs: 1}")
    setup = setup_for(data, crops=1280)
    roomy = choose_batch_size(setup, ALONE)
    if device().type != "cuda":
        return f"{roomy}, on a CPU"
    torch.cuda.empty_cache()
    whole_bytes = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 5e8) / whole_bytes)
    try:
        tight = choose_batch_size(setup, ALONE)
        fit(setup, seed=0)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert tight < roomy
    return f"{roomy}, and {tight} in 500 MB"


def stored_values_are_standardised_as_on_the_cpu():
    random, scaling = np.random.default_rng(0), Scaling((90.0, 300.0), (20.0, 70.0))
    for dtype in ("uint8", "uint16", "int16", "float32"):
        pixels = Pixels(random.integers(2**16, size=(9, 7, 2)).astype(dtype), np.tri(9, 7) > 0)
        batch = (torch.stack([torch.tensor(it, device=device())]) for it in vars(pixels).values())
        found = standardise(*batch, scaling)[0].permute(1, 2, 0).cpu()
        np.testing.assert_allclose(found, scaling.apply(pixels), rtol=1e-6)
    return "in 8 and 16 bits, and as floats"


def counting_agrees_with_the_cpu(bundle, paths):
    def figures(on, precision):
        found = tallies(bundle, TorchRuntime(bundle, on, precision), paths)
        drift = [region.values for tally in found for region in tally.regions]
        return np.array([tally.count for tally in found]), np.array(drift)

    (counts, drift), seen = figures("cpu", "fp32"), []
    for precision, tolerance in [("fp32", 0.001), ("fp16", 0.005)]:
        found, scores = figures(device().type, precision)
        off, shift = np.abs(found - counts).sum() / counts.sum(), np.abs(scores - drift).max()
        seen.append(f"{precision} within {off:.1e}, drift scores within {shift:.1e}")
        assert max(off, shift / 10) < tolerance, seen
    return f"of {counts.sum():.0f} counted, " + "; ".join(seen)
