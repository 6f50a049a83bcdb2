"""A trees model's totals for three cities in three years, on tiles that it has not learnt from.

    python benchmarks/tree_series.py MODEL TREES SERIES [--tiles val] [--adapt none bands ...]

TREES is the folder that `studies/public.py` writes, of 2020. SERIES has `images/` of the same
source's validation and test tiles in 2016 and 2018, and their labelled counts in
`tile-counts.csv`. Compare models with `--tiles val`, which reads no test tile.

--adapt tries ways of fitting the model to each city and year without its labels.
"""

import argparse
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from wildtally.counting.count import open_model
from wildtally.imagery.image import ImageFiles, Scaling
from wildtally.inference.counter import Target
from wildtally.inference.loading import load_counter
from wildtally.inference.runtimes import load_runtime
from wildtally.models.augment import augment
from wildtally.models.export import load_network, save_network
from wildtally.study.settings import Augmentation


def tiles_of(trees, series, splits):
    images = pd.read_csv(trees / "images.csv")
    images = images[images["split"].isin(splits)]
    images["tile"] = [int(Path(name).stem.rpartition("_")[2]) for name in images["image"]]
    tiles = pd.read_csv(series / "tile-counts.csv").merge(images, on=["site", "tile"])
    tiles["image"] = [
        str(trees / it.image)
        if it.season == 2020
        else str(series / "images" / f"{it.site}_{it.season}_{it.tile}.tif")
        for it in tiles.itertuples()
    ]
    return tiles


def matching_bands(bundle, pixels, folder):
    """Standardise by the survey's own means and deviations."""
    card = bundle.card.model_copy(update={"scaling": Scaling.measure(pixels)})
    return replace(bundle, card=card)


def new_batch_norm(bundle, pixels, folder):
    """Give every batch norm the survey's own statistics."""
    network = load_network(bundle)
    torch.optim.swa_utils.update_bn([standardised(bundle, pixels)], network)
    return with_network(bundle, network, folder)


def self_training(bundle, pixels, folder):
    """Learn to give the model's own maps in other light."""
    network, batch = load_network(bundle), standardised(bundle, pixels)
    with torch.no_grad():
        maps = network.inner_logits(batch).sigmoid()
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4)
    changes = Augmentation(flips="all", lighting=0.3)
    torch.manual_seed(0)
    for chosen in torch.randint(len(batch), (20, 4)):
        shown, wanted = augment(
            batch[chosen], maps[chosen], settings=changes, scaling=bundle.card.scaling
        )
        optimizer.zero_grad()
        logits = network.inner_logits(shown)
        torch.nn.functional.binary_cross_entropy_with_logits(logits, wanted).backward()
        optimizer.step()
    return with_network(bundle, network, folder)


ADAPTATIONS = {
    "none": lambda bundle, *_: bundle,
    "bands": matching_bands,
    "batch-norm": new_batch_norm,
    "self-training": self_training,
}


def standardised(bundle, pixels):
    return torch.from_numpy(np.stack(list(map(bundle.card.scaling.apply, pixels)))).movedim(3, 1)


def with_network(bundle, network, folder):
    shutil.copytree(bundle.folder, folder, dirs_exist_ok=True)
    save_network(network, folder, bands=len(bundle.card.imagery.bands))
    return replace(bundle, folder=folder)


def read(bundle, files):
    with bundle.card.imagery.open(files) as image:
        return image.read(image.facts.extent)


def total(bundle, images, adaptation):
    files = list(map(ImageFiles, images))
    with tempfile.TemporaryDirectory() as scratch:
        pixels = [read(bundle, one) for one in files]
        adapted = ADAPTATIONS[adaptation](bundle, pixels, Path(scratch))
        counter = load_counter(adapted, runtime=load_runtime(adapted, fp32=True))
        return sum(tally.count for tally in counter.count_all(map(Target, files)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model")
    parser.add_argument("trees", type=Path)
    parser.add_argument("series", type=Path)
    parser.add_argument("--tiles", nargs="+", choices=["val", "test"], default=["val", "test"])
    parser.add_argument("--adapt", nargs="+", choices=ADAPTATIONS, default=["none"])
    options = parser.parse_args()
    surveys = tiles_of(options.trees, options.series, options.tiles).groupby(["site", "season"])
    table = surveys[["labelled"]].sum()
    with open_model(options.model) as (bundle, _):
        for name in options.adapt:
            counted = [total(bundle, tiles["image"], name) for _, tiles in surveys]
            table[name] = (100 * (counted / table["labelled"] - 1)).round(1)
    print("The error of each total, in percent", table.to_string(), sep="\n")
    print("Mean absolute error", table[options.adapt].abs().mean().round(1).to_string(), sep="\n")


if __name__ == "__main__":
    main()
