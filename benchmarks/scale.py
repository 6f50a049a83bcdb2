"""Counting the real seals at other sizes, and in whole frames.

    python benchmarks/scale.py sizes DATA MODEL        # a mosaic, resized, with no metadata
    python benchmarks/scale.py surveys DATA MODEL      # is ordinary imagery left at its scale?
    python benchmarks/scale.py frames DATA REGRESSOR   # frames put together from their tiles

DATA holds `seals`. The models are trained on its training tiles.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image

from wildtally import count

SIZES = (0.5, 0.6, 0.71, 0.84, 1, 1.19, 1.41, 1.7, 2)
TILE_PX, STEP_PX, COLUMNS, ROWS = 500, 360, 15, 10


def sizes(tiles, boxes, model, folder):
    mosaic = PIL.Image.new("RGB", (5 * TILE_PX, 5 * TILE_PX))
    chosen = np.random.default_rng(0).choice(sorted(set(boxes["image"])), 25, replace=False)
    for number, name in enumerate(chosen):
        mosaic.paste(PIL.Image.open(tiles / name), (number % 5 * TILE_PX, number // 5 * TILE_PX))
    print(f"{boxes['image'].isin(chosen).sum()} seals are labelled")
    for size in SIZES:
        resized = mosaic.resize([round(mosaic.width * size)] * 2, PIL.Image.Resampling.LANCZOS)
        resized.save(photo := folder / f"{size}.jpg", quality=92)
        found = count(model, photo, out=folder / "out")
        unscaled = count(model, photo, out=folder / "out", animal_scale=1)["total"]
        scales = [one["animal_scale"] for one in found["scales"]]
        totals = f"{found['total']:.0f} ({unscaled:.0f} as it is)"
        print(f"×{size}: {totals}, {scales}, {found['complete']=}")


def surveys(tiles, boxes, model, folder):
    table = boxes.groupby(["image", "survey"]).size().reset_index(name="labelled")
    table.assign(image=[tiles / name for name in table["image"]]).to_csv(path := folder / "t.csv")
    found, plain = (
        count(model, path, out=folder / "out", overlap="none", animal_scale=scale)["by_survey"]
        for scale in (None, 1)
    )
    labelled = table.groupby("survey")["labelled"].sum()
    print(f"{len(found)} frames, {sum(not one['complete'] for one in found)} incomplete. Rescaled:")
    for one, other in zip(found, plain, strict=True):
        if one["total"] != other["total"]:
            print(f"{labelled[one['survey']]} labelled: {one['total']}, {other['total']} as it is")


def frames(tiles, boxes, model, folder):
    """A tile's labels count in its middle, and also in its rim where no other tile lies."""
    boxes = boxes.assign(number=boxes["image"].str.extract(r"-(\d+)_")[0].astype(int))
    boxes, seals = boxes[boxes["number"] < COLUMNS * ROWS], 0
    (folder / "frames").mkdir()
    for name, own in boxes.groupby("survey"):
        own = own[own["image"].isin(own.drop_duplicates("number")["image"])]
        corners = np.column_stack([own["number"] % COLUMNS, own["number"] // COLUMNS]) * STEP_PX
        size = [(sides - 1) * STEP_PX + TILE_PX for sides in (COLUMNS, ROWS)]
        frame = PIL.Image.new("RGB", size, (157, 151, 144))
        for image, corner in dict(zip(own["image"], corners.tolist(), strict=True)).items():
            frame.paste(PIL.Image.open(tiles / image), corner)
        frame.save(folder / "frames" / f"{name}.jpg", quality=92)
        places = corners + (own[["x0", "y0"]].to_numpy() + own[["x1", "y1"]].to_numpy()) / 2
        middles = np.unique(corners, axis=0) + TILE_PX / 2
        away = abs(places[:, None] - middles).max(axis=2).min(axis=1)
        seals += (abs(places - corners - TILE_PX / 2).max(axis=1) <= away).sum()
    found = count(model, folder / "frames", out=folder / "out", overlap="none")
    print(f"{seals} distinct seals in {boxes['survey'].nunique()} frames")
    print(f"Counted as {found['total']:.0f}, {found['scales']}, {found['complete']=}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("case", choices=["sizes", "surveys", "frames"])
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    options = parser.parse_args()
    tiles = options.data.absolute() / "seals" / options.split
    names = ["image", "x0", "y0", "x1", "y1", "class", "survey"]
    boxes = pd.read_csv(tiles / "annotations_final_no.csv", names=names)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WILDTALLY_HOME"] = f"{folder}/home"
        globals()[options.case](tiles, boxes, options.model, Path(folder))


if __name__ == "__main__":
    main()
