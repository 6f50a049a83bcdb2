"""The checks that need all of training: Lightning, a study's settings, and a finished bundle."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

from benchmarks.gpu import bare, checks
from benchmarks.gpu.beaches import BEACH_PX, SEAL_PX
from wildtally.datasets.dataset import SINGLE_CLASS, Dataset, SplitData
from wildtally.imagery.bands import RGB
from wildtally.imagery.image import ImageFiles
from wildtally.inference.counter import Target
from wildtally.inference.loading import load_counter
from wildtally.study.loading import load_study
from wildtally.tasks.registry import task_for
from wildtally.training.module import fit
from wildtally.training.state import FitState
from wildtally.training.train import train_bundle

STUDIES = {
    "regression": "task: regression",
    "detection": f"task: detection\nlabels: x.csv\nmatch_radius: {SEAL_PX / 2} px",
}
# The paper's recipes: other networks, a frozen stage, the rate finder, dropout and a warp.
PAPERS = {
    "regression": [
        "training={frozen_epochs: 2, epochs: 2, batch_size: 4}",
        "model.input_size=[96, 64]",
    ],
    "detection": ["training={epochs: 4, crop_px: 124}", "model.encoder=vgg11"],
}


@dataclass(frozen=True)
class Survey:
    """Split with none of the libraries that validation needs."""

    folder: Path
    images: pd.DataFrame
    points: pd.DataFrame

    @classmethod
    def of(cls, folder, grid, **splits):
        """Each split is seals by path."""
        rows, points = [], []
        for split, photos in splits.items():
            for image, seals in photos.items():
                names = dict.fromkeys(("image", "key", "picture", "group"), image)
                rows.append({**names, "split": split, "count": float(len(seals)), "observers": ()})
                points += [(image, x, y) for x, y in seals]
        blank, (height, width) = (
            dict.fromkeys(("pan", "area", "site"), ""),
            np.multiply(grid, BEACH_PX),
        )
        images = pd.DataFrame(rows).assign(
            **blank, width=width, height=height, dtype="uint8", resolution_m=np.nan, weight=1.0
        )
        marks = pd.DataFrame(points, columns=["image", "x", "y"])
        return cls(folder, images, marks.assign(observer="", size_px=np.nan, **{"class": ""}))

    def data(self, task, *overrides, most=None):
        (path := self.folder / "study.yaml").write_text(f"name: gpu\nimages: .\n{STUDIES[task]}")
        study = load_study(path, ["model.pretrained=false", *overrides])
        images = self.images.groupby("split").head(most) if most else self.images
        dataset = Dataset(study, images, self.points, self.points, RGB, SINGLE_CLASS, ())
        return SplitData(dataset, images)


def lightning_trains_as_the_plain_loop_does(make_setup):
    with checks.in_fp32(on_gpu=True):
        plain = [loss for loss, _ in bare.train(make_setup(**checks.WITHOUT_CHANCE))]
        losses = [epoch.train_loss for epoch in fit(make_setup(**checks.WITHOUT_CHANCE), seed=0)]
    np.testing.assert_allclose(losses, plain, rtol=0.01)
    return f"losses within {np.abs(np.divide(losses, plain) - 1).max():.1e}"


def the_papers_recipe_resumes(survey, task):
    def stop(epoch):
        if epoch.epoch == 3:
            raise InterruptedError

    def setup():
        torch.manual_seed(0)
        return task_for(survey.data(task, "recipe=paper", *PAPERS[task], most=16)).setup()

    checkpoint = survey.folder / f"{task}.safetensors"
    with suppress(InterruptedError):
        fit(setup(), seed=0, on_epoch=stop, checkpoint=checkpoint)
    before = FitState.load(checkpoint).history
    history = fit(setup(), seed=0, checkpoint=checkpoint)
    checkpoint.unlink()
    assert (len(history), history[:3]) == (4, before)
    return "losses " + ", ".join(f"{epoch.train_loss:.3g}" for epoch in history)


def finished_bundle(survey, task, sizes):
    own = {"regression": f"model.input_size=[{sizes.input_px}, {sizes.input_px}]"}.get(
        task, f"training.crop_px={sizes.crop_px}"
    )
    data = survey.data(
        task, own, f"model.encoder={sizes.encoder}", f"training.epochs={sizes.epochs}"
    )
    # The CPU's precisions are left unchecked, because they would need OpenVINO.
    with patch("wildtally.inference.runtimes.cpu_flags", frozenset):
        return train_bundle(data, on_epoch=lambda _: None)


def count(bundle, runtime, paths):
    """As `bare.count`, by the path that `wildtally count` takes, with drift's scores."""
    targets = (Target(ImageFiles(path)) for path in paths)
    tallies = list(load_counter(bundle, runtime=runtime).count_all(targets))
    drift = [region.values for tally in tallies for region in tally.regions]
    return np.array([tally.count for tally in tallies]), np.array(drift or [0])
