"""Training and counting beside plain PyTorch. Each function returns lines to print."""

import time
from statistics import median

import torch

from benchmarks.gpu import bare, plain
from wildtally.inference.torch_runtime import TorchRuntime
from wildtally.models.export import load_network
from wildtally.tasks.devices import device
from wildtally.training.hardware import loader_workers

TARGET = 3


def beside(ours_s, theirs_s, workers):
    ratio = theirs_s / ours_s
    verdict = "met" if ratio >= TARGET else "MISSED"
    return f"plain, {workers} workers: {theirs_s:.2f} s, so {ratio:.1f}× ({TARGET}× {verdict})"


def training(make_setup):
    """The median epoch after the first, which on both sides starts workers and tunes cuDNN."""
    setup = make_setup(epochs=3, least_steps=1)
    first_s, *later_s = (seconds for _, seconds in bare.train(setup))
    ours_s, steps = median(later_s), len(setup.training) // setup.settings.batch_size
    yield f"an epoch of {steps} steps: {ours_s:.2f} s (the first: {first_s:.2f} s)"
    for workers in sorted({0, loader_workers()}):
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            _, *theirs_s = plain.epoch_seconds(
                make_setup(epochs=3), device().type, workers=workers, epochs=3 if workers else 2
            )
        yield beside(ours_s, median(theirs_s), workers)


def seconds(work, paths, repeats):
    """The median, once warm, and the total that was counted."""
    work(paths[:4])
    times = []
    for _ in range(repeats):
        started, total = time.perf_counter(), work(paths)
        times.append(time.perf_counter() - started)
    return median(times), total


def counting(count, bundle, paths, size_mpx):
    on = device().type
    for precision in ("fp32", "fp16") if on == "cuda" else ("fp32",):
        runtime = TorchRuntime(bundle, on, precision)
        ours_s, total = seconds(lambda some, it=runtime: count(bundle, it, some)[0].sum(), paths, 3)
        yield f"{precision}: {ours_s:.2f} s, {size_mpx / ours_s:.0f} Mpx/s, counting {total:.0f}"
    network = load_network(bundle).to(on)
    for workers in sorted({0, loader_workers()}):
        with torch.backends.cudnn.flags(enabled=True, benchmark=False):
            theirs_s, total = seconds(
                lambda some, n=workers: plain.count(bundle.card, network, some, on, workers=n),
                paths,
                3 if workers else 1,
            )
        yield f"{beside(ours_s, theirs_s, workers)}, counting {total:.0f}"
