"""Times training on the elephant seals beside fastai. It needs a quiet machine.

    python benchmarks/training.py SEALS [--fastai-batches N] [--epochs N]

SEALS is the folder that `studies/public.py` writes. fastai's whole schedule takes half an hour.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.progress import listening
from wildtally.study.loading import load_study
from wildtally.tasks.registry import task_for
from wildtally.training.module import fit

PEER = Path(__file__).parent / "peers/fastai_train.py"
PEERS_PYTHON = Path(__file__).parents[1] / ".peers/bin/python"
# From an earlier run of fastai's whole schedule. It stands in where only some batches are run.
FASTAI_MAE = 1.24


def output_of(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def default_recipe(study, epochs):
    """The whole of `wildtally train`, with nothing cached."""
    program = Path(sys.executable).with_name("wildtally")
    options = ["--out", Path(os.environ["WILDTALLY_HOME"], "out"), "--json"]
    started = time.perf_counter()
    metrics = output_of(program, "train", study, "--set", f"training.epochs={epochs}", *options)
    return time.perf_counter() - started, metrics["test"]["mae"]


def paper_epochs(study):
    """The seconds of a frozen epoch and of an unfrozen one, each with its validation."""
    settings = ["recipe=paper", "model.input_size=[256, 256]"]
    for stage in ("training.frozen_", "training."):
        settings += [f"{stage}epochs=1", f"{stage}learning_rate=0.003"]
    data, _ = split_dataset(validate_study(load_study(study, settings)).dataset, Ledger())
    frozen, unfrozen = fit(task_for(data).setup(), seed=0)
    return {"frozen": frozen.seconds, "unfrozen": unfrozen.seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("seals", type=Path)
    parser.add_argument("--fastai-batches", type=int, help="Time so many a stage, and scale up.")
    parser.add_argument("--epochs", type=int, default=2, help="Of the default recipe.")
    options = parser.parse_args()
    study, batches = options.seals / "counts.yaml", options.fastai_batches

    peer = output_of(PEERS_PYTHON, PEER, options.seals / "images.csv", *filter(None, [batches]))
    how = f"scaled up from {batches} batches a stage" if batches else "run in full"
    peer_mae = peer["mae"] or FASTAI_MAE
    print(f"fastai, {how}: {peer['all']:.0f} s for test MAE {peer_mae:.2f}", flush=True)
    with tempfile.TemporaryDirectory() as scratch, listening(lambda _: None):
        os.environ["WILDTALLY_HOME"] = scratch
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        seconds, mae = default_recipe(study, options.epochs)
        print(
            f"wildtally train, {options.epochs} epochs: {seconds:.0f} s for test MAE {mae:.2f}, "
            f"which {'reaches' if mae <= peer_mae else 'does NOT reach'} fastai's, "
            f"in {seconds / peer['all']:.2f} of its time (target: 0.20 or less)",
            flush=True,
        )
        for stage, seconds in paper_epochs(study).items():
            print(
                f"The paper's recipe, one {stage} epoch: {seconds:.1f} s against fastai's "
                f"{peer[stage]:.1f} s, {peer[stage] / seconds:.1f}× as fast (target: 2×)"
            )


if __name__ == "__main__":
    main()
