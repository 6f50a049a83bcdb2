"""A count folder, read back for an audit or an export."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wildtally.datasets.catalog import PATH_COLUMNS
from wildtally.datasets.inspection import Inspection, inspect_images
from wildtally.errors import WildtallyError
from wildtally.imagery.image import Image, ImageFiles
from wildtally.imagery.opening import open_image
from wildtally.labels.marks import places_in
from wildtally.storage import listings
from wildtally.storage.digests import digest_of, file_digest
from wildtally.storage.patterns import resolve
from wildtally.storage.places import Place
from wildtally.storage.results import COUNTS, require_whole
from wildtally.storage.tables import Table, read_table
from wildtally.surveys.counts.copies import without_copies
from wildtally.surveys.counts.model_record import ModelRecord


@dataclass(frozen=True)
class Counted:
    folder: Place
    model: ModelRecord
    classes: tuple[str, ...]
    """Empty unless there are several."""
    images: pd.DataFrame
    """The paths and places of the images that did not fail, less any copies."""
    predicted: NDArray[np.float64]
    """For each of them, the count and then the count of each class."""
    failures: pd.DataFrame
    """The places of the others."""
    digest: str

    @classmethod
    def load(cls, folder: Place) -> Self:
        listings.forget()
        require_count(folder)
        path = folder / COUNTS
        model = ModelRecord.load(folder)
        classes = model.classes if len(model.classes) > 1 else ()
        columns = count_columns(classes)
        table = read_table(path, expected=["image", "count"], renames={c: c for c in columns})
        table.require("image")
        table = Table(path, without_copies(table.rows))
        predicted = np.column_stack([table.numbers(column) for column in columns])
        ok = np.isfinite(predicted).all(axis=1)
        if not ok.any():
            raise WildtallyError(f"no image in {path} was counted, so there is nothing to audit")
        places = places_in(table.rows)
        images = table.rows[ok].reindex(columns=[*PATH_COLUMNS, *places], fill_value="")
        for column in PATH_COLUMNS:
            images[column] = [text and resolve(text, folder) for text in images[column]]
        return cls(
            folder,
            model,
            classes,
            images.reset_index(drop=True),
            predicted[ok].clip(0),
            failures=table.rows.loc[~ok, places],
            digest=digest_of(file_digest(path), model.digest),
        )

    @cached_property
    def inspections(self) -> list[Inspection]:
        inspections = inspect_images(self.images, self.model.declared_bands)
        if problem := next((one.problem for one in inspections if one.problem), None):
            raise WildtallyError(f"{problem}. If the images have moved, count them again")
        return inspections

    @cached_property
    def image_keys(self) -> list[str]:
        """An image is known by its pixels and its mask, wherever it lies. Copies are numbered."""
        keys = pd.Series([digest_of(one.picture, one.area) for one in self.inspections])
        by_path = keys[self.images.sort_values("image", kind="stable").index]
        return [*(keys + "-" + by_path.groupby(by_path).cumcount().astype(str))[keys.index]]


def require_count(folder: Place) -> None:
    require_whole(folder)
    if not (folder / COUNTS).is_file():
        raise WildtallyError(
            f"{folder} has no {COUNTS}: give the folder that `wildtally count --out` wrote"
        )


def count_columns(classes: tuple[str, ...]) -> list[str]:
    return ["count", *(f"count_{name}" for name in classes)]


def open_counted(counted: Counted, row: int) -> Image:
    image, pan = counted.images.loc[row, ["image", "pan"]]
    return open_image(ImageFiles(image, pan or None), declared=counted.model.declared_bands)
