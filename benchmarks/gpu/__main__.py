"""Both tasks train and count on a GPU, agree with the CPU, and are timed beside plain PyTorch.

    make test-gpu

It downloads nothing, and exits 1 if a result is wrong. A missed speed is only reported.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path
from unittest.mock import patch

import torch

from benchmarks.gpu import checks, timing
from benchmarks.gpu.surveys import BEACH_PX, STUDIES, Survey, draw_beaches, write_mosaics
from wildtally.inference.runtimes import choose_runtime, has_gpu
from wildtally.progress import listening
from wildtally.storage.threads import thread_budget
from wildtally.tasks.registry import task_for
from wildtally.training.replay import REPLAY_VARIABLE, can_replay
from wildtally.training.train import train_bundle

# The test error of a model that has learnt: a mean absolute error on about 30 seals, and 1 − F1.
LEARNT = {"regression": 4, "detection": 0.1}
EPOCHS, PHOTOS, PHOTO_BEACHES = 6, 48, (28, 43)


def attempt(check, task, *arguments):
    print(f"{task}: {check.__name__.replace('_', ' ')}", flush=True)
    try:
        seen = check(*arguments)
        for line in [seen] if isinstance(seen, str) else seen:
            print(f"    {line}", flush=True)
    except Exception:
        traceback.print_exc()
        return False
    return True


def train(data):
    # The CPU's precisions are left unchecked, because they would need OpenVINO.
    with patch("wildtally.inference.runtimes.cpu_flags", frozenset):
        started, bundle = time.perf_counter(), train_bundle(data, on_epoch=lambda _: None)
    print(f"{bundle.card.task}: trained in {time.perf_counter() - started:.1f} s", flush=True)
    return bundle


def it_has_learnt(data, bundle):
    table = task_for(data).outcomes(bundle, data.samples("test"))
    error = table["error"].sum() / table["out_of"].sum()
    assert error < LEARNT[bundle.card.task], error
    return f"test error {error:.3f}, in {' '.join(choose_runtime(bundle))}"


def run(folder):
    small = Survey.make(folder / "small", train=16, val=4)
    full = Survey.make(folder / "full", train=1600, val=48, test=48)
    photos = [*write_mosaics(folder / "new", draw_beaches(64, seed=9), PHOTOS, PHOTO_BEACHES)]
    size_mpx = PHOTOS * PHOTO_BEACHES[0] * PHOTO_BEACHES[1] * BEACH_PX**2 / 1e6
    yield attempt(checks.stored_values_are_standardised_as_on_the_cpu, "both")
    for task in STUDIES:
        yield from run_training(task, small, full)
        bundle = train(data := full.data(task, f"training.epochs={EPOCHS}"))
        yield attempt(it_has_learnt, task, data, bundle)
        tested = [sample.files.image for sample in data.samples("test")]
        yield attempt(checks.counting_agrees_with_the_cpu, task, bundle, [*tested, photos[0]])
        yield attempt(timing.counting, task, bundle, photos, size_mpx)
    # Last, because a recording that fails can leave the GPU unusable to this process.
    with patch.dict(os.environ, {REPLAY_VARIABLE: "1"}):
        for task in STUDIES:
            yield from run_training(task, small, full)


def run_training(task, small, full):
    label = f"{task}, with CUDA graphs" if can_replay() else task
    yield attempt(checks.training_agrees_with_the_cpu, label, small, task)
    yield attempt(checks.the_papers_recipe_resumes, label, small, task)
    yield attempt(timing.training, label, full.data(task, "training.epochs=3"))
    yield attempt(checks.the_batch_shrinks_to_the_memory, label, full, task)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__.partition("\n")[0]).parse_args()
    if not has_gpu():
        sys.exit("There is no GPU that PyTorch can use, so nothing was checked")
    print(f"{torch.cuda.get_device_name()}, {thread_budget()} cores, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as scratch, listening(lambda _: None):
        os.environ["WILDTALLY_HOME"] = scratch
        for name in ("WILDTALLY_STORE", "WILDTALLY_PRECISION", REPLAY_VARIABLE):
            os.environ.pop(name, None)
        failed = list(run(Path(scratch))).count(False)
    print(f"{failed} checks FAILED" if failed else "Every check passed")
    sys.exit(bool(failed))
