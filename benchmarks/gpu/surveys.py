"""Synthetic seals in mosaics, split with none of the libraries that validation needs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from wildtally.datasets.dataset import SINGLE_CLASS, Dataset, SplitData
from wildtally.imagery.bands import RGB
from wildtally.onboarding.synthetic.seals import Light, render_beach
from wildtally.storage.threads import map_ahead
from wildtally.study.loading import load_study

BEACH_PX = 128
LABELLED_BEACHES = (4, 4)
STUDIES = {
    "regression": "task: regression\nmodel: {pretrained: false, input_size: [256, 256]}",
    "detection": "task: detection\nmodel: {pretrained: false}\nlabels: x.csv\nmatch_radius: 10 px",
}


def draw_beaches(n, *, seed):
    random = np.random.default_rng(seed)
    return [
        render_beach(
            random, size_px=BEACH_PX, n_seals=seals, sand=(0.8, 0.7, 0.6), light=Light.draw(random)
        )
        for seals in random.poisson(random.gamma(1, 2, n))
    ]


def write_mosaics(folder, beaches, n, grid):
    """`n` JPEGs, each of `grid` rows and columns of beaches. Gives each one's seals by its path."""

    def write(number):
        chosen = np.random.default_rng(number).integers(len(beaches), size=grid)
        rgb = np.vstack([np.hstack([beaches[index].rgb for index in row]) for row in chosen])
        Image.fromarray(rgb).save(path := folder / f"{number}.jpg", quality=90)
        corners = np.ndenumerate(chosen)
        seals = [beaches[index].seals + np.flip(corner) * BEACH_PX for corner, index in corners]
        return str(path), np.vstack(seals)

    folder.mkdir(parents=True)
    return dict(map_ahead(write, range(n)))


@dataclass(frozen=True)
class Survey:
    folder: Path
    images: pd.DataFrame
    points: pd.DataFrame

    @classmethod
    def make(cls, folder, **sizes):
        """`sizes` are the images of each split. No beach is in two splits."""
        rows, points, side_px = [], [], LABELLED_BEACHES[0] * BEACH_PX
        for seed, (split, n) in enumerate(sizes.items()):
            beaches = draw_beaches(min(4 * n, 128), seed=seed)
            for image, seals in write_mosaics(folder / split, beaches, n, LABELLED_BEACHES).items():
                names = dict.fromkeys(("image", "key", "picture", "group"), image)
                rows.append({**names, "split": split, "count": float(len(seals)), "observers": ()})
                points += [(image, x, y) for x, y in seals]
        blank = dict.fromkeys(("pan", "area", "site"), "")
        images = pd.DataFrame(rows).assign(
            **blank, width=side_px, height=side_px, dtype="uint8", resolution_m=np.nan, weight=1.0
        )
        marks = pd.DataFrame(points, columns=["image", "x", "y"])
        return cls(folder, images, marks.assign(observer="", size_px=np.nan, **{"class": ""}))

    def data(self, task, *overrides):
        (path := self.folder / "study.yaml").write_text(f"name: gpu\nimages: .\n{STUDIES[task]}")
        study = load_study(path, overrides)
        dataset = Dataset(study, self.images, self.points, self.points, RGB, SINGLE_CLASS, ())
        return SplitData(dataset, self.images)
