"""Refinement against recounting as many images at random, on the real elephant seals.

    python benchmarks/refinement.py STUDY_FOLDER/images.csv

The table is the one that `studies/public.py` writes. The public labels stand in for the person who
recounts. As in Hoekendijk et al. 2021, the clean subset lacks crowded images, and the pool's
counts leave out seals that an overlapping image has counted already.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wildtally.datasets.recounts import Recount, add_recounts
from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.progress import listening
from wildtally.recounts import selection
from wildtally.recounts.selection import Drawing, Pool
from wildtally.study.loading import load_study
from wildtally.tasks.registry import task_for
from wildtally.training.parents import for_refinement, starting_from
from wildtally.training.train import train_bundle

CLEAN_IMAGES, CLEAN_MOST_SEALS, VAL_IMAGES = 200, 10, 100
OVERLAPPING_SHARE = 0.3


def corrupt(images, rng):
    train, val, test = (images[images["split"].str.startswith(s)] for s in ("train", "val", "test"))
    clean = train[train["count"] <= CLEAN_MOST_SEALS].sample(CLEAN_IMAGES, random_state=rng)
    pool = train.drop(clean.index)
    overlap = rng.random(len(pool)) * (rng.random(len(pool)) < OVERLAPPING_SHARE)
    pool = pool.assign(count=rng.binomial(pool["count"], 1 - overlap), verified=False)
    verified = pd.concat([clean, val.sample(VAL_IMAGES, random_state=rng), test])
    return pd.concat([verified.assign(verified=True), pool])


def train(study, start=None):
    pool = Pool.read(study)
    dataset = pool.dataset
    if start:
        dataset = starting_from(replace(dataset, study=for_refinement(study)), start)
    data, ledger = split_dataset(dataset, Ledger())
    bundle = train_bundle(data, on_epoch=lambda _: None)
    outcomes = task_for(data).outcomes(bundle, data.samples("test"))
    error = outcomes["predicted"] - outcomes["truth"]
    figures = {
        "mae": error.abs().mean(),
        "rmse": np.sqrt((error**2).mean()),
        "total_bias": error.sum() / outcomes["truth"].sum(),
    }
    return bundle, Drawing(pool, ledger, {}), figures


def compare(images, folder, seed, settings):
    corrupt(images, np.random.default_rng(seed)).to_csv(folder / "images.csv", index=False)
    (folder / "study.yaml").write_text("name: seals\ntask: regression\nimages: images.csv\n")
    settings = [*settings, f"seed={seed}"]
    first, drawing, figures = train(load_study(folder, settings))
    yield {"model": "first", **figures}

    hardest = drawing.hardest(first, "")[0].requests
    anyhow = selection.shuffled(drawing.candidates("val", "test"), drawing.pool.study)
    truth = images.set_index("image")["count"]
    at_random = selection.as_requests(anyhow[: len(hardest)], "start")
    # More epochs help by themselves, so one arm is fine-tuned with no recounts at all.
    arms = {"no recounts": [], "random": at_random, "refine": hardest}
    for arm, requests in arms.items():
        study = load_study(folder, [*settings, f"refinement.folder={arm}-{seed}"])
        recounts = [
            Recount(**request.model_dump(), outcome="counted", count=truth[request.image], sheet="")
            for request in requests
        ]
        add_recounts(study, recounts)
        wrong = sum(recount.count != recount.earlier_count for recount in recounts)
        seals = sum(recount.count for recount in recounts)
        yield {"model": arm, **train(study, first)[2], "labels_wrong": wrong, "seals": seals}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("table", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--side", type=int, default=128, help="The input size, in pixels.")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--fine-tuning-epochs", type=int, default=8)
    options = parser.parse_args()
    images = pd.read_csv(options.table)
    images["image"] = [str(options.table.absolute().parent / name) for name in images["image"]]
    settings = [
        f"model.input_size=[{options.side}, {options.side}]",
        f"training.epochs={options.epochs}",
        f"refinement.epochs={options.fine_tuning_epochs}",
    ]
    rows = []
    with tempfile.TemporaryDirectory() as scratch, listening(lambda _: None):
        os.environ["WILDTALLY_HOME"] = scratch
        for seed in range(options.seeds):
            for row in compare(images, Path(scratch), seed, settings):
                rows.append({"seed": seed, **row})
                print(f"seed {seed}, {row['model']}: {time.process_time():.0f} s of CPU so far")
    table = pd.DataFrame(rows).set_index(["model", "seed"]).sort_index()
    print(table.round(3), table.groupby("model").mean().round(3), sep="\n\nMean of the seeds\n")


if __name__ == "__main__":
    main()
