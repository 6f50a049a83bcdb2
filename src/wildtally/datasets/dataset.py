"""A study's checked images and labels, and their division into samples of each split."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from shutil import copytree
from typing import Any, Self

import numpy as np
import pandas as pd
import shapely

from wildtally.datasets.ground_truth import known
from wildtally.datasets.provenance import Parent
from wildtally.imagery.geo import Window
from wildtally.imagery.image import ImageFiles, Scales, pixel_sides_m
from wildtally.storage.digests import digest_of
from wildtally.storage.files import read_json, write_json
from wildtally.study.loading import DESCRIPTION
from wildtally.study.settings import Study

SINGLE_CLASS = ("object",)
# A column of the images, only where labels give splits: as JSON, pairs of an area and its split.
CROPS = "crops"
_TABLES = ("images", "clicks", "truth")
_PARENT, _PARENT_FACTS = "parent", "parent.json"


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
    parent: Parent | None = None
    """It is saved with the data, so that every step of a run starts from the same files."""

    @cached_property
    def digest(self) -> str:
        """Of pixels and labels, wherever the files lie."""
        pictures = self.images.set_index("image")["picture"]
        described = ["picture", "count", "site", "group", "split", "area", "resolution_m"]
        described += [CROPS] * (CROPS in self.images)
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
        if self.parent:
            copytree(self.parent.folder, folder / _PARENT, dirs_exist_ok=True)
            write_json(folder / _PARENT_FACTS, asdict(self.parent) | {"folder": _PARENT})

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = read_json(folder / DESCRIPTION)
        study = Study.model_validate(stored.pop("study"))
        fields: dict[str, Any] = {name: tuple(values) for name, values in stored.items()}
        fields |= {name: pd.read_parquet(folder / f"{name}.parquet") for name in _TABLES}
        if (facts := folder / _PARENT_FACTS).exists():
            fields["parent"] = Parent(**read_json(facts) | {"folder": folder / _PARENT})
        return cls(study=study, **fields)


def frame_digest(frame: pd.DataFrame) -> str:
    return digest_of(pd.util.hash_pandas_object(frame, index=False).tolist())


@dataclass(frozen=True)
class Sample:
    files: ImageFiles
    width: int
    height: int
    resolution_m: float | None
    area: Any
    """A shapely geometry in the image's pixels, or None for the whole image."""
    key: str
    picture: str
    group: str
    site: str
    observers: tuple[str, ...]
    count: float
    weight: float
    pixel_aspect: float = 1.0
    new_ground: bool = True
    """Whether no training photo shows any of a test sample's ground."""

    @property
    def pixel_m(self) -> Scales | None:
        return pixel_sides_m(self.resolution_m, self.pixel_aspect) if self.resolution_m else None

    @property
    def window(self) -> Window:
        if self.area is None:
            return Window(0, 0, self.width, self.height)
        left, top, right, bottom = self.area.bounds
        col, row = max(0, math.floor(left)), max(0, math.floor(top))
        right, bottom = min(self.width, math.ceil(right)), min(self.height, math.ceil(bottom))
        return Window(col, row, right - col, bottom - row)


class PointIndex:
    """Finds the points that lie in an image, or in an area of it."""

    def __init__(self, points: pd.DataFrame) -> None:
        self._points = points
        self._xy = points[["x", "y"]].to_numpy()
        self._rows = points.groupby("image").indices

    def within(self, image: str, area: Any = None) -> pd.DataFrame:
        rows = self._rows.get(image, np.empty(0, dtype=int))
        if area is not None:
            # The nudge gives a point on the edge between two blocks to just one of them.
            rows = rows[shapely.contains_xy(area, *(self._xy[rows] + 1e-6).T)]
        return self._points.iloc[rows]

    def of(self, sample: Sample) -> pd.DataFrame:
        return self.within(sample.files.image, sample.area)


@dataclass(frozen=True)
class SplitData:
    dataset: Dataset
    table: pd.DataFrame
    """A row for each sample: its image's columns, and its own key, area, count and weight."""

    @cached_property
    def truth(self) -> PointIndex:
        return PointIndex(self.dataset.truth)

    @cached_property
    def clicks(self) -> PointIndex:
        return PointIndex(self.dataset.clicks)

    @cached_property
    def digest(self) -> str:
        columns = ["key", "picture", "area", "group", "split"]
        return digest_of(self.dataset.digest, frame_digest(self.table[columns]))

    def under(self, study: Study) -> Self:
        """The same samples and splits, with other settings."""
        return replace(self, dataset=replace(self.dataset, study=study))

    @property
    def seen_by_parent(self) -> set[str]:
        """The groups that the parent has learnt from. They are all for training."""
        return set(self.table["group"][self.table["seen"]]) if "seen" in self.table else set()

    def samples(self, split: str) -> list[Sample]:
        return [
            Sample(
                files=ImageFiles(
                    row["image"], row["pan"] or None, resolution_m=known(row["resolution_m"])
                ),
                width=row["width"],
                height=row["height"],
                resolution_m=known(row["resolution_m"]),
                area=shapely.from_wkt(row["area"] or None),
                key=row["key"],
                picture=row["picture"],
                group=row["group"],
                site=row["site"],
                observers=tuple(row["observers"]),
                count=row["count"],
                weight=row["weight"],
                pixel_aspect=row.get("pixel_aspect", 1.0),
                new_ground=row.get("new_ground", True),
            )
            for row in self.table[self.table["split"] == split].to_dict("records")
        ]

    def save(self, folder: Path) -> None:
        self.dataset.save(folder)
        self.table.to_parquet(folder / "samples.parquet")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Dataset.load(folder), pd.read_parquet(folder / "samples.parquet"))
