"""Cross-fitting: where validation data is scarce, every training and validation group takes a
turn at being held out. Test samples are in no fold.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from wildtally.datasets.dataset import SplitData
from wildtally.datasets.shared_ground import keep_apart
from wildtally.storage.digests import digest_of

FOLDS = 3
# Chance alone moves a total of 300 animals by a few percent, and one from ten images by as much.
_FEWEST_ANIMALS, _FEWEST_OCCUPIED = 300, 10


@dataclass(frozen=True)
class Folds:
    data: SplitData
    held_out: tuple[frozenset[str], ...]
    """The groups of each fold, starting with the one that has most animals."""

    @property
    def groups(self) -> set[str]:
        return set[str]().union(*self.held_out)

    def learning(self, fold: int | None = None) -> SplitData:
        """What a fold's model learns from, or the final model. There is no other split."""
        table = self.judging(() if fold is None else self.held_out[fold]).table
        can_crop = self.data.dataset.study.rules.finds_points
        table = keep_apart(table, table["split"] == "val", can_crop=can_crop)
        return replace(self.data, table=table[table["split"] == "train"])

    def judging(self, groups: Collection[str]) -> SplitData:
        """With these groups for validation, and the others for training."""
        table = self.data.table[self.data.table["split"] != "test"]
        splits = np.where(table["group"].isin(groups), "val", "train")
        return replace(self.data, table=table.assign(split=splits))


def is_scarce(data: SplitData) -> bool:
    """Whether there is too little validation data to choose a threshold."""
    counts = [sample.count for sample in data.samples("val")]
    return bool(sum(counts) < _FEWEST_ANIMALS or np.count_nonzero(counts) < _FEWEST_OCCUPIED)


def plan_folds(data: SplitData) -> Folds | None:
    """None if the model is to be trained once. No fold holds out what a parent has learnt.

    A study that states its epochs, as the papers' recipes and quick trials do, gets just those.
    """
    study, table = data.dataset.study, data.table[data.table["split"] != "test"]
    if study.training.epochs or not is_scarce(data):
        return None
    # Images that were picked for a model's errors are no fair sample to judge any model on.
    unfair = {*data.seen_by_parent, *table["group"][table["hard"]]}
    animals = table[~table["group"].isin(unfair)].groupby("group")["count"].sum()
    if (animals > 0).sum() < FOLDS:
        return None
    # Dealt in order of their animals, so that every fold has crowded groups and empty ones.
    ordered = sorted(animals.index, key=lambda it: (-animals[it], digest_of(study.seed, it)))
    folds = Folds(data, tuple(frozenset(ordered[fold::FOLDS]) for fold in range(FOLDS)))
    can_learn = all(folds.learning(fold).table["count"].any() for fold in range(FOLDS))
    return folds if can_learn else None


def count_held_out_groups(data: SplitData) -> int:
    """How many a model of this data will be judged on."""
    folds = plan_folds(data)
    return len(folds.groups if folds else {sample.group for sample in data.samples("val")})
