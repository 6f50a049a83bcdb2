"""Times `wildtally count` beside its peers, on what `prepare.py` wrote. It needs a quiet machine.

python benchmarks/counting/run.py FOLDER [--only scene photos latency]
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import rasterio
from bare import bare_rate
from timing import timed

from wildtally.models.bundle import Bundle

PEERS = Path(__file__).parents[1] / "peers"
PEERS_PYTHON = Path(__file__).parents[2] / ".peers/bin/python"


def count(model, images, *options):
    program = Path(sys.executable).with_name("wildtally")
    with tempfile.TemporaryDirectory() as out:
        timing = timed(program, "count", model, images, "--out", out, "--json", *options)
    return timing, json.loads(timing.printed)


def median_count(model, images):
    """A command of a few seconds varies by a tenth from run to run."""
    return sorted((count(model, images) for _ in range(3)), key=lambda run: run[0].seconds)[1]


def megapixels(path):
    with rasterio.open(path) as raster:
        return raster.width * raster.height / 1e6


def scene(folder):
    model, size = folder / "detector", megapixels(folder / "scene.tif")
    start_up_s = median_count(model, folder / "tile.tif")[0].seconds
    ours, summary = median_count(model, folder / "scene.tif")
    rate = size / ours.seconds
    print(f"A scene of {size:.0f} Mpx")
    print(f"  {summary['runtime']}: {rate:.2f} Mpx/s, {summary['total']:,.0f} points ({ours})")

    exact, found = count(model, folder / "scene.tif", "--fp32")
    print(f"  --fp32: {size / exact.seconds:.2f} Mpx/s, {found['total']:,.0f} points ({exact})")

    bare = bare_rate(Bundle.load(model), summary["runtime"].split()[-1])
    steady = size / (ours.seconds - start_up_s)
    print(f"  Bare network: {bare:.2f} Mpx/s; ours is {steady / bare:.0%} of it, start-up aside")

    for name, which in {"scene": "the same scene", "fitting": "one that its patches fit"}.items():
        peer = timed(PEERS_PYTHON, PEERS / "deepforest_tile.py", rgb := folder / f"{name}-rgb.tif")
        theirs = megapixels(rgb) / peer.last_number
        print(
            f"  DeepForest, on {which}: {theirs:.3f} Mpx/s without its start-up ({peer}); "
            f"ours is {rate / theirs:.1f}×"
        )

    script = PEERS / "plain_pytorch.py"
    plain = timed(sys.executable, script, model, folder / "scene.tif", folder / "plain.csv")
    print(
        f"  Plain PyTorch: {size / plain.seconds:.2f} Mpx/s, {plain.last_number:,.0f} points "
        f"({plain}); ours is {plain.seconds / ours.seconds:.1f}×"
    )


def photos(folder):
    peer = timed(PEERS_PYTHON, PEERS / "fastai_preds.py", folder / "photos", folder / "fastai.csv")
    print(f"{len(list(folder.glob('photos/*')))} JPEGs of 20 Mpx, at 1064 × 708")
    print(f"  fastai: {peer}, of which get_preds takes {peer.last_number:.1f} s")
    for name, *options in [["int8"], ["bf16"], ["bf16", "--fp32"]]:
        ours, summary = count(folder / f"regressor-{name}", folder / "photos", *options)
        print(
            f"  {summary['runtime']}: {ours}; {peer.seconds / ours.seconds:.1f}×, or "
            f"{peer.last_number / ours.seconds:.1f}× without fastai's start-up"
        )


def latency(folder):
    print("One JPEG of 20 Mpx, the median of three")
    for how, model in {"From a folder": folder / "regressor-int8", "By name": "seals"}.items():
        print(f"  {how}: {median_count(model, folder / 'photos/000.jpg')[0].seconds:.2f} s")


def main():
    parts = {part.__name__: part for part in (scene, photos, latency)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    folder = arguments.folder.absolute()
    for name in ("MLFLOW_TRACKING_URI", "WILDTALLY_PRECISION"):
        os.environ.pop(name, None)
    # DeepForest's augmentation library would ask PyPI for its newest version.
    os.environ.update(WILDTALLY_HOME=str(folder / "workspace"), NO_ALBUMENTATIONS_UPDATE="1")
    os.environ["HF_HUB_OFFLINE"] = "1"
    sys.stdout.reconfigure(line_buffering=True)
    for name in arguments.only:
        parts[name](folder)


if __name__ == "__main__":
    main()
