"""Both tasks train and count on a GPU, agree with the CPU, and are timed beside plain PyTorch.

    make test-gpu

It needs only torch, timm and numpy, and downloads nothing. It exits 1 if a result is wrong. A
missed speed is only reported.
"""

import argparse
import math
import os
import sys
import tempfile
import traceback
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import torch

from benchmarks.gpu import bare, checks, timing
from benchmarks.gpu.beaches import BEACH_PX, write_photos
from wildtally.inference.torch_runtime import torch_has_gpu
from wildtally.progress import listening
from wildtally.storage.threads import THREADS_VARIABLE, thread_budget
from wildtally.training.replay import REPLAY_VARIABLE, can_replay

FOR_THE_REST = (
    "pytorch_lightning",
    "pydantic",
    "onnx",
    "pandas",
    "scipy",
    "shapely",
    "simplejpeg",
)


@dataclass(frozen=True)
class Sizes:
    """Grids are in beaches. `most_error` is that of a model that has learnt, as a share."""

    encoder: str = "resnet18"
    images: int = 1600
    tested: int = 48
    grid: tuple[int, int] = (4, 4)
    photos: int = 48
    photo_grid: tuple[int, int] = (28, 43)
    input_px: int = 256
    crop_px: int = 128
    epochs: int = 6
    threshold: float = 0.3
    most_error: float = 0.13


TINY = Sizes("test_resnet", 64, 8, (1, 1), 2, (2, 3), 64, 64, 12, 0.2, 0.5)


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


def run(folder, sizes):
    splits = {
        split: write_photos(folder / split, n, sizes.grid, seed=seed)
        for seed, (split, n) in enumerate(
            [("train", sizes.images), ("val", sizes.tested), ("test", sizes.tested)]
        )
    }
    photos = [*write_photos(folder / "new", sizes.photos, sizes.photo_grid, seed=9)]
    makers = {task: partial(bare.setup_for, task, splits["train"], sizes) for task in bare.TASKS}
    if missing := [name for name in FOR_THE_REST if not find_spec(name)]:
        print(f"SKIPPED, for want of {', '.join(missing)}:")
        print("    Lightning's loop, resuming, and counting with a finished bundle")
    else:
        from benchmarks.gpu import whole

        survey = whole.Survey.of(folder, sizes.grid, **splits)

    def training(task):
        label = f"{task}, with CUDA graphs" if can_replay() else task
        yield attempt(checks.training_agrees_with_the_cpu, label, makers[task])
        yield attempt(timing.training, label, makers[task])
        yield attempt(checks.the_batch_shrinks_to_the_memory, label, makers[task])
        if not missing:
            yield attempt(whole.lightning_trains_as_the_plain_loop_does, label, makers[task])
            yield attempt(whole.the_papers_recipe_resumes, label, survey, task)

    def counting(label, count, bundle):
        tested = splits["test"]
        yield attempt(checks.it_has_learnt, label, count, bundle, tested, sizes.most_error)
        paths = [*tested, photos[0]]
        yield attempt(checks.counting_agrees_with_the_cpu, label, count, bundle, paths)
        # A regressor would count a large photo in pieces, which plain PyTorch does not do.
        is_whole = bundle.card.task == "regression"
        timed, grid = ([*splits["train"]], sizes.grid) if is_whole else (photos, sizes.photo_grid)
        size_mpx = len(timed) * math.prod(grid) * BEACH_PX**2 / 1e6
        yield attempt(timing.counting, label, count, bundle, timed, size_mpx)

    yield attempt(checks.stored_values_are_standardised_as_on_the_cpu, "both")
    for task, make_setup in makers.items():
        yield from training(task)
        list(bare.train(setup := make_setup(epochs=sizes.epochs)))
        yield from counting(task, bare.count, bare.as_bundle(setup, folder / task))
        if not missing:
            bundle = whole.finished_bundle(survey, task, sizes)
            yield from counting(f"{task}, as a finished bundle", whole.count, bundle)
    # Last, because a recording that fails can leave the GPU unusable to this process.
    with patch.dict(os.environ, {REPLAY_VARIABLE: "1"}):
        for task in makers if can_replay() else ():
            yield from training(task)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tiny", action="store_true", help="try the check itself, even on a CPU")
    is_tiny = parser.parse_args().tiny
    if not (torch_has_gpu() or is_tiny):
        sys.exit("There is no GPU that PyTorch can use, so nothing was checked")
    if not find_spec("loky"):
        os.environ.setdefault(THREADS_VARIABLE, str(len(os.sched_getaffinity(0))))
    name = torch.cuda.get_device_name() if torch_has_gpu() else "No GPU"
    print(f"{name}, {thread_budget()} cores, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as scratch, listening(lambda _: None):
        os.environ["WILDTALLY_HOME"] = scratch
        for name in ("WILDTALLY_STORE", "WILDTALLY_PRECISION", REPLAY_VARIABLE):
            os.environ.pop(name, None)
        failed = list(run(Path(scratch), TINY if is_tiny else Sizes())).count(False)
    print(f"{failed} checks FAILED" if failed else "Every check that ran passed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
