"""How often drift is flagged on real imagery: `python benchmarks/drift.py seals|trees MODEL`.

The model is one trained on that reference data set. The other set stands for another habitat.
"""

import argparse
import os
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import rasterio
from scipy import ndimage

from wildtally.imagery.files import open_image
from wildtally.imagery.image import ImageFiles
from wildtally.inference.counter import Target
from wildtally.inference.drift import SIGNS, judge_image
from wildtally.inference.loading import load_counter
from wildtally.models.bundle import Bundle

DATA = Path(os.environ.get("WILDTALLY_REFERENCE", Path(__file__).parents[2] / "shared")) / "data"
HAZE_LEVEL = 230
MOST_CHANGED = 100


def tiles(name, split):
    if name == "seals":
        return sorted((DATA / "seals" / {"val": "valid"}.get(split, split)).glob("*.jpg"))
    listed = (DATA / f"trees/{split}_socal.txt").read_text().split()
    return [DATA / f"trees/images/{tile}.tif" for tile in listed]


def read(path):
    declared = ["red", "green", "blue", "nir"] if path.suffix == ".tif" else None
    with open_image(ImageFiles(str(path)), declared=declared) as image:
        return image.read(image.facts.extent).values.astype(np.float32)


def hazy(share):
    return lambda pixels: (1 - share) * pixels + share * HAZE_LEVEL


def blurred(sigma_px):
    return lambda pixels: ndimage.gaussian_filter(pixels, (sigma_px, sigma_px, 0))


def shaped_like(model_tile):
    """The other habitat at the same size. Green stands in where near infrared is wanted."""
    height, width, bands = model_tile.shape
    return lambda pixels: ndimage.zoom(
        pixels[..., [0, 1, 2, 1][:bands]], (height / len(pixels), width / len(pixels), 1), order=1
    )


def changed(paths, change, folder):
    for number, path in enumerate(paths[:: -(-len(paths) // MOST_CHANGED)]):
        pixels = change(read(path)).round().astype(np.uint8).transpose(2, 0, 1)
        target, (bands, height, width) = folder / f"{number}.tif", pixels.shape
        shape = {"width": width, "height": height, "count": bands, "photometric": "minisblack"}
        with rasterio.open(target, "w", dtype="uint8", **shape) as file:
            file.write(pixels)
            file.descriptions = ("red", "green", "blue", "nir")[:bands]
        yield target


def rates(counter, paths):
    targets = [Target(ImageFiles(str(path))) for path in paths]
    signs = [judge_image(tally.regions)[0] for tally in counter.count_all(targets)]
    by_sign = {sign: f"{np.mean([sign in found for found in signs]):.0%}" for sign in SIGNS}
    return {"images": len(signs), "flagged": f"{np.mean(list(map(bool, signs))):.1%}", **by_sign}


def cost(bundle, paths):
    """CPU time with the check, over that of a graph that gives no embeddings."""
    from onnx.utils import extract_model

    from wildtally.inference.runtimes import OpenVinoRuntime
    from wildtally.models.export import NETWORKS
    from wildtally.models.files import GRAPH

    with TemporaryDirectory() as folder:
        bare = Bundle(Path(folder), bundle.card)
        outputs = list(NETWORKS[bundle.card.network].output_names)
        extract_model(
            bundle.folder / GRAPH, bare.folder / GRAPH, ["pixels"], outputs, check_model=False
        )
        network = OpenVinoRuntime(bare)

    def padded(pixels):
        return [*network(pixels), [None] * len(pixels)]

    padded.batch_px, padded.lanes, padded.precision = network.batch_px, network.lanes, "fp32"
    counters = (
        load_counter(bundle, runtime=OpenVinoRuntime(bundle)),
        load_counter(bare, runtime=padded),
    )
    seconds = np.zeros((5, 2))
    for repeat, which in np.ndindex(seconds.shape):
        start = time.process_time()
        list(counters[which].count(Target(ImageFiles(str(path))) for path in paths[:48]))
        seconds[repeat, which] = time.process_time() - start
    checked, unchecked = seconds.min(axis=0)
    return checked / unchecked - 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["seals", "trees"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--split", choices=["test", "val"], default="test")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    bundle, own = Bundle.load(arguments.model), tiles(arguments.data, arguments.split)
    other = tiles({"seals": "trees", "trees": "seals"}[arguments.data], arguments.split)
    cases = {
        **{f"haze, {share:.0%}": (own, hazy(share)) for share in (0.2, 0.3, 0.4, 0.5)},
        **{f"blur, σ {sigma} px": (own, blurred(sigma)) for sigma in (1, 2, 4)},
        "other habitat": (other, shaped_like(read(own[0]))),
    }
    counter = load_counter(bundle)
    rows = {"ordinary": rates(counter, own)}
    for name, (paths, change) in cases.items():
        with TemporaryDirectory() as folder:
            rows[name] = rates(counter, changed(paths, change, Path(folder)))
    print(pd.DataFrame(rows).T.to_string())
    print(f"The check adds {cost(bundle, own):.1%} to the CPU time of counting.")


if __name__ == "__main__":
    main()
