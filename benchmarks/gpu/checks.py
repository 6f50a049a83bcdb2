"""Whether a GPU's results are right. Each check asserts, and returns what it saw."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.gpu import bare
from wildtally.imagery.image import Pixels, Scaling
from wildtally.inference.torch_runtime import TorchRuntime
from wildtally.models.augment import standardise
from wildtally.tasks.devices import device
from wildtally.training.data import choose_batch_size
from wildtally.training.hardware import ALONE

# Eight steps, without the chance that each device draws its own way.
WITHOUT_CHANCE = {
    "epochs": 2,
    "examples": 16,
    "batch_size": 4,
    "least_steps": 1,
    "learning_rate": 0.0003,
    "augmentation": {"flips": "none"},
}


@contextmanager
def in_fp32(*, on_gpu):
    with ExitStack() as stack:
        stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
        for module in ("tasks.devices", "training.optim"):
            stack.enter_context(patch(f"wildtally.{module}.has_bf16", lambda: False))
        if not on_gpu:
            stack.enter_context(patch("torch.cuda.is_available", lambda: False))
        yield


def training_agrees_with_the_cpu(make_setup):
    def weights(setup):
        return torch.cat([it.detach().flatten().cpu() for it in setup.network.parameters()])

    def train():
        before = weights(setup := make_setup(**WITHOUT_CHANCE))
        losses = [loss for loss, _ in bare.train(setup)]
        return np.array(losses), weights(setup) - before

    with in_fp32(on_gpu=False):
        losses, moves = train()
    with in_fp32(on_gpu=True):
        exact, moved = train()
    fp32, mixed = (np.abs(found / losses - 1).max() for found in (exact, train()[0]))
    cosine = torch.cosine_similarity(moves, moved, dim=0).item()
    seen = f"losses within {fp32:.1e} in fp32 and {mixed:.1e} as it trains; cosine {cosine:.4f}"
    assert all([fp32 < 0.01, mixed < 0.05, cosine > 0.95]), seen
    return seen


def the_batch_shrinks_to_the_memory(make_setup):
    setup = make_setup(batch_size="auto", epochs=1)
    roomy = choose_batch_size(setup, ALONE)
    if device().type != "cuda":
        return f"{roomy}, on a CPU"
    torch.cuda.empty_cache()
    whole_bytes = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 5e8) / whole_bytes)
    try:
        tight = choose_batch_size(setup, ALONE)
        list(bare.train(setup))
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


def it_has_learnt(count, bundle, photos, most_error):
    counts, _ = count(bundle, TorchRuntime(bundle, device().type), list(photos))
    truth = np.array([len(seals) for seals in photos.values()])
    error = np.abs(counts - truth).sum() / truth.sum()
    seen = f"test images are off by {error:.1%} of their {truth.sum()} seals"
    assert error < most_error, seen
    return seen


def counting_agrees_with_the_cpu(count, bundle, paths):
    (counts, drift), seen = count(bundle, TorchRuntime(bundle, "cpu"), paths), []
    for precision, tolerance in [("fp32", 0.001), ("fp16", 0.005)]:
        if precision == "fp16" and device().type != "cuda":
            continue
        found, signs = count(bundle, TorchRuntime(bundle, device().type, precision), paths)
        off = np.abs(found - counts).sum() / counts.sum()
        shift = (np.abs(signs - drift) / np.maximum(np.abs(drift), 1)).max()
        seen.append(f"{precision} within {off:.1e}, signs of drift within {shift:.1e}")
        assert all([off < tolerance, shift < 10 * tolerance]), seen
    return f"of {counts.sum():.0f} counted, " + "; ".join(seen)
