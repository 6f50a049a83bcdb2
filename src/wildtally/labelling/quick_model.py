"""The default detector, trained for a few steps on from the last round's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np
import shapely

from wildtally.datasets.dataset import Sample, SplitData
from wildtally.inference.counter import Target
from wildtally.inference.loading import load_counter
from wildtally.inference.peaks import SCORE_FLOOR, Detections
from wildtally.models.bundle import CARD, Bundle, DetectionCard
from wildtally.review.jobs import NO_POINTS
from wildtally.storage.cache import cached
from wildtally.storage.files import write_json
from wildtally.storage.workspace import workspace
from wildtally.study.loading import build_study
from wildtally.study.settings import Study
from wildtally.tasks.base import target_of
from wildtally.tasks.registry import task_for
from wildtally.tasks.training import Example, Examples

FIRST_STEPS, LATER_STEPS = 100, 100
_KIND = "labelling"
_TRAINING = {"epochs": 1, "batch_size": 8}


@dataclass(frozen=True)
class _Repeated:
    """As many examples as the steps need. Each is a new draw."""

    examples: Examples
    size: int

    def __len__(self) -> int:
        return self.size

    def draw(self, index: int, random: np.random.Generator) -> Example:
        return self.examples.draw(index % len(self.examples), random)


def train_quickly(data: SplitData, start: Bundle | None, *, name: str, seed: int) -> Bundle:
    """It sees only training crops, and is kept in the workspace's cache under `name`."""
    if start and start.card.classes != data.dataset.classes:
        start = None

    def train(folder: Path) -> None:
        import torch

        from wildtally.models.export import load_network, save_network
        from wildtally.training.module import fit

        study = _quick_study(data.dataset.study, start)
        # The one epoch leaves nothing for validation to choose.
        table = data.table.iloc[[*range(len(data.table)), 0]]
        table = table.assign(split=["train"] * len(data.table) + ["val"])
        torch.manual_seed(seed)
        quick = SplitData(replace(data.dataset, study=study), table)
        setup = task_for(quick).setup(start.card if start else None)
        if start:
            setup.network.load_state_dict(load_network(start).state_dict())
        steps = LATER_STEPS if start else FIRST_STEPS
        setup.training = _Repeated(setup.training, steps * _TRAINING["batch_size"])
        fit(setup, seed=seed)
        save_network(setup.network, folder, bands=len(setup.card.imagery.bands))
        write_json(folder / CARD, setup.card.model_dump(mode="json"))

    return _load(cached(_KIND, name, train))


def kept_model(name: str) -> Bundle | None:
    """None once the cache has let it go, or on another machine."""
    folder = workspace("cache", _KIND) / name
    return _load(folder) if folder.is_dir() else None


def _load(folder: Path) -> Bundle:
    return Bundle(folder, DetectionCard.model_validate_json((folder / CARD).read_bytes()))


def _quick_study(study: Study, start: Bundle | None) -> Study:
    """The study's own network and schedule are for `train`, and may take hours."""
    kept = {"name", "task", "images", "labels", "bands", "match_radius", "water_index", "seed"}
    model = start.card.model_settings() if start else {"scale": study.model.scale}
    model["pretrained"] = study.model.pretrained and not start
    return build_study({**study.model_dump(include=kept), "model": model, "training": _TRAINING})


def detect(model: Bundle, samples: Sequence[Sample], *, are_scenes: bool) -> list[Detections]:
    """The peaks in each sample, however faint. A photo is decoded once for its run of samples."""
    runs = groupby(samples, lambda sample: sample.key if are_scenes else sample.files.image)
    reads = [list(own) for _, own in runs]
    tallies = load_counter(model, min_score=SCORE_FLOOR).count_all(map(_target, reads))
    found = []
    for own, tally in zip(reads, tallies, strict=True):
        peaks = tally.detections or NO_POINTS
        for sample in own:
            is_inside = sample.area is None or shapely.contains_xy(sample.area, *peaks.xy.T)
            found.append(peaks[np.broadcast_to(is_inside, len(peaks))])
    return found


def _target(samples: list[Sample]) -> Target:
    if len(samples) == 1:
        return target_of(samples[0])
    return target_of(replace(samples[0], area=shapely.union_all([it.area for it in samples])))
