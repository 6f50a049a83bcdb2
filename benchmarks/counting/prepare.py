"""Writes the imagery and models that `run.py` times.

    python benchmarks/counting/prepare.py DATA DETECTOR OUT

DATA holds the downloads `trees` and `seals` (see studies/public.py). DETECTOR is the folder of a
model that the default recipe trained on the trees.
"""

import argparse
import os
import shutil
from pathlib import Path

import torch
from imagery import PHOTO_SIZE, write_photos, write_scene

from wildtally.datasets.provenance import Provenance
from wildtally.imagery.image import ImageFiles, Scaling
from wildtally.inference.counter import Target
from wildtally.inference.quantise import write_int8_graph
from wildtally.models.bundle import (
    Bundle,
    Change,
    Imagery,
    PrecisionCheck,
    RegressionCard,
)
from wildtally.models.export import NETWORKS, save_network
from wildtally.tracking.registration import register
from wildtally.tracking.registry import promote
from wildtally.tracking.runs import Run

# Three of DeepForest's patches a side, with their overlap of 5%, so that it pads nothing.
PEERS_SIDE_PX = 800 + 2 * 760


def write_regressor(folder, precision, photos):
    """The paper's network, untrained like fastai's. For timing only: its card is made to allow
    `precision`, which a real model has to earn on validation data.
    """
    folder.mkdir()
    torch.manual_seed(0)
    network = NETWORKS["pooled"]("resnet18", bands=3, classes=1, pretrained=False)
    # timm starts each residual branch at zero, which a runtime could leave out.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.ones_(layer.weight)
    save_network(network, folder, bands=3)
    none = Change(seen=0, margin=0)
    unmeasured = {"counted": 0, "groups": 0, "views": 0, "total": none, "error": none, "drift": 0}
    side_px = (PHOTO_SIZE[0] * PHOTO_SIZE[1]) ** 0.5
    card = RegressionCard(
        network="pooled",
        encoder="resnet18",
        classes=["seal"],
        imagery=Imagery(
            bands=["red", "green", "blue"], declared_bands=None, dtype="uint8", resolution_m=None
        ),
        scaling=Scaling((150,) * 3, (40,) * 3),
        data_digest="untrained",
        input_size=(1064, 708),
        image_size=PHOTO_SIZE,
        side_range_px=(side_px, side_px),
        precision_checks=[
            PrecisionCheck(device="cpu", precision=precision, passed=True, **unmeasured)
        ],
    )
    bundle = Bundle(folder, card)
    if precision == "int8":
        write_int8_graph(bundle, [Target(ImageFiles(str(photos / "000.jpg")))])
    bundle.describe(Provenance(fit_digest="untrained", samples={}, groups=[]))
    return bundle


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "detector", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--side-px", type=int, default=10_240)
    parser.add_argument("--photos", type=int, default=60)
    arguments = parser.parse_args()
    (out := arguments.out).mkdir(parents=True)
    shutil.copytree(arguments.detector, out / "detector")
    trees = sorted(arguments.data.glob("trees/images/*.tif"))
    write_scene(trees, arguments.side_px, out / "scene.tif")
    write_scene(trees, 256, out / "tile.tif")
    write_scene(trees, arguments.side_px, out / "scene-rgb.tif", bands=3)
    write_scene(trees, PEERS_SIDE_PX, out / "fitting-rgb.tif", bands=3)
    write_photos(sorted(arguments.data.glob("seals/train/*.jpg")), arguments.photos, out / "photos")
    write_regressor(out / "regressor-bf16", "bf16", out / "photos")
    bundle = write_regressor(out / "regressor-int8", "int8", out / "photos")

    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ["WILDTALLY_HOME"] = str(out.absolute() / "workspace")
    promote("seals", register("seals", bundle, run_id=Run.start("seals", pipeline="train").id))


if __name__ == "__main__":
    main()
