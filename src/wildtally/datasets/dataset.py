"""A study's checked images and labels, as they pass from step to step."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from wildtally.datasets.description import DESCRIPTION
from wildtally.storage.digests import digest_of
from wildtally.storage.files import read_json, write_json
from wildtally.study.settings import Study

SINGLE_CLASS = ("object",)
_TABLES = ("images", "clicks", "truth")


@dataclass(frozen=True)
class Dataset:
    study: Study
    images: pd.DataFrame
    """The labelled, verified and distinct images, with their facts, `count` and `observers`."""
    clicks: pd.DataFrame
    """Every observer's points: image, x, y, observer, class, size_px."""
    truth: pd.DataFrame
    """The points of the study's ground truth: image, x, y, class."""
    bands: tuple[str, ...]
    classes: tuple[str, ...]
    warnings: tuple[str, ...]

    @cached_property
    def digest(self) -> str:
        """Of pixels and labels, wherever the files lie."""
        pictures = self.images.set_index("image")["picture"]
        described = ["picture", "count", "site", "group", "split", "area", "resolution_m"]
        return digest_of(
            self.bands,
            frame_digest(self.images[described]),
            [list(observers) for observers in self.images["observers"]],
            frame_digest(self.clicks.assign(image=self.clicks["image"].map(pictures))),
            frame_digest(self.truth.assign(image=self.truth["image"].map(pictures))),
        )

    def save(self, folder: Path) -> None:
        facts = {"bands": self.bands, "classes": self.classes, "warnings": self.warnings}
        write_json(folder / DESCRIPTION, {"study": self.study.model_dump(mode="json"), **facts})
        for name in _TABLES:
            getattr(self, name).to_parquet(folder / f"{name}.parquet")

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = read_json(folder / DESCRIPTION)
        study = Study.model_validate(stored.pop("study"))
        fields: dict[str, Any] = {name: tuple(values) for name, values in stored.items()}
        fields |= {name: pd.read_parquet(folder / f"{name}.parquet") for name in _TABLES}
        return cls(study=study, **fields)


def frame_digest(frame: pd.DataFrame) -> str:
    return digest_of(pd.util.hash_pandas_object(frame, index=False).tolist())
