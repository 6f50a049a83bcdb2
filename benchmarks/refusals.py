"""How often real imagery is refused: `python benchmarks/refusals.py seals|trees MODEL`.

The model is one trained on that reference data set. Its tiles are counted as they are, made novel,
and spoilt. "Doubted" tiles are counted a second time, and "refused" if that bears the doubt out.
"""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import rasterio
from drift import DATA, hazy, read, shaped_like, tiles

from wildtally.imagery.image import ImageFiles
from wildtally.inference.counter import Target
from wildtally.inference.drift import judge_image
from wildtally.inference.loading import load_counter
from wildtally.models.bundle import Bundle

MOST_CHANGED = 48


def changed(paths, change, folder):
    """Their bands have no names, as the trees' have none."""
    for number, path in enumerate(paths[:: -(-len(paths) // MOST_CHANGED)]):
        pixels = change(read(path)).round().clip(0, 255).astype(np.uint8).transpose(2, 0, 1)
        target, (bands, height, width) = folder / f"{number}.tif", pixels.shape
        with rasterio.open(
            target, "w", dtype="uint8", width=width, height=height, count=bands
        ) as file:
            file.write(pixels)
        yield target


def sea(pixels):
    waves = np.random.default_rng(int(pixels.sum())).normal(0, 3, pixels.shape[:2])
    return np.array([18, 38, 55, 8][: pixels.shape[2]]) + waves[..., None]


def rates(counter, paths):
    found = list(counter.count_all(Target(ImageFiles(str(path))) for path in paths))
    doubts = counter.suitability.doubts
    return {
        "images": len(found),
        "flagged": sum(bool(judge_image(one.regions)[0]) for one in found),
        "doubted": sum(
            any(doubts(one.target.files, one.facts, one.levels, one.regions)) for one in found
        ),
        "refused": sum(bool(one.unsuited) for one in found),
        "total": round(sum(one.count for one in found)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["seals", "trees"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--split", choices=["test", "val"], default="test")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    counter, own = (
        load_counter(Bundle.load(arguments.model)),
        tiles(arguments.data, arguments.split),
    )
    other = tiles({"seals": "trees", "trees": "seals"}[arguments.data], arguments.split)
    rows = {"ordinary": rates(counter, own)}
    cases = {
        "other habitat": (other, shaped_like(read(own[0]))),
        "haze, 50%": (own, hazy(0.5)),
        "snow": (own, lambda pixels: 215 + pixels / 6),
        "empty sea": (own, sea),
        "dusk, × 1/2": (own, lambda pixels: pixels / 2),
        "dusk, × 1/3": (own, lambda pixels: pixels / 3),
        "values × 1/8": (own, lambda pixels: pixels / 8),
    }
    if arguments.data == "trees":
        year = {"test": 2018, "val": 2016}[arguments.split]
        rows[str(year)] = rates(counter, sorted(DATA.glob(f"tree-series/images/*_{year}_*.tif")))
        cases["blue cast, 12%"] = (own, lambda pixels: pixels * (0.94, 1, 1.06, 1))
        cases["blue cast, 25%"] = (own, lambda pixels: pixels * (0.88, 1, 1.13, 1))
        cases["blue first"] = (own, lambda pixels: pixels[..., [2, 1, 0, 3]])
        cases["near infrared first"] = (own, lambda pixels: pixels[..., [3, 0, 1, 2]])
    for name, (paths, change) in cases.items():
        with TemporaryDirectory() as folder:
            rows[name] = rates(counter, changed(paths, change, Path(folder)))
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()
