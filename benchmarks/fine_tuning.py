"""Five tiles of a new city, starting from a model of the other four, on the public trees.

    python benchmarks/fine_tuning.py TREES [--draws 3] [--validation] [--set KEY=VALUE]

TREES is the folder that `studies/public.py` writes. The five tiles are drawn from the city's
training tiles, and both models are scored on its test tiles. With --validation they are scored on
its other tiles, which is how to compare settings. The parents are kept in --out.
"""

import argparse
import os
import shutil
import time
from pathlib import Path

import pandas as pd

from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.models.bundle import Bundle
from wildtally.progress import listening
from wildtally.study.loading import load_study
from wildtally.tasks.registry import task_for
from wildtally.training.parents import starting_from
from wildtally.training.train import train_bundle

TILES = 5
PARENT = ["recipe=fast", "training.epochs=10"]


def split(trees, images, table, settings, parent=None):
    images.to_csv(table, index=False)
    dataset = validate_study(load_study(trees, [f"images={table}", *settings])).dataset
    return split_dataset(starting_from(dataset, parent) if parent else dataset, Ledger())[0]


def parent_of(city, trees, images, out):
    if not (folder := out / f"without-{city}").exists():
        data = split(trees, images[images["site"] != city], out / "others.csv", PARENT)
        shutil.copytree(train_bundle(data, on_epoch=lambda _: None).folder, folder)
    return Bundle.load(folder)


def new_city(images, *, draw, validation):
    chosen = images[images["split"] == "train"].sample(TILES, random_state=draw)
    rest = images.drop(chosen.index)
    scored = rest[(rest["split"] == "test") != validation]
    return pd.concat([chosen.assign(split="train"), scored.assign(split="test")])


def figures(data, bundle):
    totals = task_for(data).outcomes(bundle, data.samples("test")).sum(numeric_only=True)
    return 1 - totals["error"] / totals["out_of"], abs(totals["predicted"] / totals["truth"] - 1)


def compare(options):
    images, out = pd.read_csv(options.trees / "images.csv"), options.out.absolute()
    images["image"] = [str(options.trees.absolute() / name) for name in images["image"]]
    for city, own in images.groupby("site"):
        parent = parent_of(city, options.trees, images, out)
        for draw in range(options.draws):
            tiles = new_city(own, draw=draw, validation=options.validation)
            settings = ["recipe=fast", "split.blocks=false", *options.set]
            data = split(options.trees, tiles, out / "city.csv", settings, parent)
            started = time.process_time()
            tuned = train_bundle(data, on_epoch=lambda _: None)
            row = {"city": city, "draw": draw, "cpu_s": time.process_time() - started}
            row["parent_kept"] = tuned.provenance().is_its_parent
            for name, bundle in [("parent", parent), ("tuned", tuned)]:
                row[f"{name}_f1"], row[f"{name}_total_off"] = figures(data, bundle)
            print(row, flush=True)
            yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("trees", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--out", type=Path, default=Path(".wildtally/fine-tuning"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ["WILDTALLY_HOME"] = str(options.out.absolute() / "home")
    with listening(lambda _: None):
        rows = pd.DataFrame(compare(options))
    if len(rows):
        print(rows.drop(columns="draw").groupby("city").mean().round(3).to_string())


if __name__ == "__main__":
    main()
