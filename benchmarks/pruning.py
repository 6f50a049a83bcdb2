"""What pruning saves and costs: the same trials with it and without, on a part of the real seals.

python studies/public.py seals DOWNLOAD seals
OMP_NUM_THREADS=1 python benchmarks/pruning.py seals/counts.yaml
"""

import argparse
import os
import time
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
import optuna
import pandas as pd

from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.progress import listening
from wildtally.storage.workspace import HOME_VARIABLE
from wildtally.study.loading import load_study
from wildtally.tasks.registry import task_for
from wildtally.tracking.runs import Run
from wildtally.training.search.objective import Trainer
from wildtally.training.search.plan import plan_of
from wildtally.training.search.queue import open_queue, work
from wildtally.training.search.space import describe
from wildtally.training.search.trials import WHOLE, build_pruner, falls_behind, ranked

IMAGES = {"train": 192, "val": 96}
REDUCED = [
    "model.input_size=[96,96]",
    "training.epochs=10",
    "search.trials=16",
    "search.space.model.encoder=[resnet18.tv_in1k,resnet34.tv_in1k]",
]
ORDERS = 200


def reduced_data(study_path, overrides, folder):
    study = load_study(study_path, [*REDUCED, *overrides])
    table = pd.read_csv(study.images)
    sizes = {**IMAGES, "test": 8}
    drawn = [table[table["split"] == name].sample(n, random_state=0) for name, n in sizes.items()]
    pd.concat(drawn).to_csv(images := f"{folder}/images.csv", index=False)
    dataset = validate_study(study.model_copy(update={"images": images})).dataset
    return split_dataset(dataset, Ledger())[0]


def search(data, *, prune, same_as=()):
    plan = plan_of(data)
    plan = replace(plan, name=str(prune), search=plan.search.model_copy(update={"prune": prune}))
    parent = Run.start("pruning", pipeline="benchmark")
    with open_queue(plan, create=True) as queue, listening(lambda _: None):
        for record in same_as:
            queue.enqueue(record.number, record.params)
        began, began_cpu = time.perf_counter(), time.process_time()
        work(queue, parent, Trainer(data))
        wall_s, cpu_s = time.perf_counter() - began, time.process_time() - began_cpu
        records, curves = queue.records(), [it.intermediate_values for it in queue.study.trials]
    print(f"\nprune={prune}")
    for it in records:
        settings = describe(plan.space.settings(it.params))
        print(f"{it.number:3} {it.state:9}{it.epochs:3} epochs  {it.error:.3f}  {settings}")
    best, epochs = ranked(records)[0], sum(record.epochs for record in records)
    print(f"Trial {best.number} wins at {best.error:.3f}: {epochs} epochs, ", end="")
    print(f"{cpu_s:.0f} s of CPU, {wall_s:.0f} s on the clock", flush=True)
    return records, curves, cpu_s


def replay(curves, order):
    """Prune the curves as if the trials had come in `order`: the best error, and the epochs."""
    study, errors, epochs = optuna.create_study(pruner=build_pruner()), [], 0
    for index in order:
        trial = study.ask()
        for step, error in curves[index].items():
            epochs += 1
            if falls_behind(trial, error, share_done=step / WHOLE) and index:
                break
        else:
            errors.append(error)
    return min(errors), epochs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("overrides", nargs="*")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        os.environ[HOME_VARIABLE] = folder
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        data = reduced_data(arguments.study, arguments.overrides, folder)
        # Neither search is to pay for preparing the pixels.
        task_for(data).setup()
        records, curves, whole_s = search(data, prune=False)
        _, _, pruned_s = search(data, prune=True, same_as=records)
    print(f"\nPruning took {pruned_s / whole_s:.0%} of the CPU time.")

    random, rest = np.random.default_rng(0), range(1, len(curves))
    orders = [[0, *random.permutation(rest)] for _ in range(ORDERS)]
    errors, epochs = np.transpose([replay(curves, order) for order in orders])
    excess = errors / ranked(records)[0].error - 1
    print(
        f"Replayed in {ORDERS} orders: {epochs.mean() / sum(map(len, curves)):.0%} of the epochs "
        f"on average, the same winner in {np.mean(excess == 0):.0%}, and an error that is higher "
        f"by {excess.mean():.1%} on average and {excess.max():.1%} at worst."
    )


if __name__ == "__main__":
    main()
