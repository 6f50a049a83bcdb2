"""The splits that a study has given, so that they stay as its data grows."""

import pandas as pd
from pydantic import BaseModel

from wildtally.datasets.blocks import BlockSize
from wildtally.storage.copies import original


class Ledger(BaseModel):
    """Splits by picture and by block.

    Also by path, so that a photo that is exported again keeps its split, and by group, so that a
    group keeps its own when its images are replaced.
    """

    format: int = 1
    block_size: BlockSize | None = None
    splits: dict[str, str] = {}

    def recall(self, samples: pd.DataFrame) -> pd.Series:
        """Each sample's earlier split; blank if it is new."""
        names = [samples["picture"], _paths(samples), samples["key"], _group_names(samples)]
        picture, path, key, group = (name.map(self.splits).astype("str") for name in names)
        own = picture.fillna(path).fillna(key)
        # Groups may have been renumbered, so a name counts only if no member is known.
        is_known = own.notna().groupby(samples["group"]).transform("any")
        return own.fillna(group.mask(is_known)).fillna("")

    def extended(self, samples: pd.DataFrame, block_size: BlockSize | None) -> "Ledger":
        whole = samples[samples["whole"]]
        # New scenes of the ground under a whole scene follow it, unless that ground is spoken for.
        splits = dict(zip(whole["key"], whole["split"], strict=True)) | self.splits
        blocks = samples[~samples["whole"]]
        splits.update(zip(blocks["key"], blocks["split"], strict=True))
        for names in (whole["picture"], _paths(whole), _group_names(whole)):
            splits.update(zip(names, whole["split"], strict=True))
        return Ledger(block_size=block_size or self.block_size, splits=splits)


def _paths(samples: pd.DataFrame) -> pd.Series:
    return samples["image"].map(original)


def _group_names(samples: pd.DataFrame) -> pd.Series:
    return "group:" + samples["group"]
