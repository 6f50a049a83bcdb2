"""The clicks that `wildtally label` needs to reach an F1, with public labels as the person.

    python benchmarks/labelling.py STUDIES [--seeds 0 1 2] [--target 0.85] [--test]

STUDIES holds the folder `seals`, as `studies/public.py` writes it. The product's own loop runs
twice for each seed: as it is, and on tiles drawn at random. A proposal within the match radius of
a seal is left where it is, and every point that is added or removed is a click. From nothing, every
seal is a click. Each round's quick model is scored on the authors' validation tiles, and with
--test the one that reached the target is scored on their test tiles. Results are kept in --out.
"""

import argparse
import os
import shutil
import time
from contextlib import closing
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from wildtally.datasets.dataset import Sample
from wildtally.imagery.image import ImageFiles
from wildtally.labelling.folder import LabelFolder
from wildtally.labelling.loop import Labelling
from wildtally.labelling.quick_model import QuickModel
from wildtally.labels.matching import match
from wildtally.review.clicks import ClickStore
from wildtally.review.editing import Editor
from wildtally.storage.files import read_json, write_json, write_text

RADIUS_PX, TILE_PX = 25, 500
POOL_TILES, VALIDATION_TILES = 400, 100


class AtRandom(Labelling):
    """Candidates come in random order."""

    def choose_first(self, samples, count):
        return range(count)

    def worth(self, found, threshold):
        return 0


ARMS = {"chosen": Labelling, "random": AtRandom}


class PublicLabels:
    def __init__(self, folder):
        self.images, boxes = (pd.read_csv(folder / name) for name in ("images.csv", "boxes.csv"))
        centres = (boxes[["xmin", "ymin"]].to_numpy() + boxes[["xmax", "ymax"]].to_numpy()) / 2
        self._points = {
            name: centres[rows] for name, rows in boxes.groupby("image").indices.items()
        }
        self.images["split"] = self.images["split"].replace("valid", "val")

    def tiles(self, split, most):
        own = self.images[self.images["split"] == split]
        return own.sample(min(most, len(own)), random_state=0)

    def points(self, image):
        return self._points.get(image, np.empty((0, 2)))

    def correct(self, job, item, *, keeps_proposals):
        """Returns the clicks that correcting takes, and the seals."""
        editor, truth = Editor(job, item), self.points(item.files.image)
        proposed = editor.points_in(editor.extent)
        seals, kept = match(truth, np.reshape([it[:2] for it in proposed], (-1, 2)), RADIUS_PX)
        clicks = len(truth) + len(proposed) - 2 * len(kept)
        if not keeps_proposals:
            seals = kept = []
        editor.remove([point for number, point in enumerate(proposed) if number not in kept])
        for x, y in np.delete(truth, seals, axis=0).tolist():
            editor.add(x, y)
        editor.check()
        return clicks, len(truth)

    def f1(self, model, threshold, tiles):
        samples = [
            Sample(ImageFiles(name), TILE_PX, TILE_PX, None, None, name, "", "", "", (), 0, 1)
            for name in tiles["image"]
        ]
        matched = points = 0
        for sample, found in zip(samples, model.detect(samples), strict=True):
            truth, xy = self.points(sample.key), found.xy[found.scores >= threshold]
            matched += 2 * len(match(truth, xy, RADIUS_PX)[0])
            points += len(truth) + len(xy)
        return matched / points


def simulate(public, home, arm, seed, *, target, most_tiles):
    """A row for each round. The person labels all that is offered, and then waits for the model."""
    shutil.rmtree(home, ignore_errors=True)
    validation = public.tiles("val", VALIDATION_TILES)
    table = pd.concat([public.tiles("train", POOL_TILES), validation])
    write_text(home / "images.csv", table[["image", "group", "split"]].to_csv(index=False))
    settings = f"task: detection\nmatch_radius: {RADIUS_PX} px\noverlap: none\nseed: {seed}\n"
    write_text(home / "study.yaml", f"name: seals\nimages: images.csv\n{settings}")
    folder = LabelFolder(home / "study.yaml")
    study, clicks = folder.study(), ClickStore(folder.path / "clicks", "public labels")
    spent = dict.fromkeys(["tiles", "seals", "clicks", "val_clicks", "test_clicks"], 0)
    with closing(ARMS[arm](study, folder.survey(), folder, clicks)) as job:
        job.wait()
        while spent["tiles"] < most_tiles:
            for item in [item for item in job.items() if clicks.verdict(item) == "open"]:
                made, seals = public.correct(job, item, keeps_proposals=arm == "chosen")
                if (split := job.split_of(item)) == "train":
                    spent["tiles"] += 1
                    spent["seals"] += seals
                spent["clicks" if split == "train" else f"{split}_clicks"] += made
            started = time.process_time()
            job.on_checked(None)
            job.wait()
            seconds, last = time.process_time() - started, job.rounds[-1]
            f1 = public.f1(job.model, last.threshold, validation)
            about = {"model": last.model, "threshold": last.threshold, "cpu_s": seconds}
            yield {"arm": arm, "seed": seed, **spent, "f1": f1, **about}
            if f1 >= target:
                return


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("studies", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--target", type=float, default=0.85)
    parser.add_argument("--most-tiles", type=int, default=150)
    parser.add_argument("--test", action="store_true")
    parser.add_argument("--out", type=Path, default=Path(".wildtally/labelling"))
    options = parser.parse_args()
    os.environ["WILDTALLY_HOME"] = str(options.out.absolute() / "home")
    public, ends = PublicLabels(options.studies / "seals"), []
    for seed, arm in product(options.seeds, options.arms):
        home, rounds = options.out / f"{arm}-{seed}", []
        if not (path := home / "rounds.json").exists():
            limits = {"target": options.target, "most_tiles": options.most_tiles}
            for row in simulate(public, home, arm, seed, **limits):
                print({key: it for key, it in row.items() if key != "model"}, flush=True)
                rounds.append(row)
            write_json(path, rounds)
        last = read_json(path)[-1]
        if options.test:
            tiles = public.tiles("test", len(public.images))
            last["test_f1"] = public.f1(QuickModel.kept(last["model"]), last["threshold"], tiles)
            print(arm, seed, "test F1", last["test_f1"], flush=True)
        ends.append(last)
    ends = pd.DataFrame(ends).drop(columns=["model", "threshold"]).set_index(["arm", "seed"])
    print(ends.round(3).to_string(), "\nMean of the seeds", sep="\n")
    print(ends.groupby("arm").mean().round(3).to_string())


if __name__ == "__main__":
    main()
