"""A count folder: its summary, what it remembers of its model, and reading it back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from wildtally.counting.duplicates import without_copies
from wildtally.datasets.catalog import PATH_COLUMNS
from wildtally.datasets.inspection import Inspection, inspect_images
from wildtally.errors import WildtallyError
from wildtally.imagery.files import open_image
from wildtally.imagery.image import Image, ImageFiles
from wildtally.labels.marks import places_in
from wildtally.models.bundle import Bundle
from wildtally.storage import listing
from wildtally.storage.digests import digest_of, file_digest
from wildtally.storage.files import read_json, write_json
from wildtally.storage.listing import resolve
from wildtally.storage.paths import AnyPath
from wildtally.storage.results import COUNTS, MODEL_RECORD, require_whole
from wildtally.storage.tables import Table, read_table


class ModelRecord(BaseModel):
    """The defaults are for counts that came from elsewhere."""

    uri: str = ""
    digest: str = ""
    classes: tuple[str, ...] = ()
    declared_bands: tuple[str, ...] | None = None
    training_pictures: list[str] = []

    @classmethod
    def of(cls, bundle: Bundle, uri: str) -> Self:
        return cls(
            uri=uri,
            digest=bundle.digest(),
            classes=bundle.card.classes,
            declared_bands=bundle.card.imagery.declared_bands,
            training_pictures=sorted(set(bundle.provenance().samples.values())),
        )

    @classmethod
    def load(cls, folder: AnyPath) -> Self:
        path = folder / MODEL_RECORD
        return cls.model_validate(read_json(path)) if path.is_file() else cls()

    def save(self, folder: Path) -> None:
        write_json(folder / MODEL_RECORD, self.model_dump())


def summarise(counts: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    """From the rows of counts.csv. A total with a failed image says that it is not complete."""
    summary = _totals(counts, classes)
    if places := places_in(counts):
        summary["by_survey"] = [
            {**dict(zip(places, names, strict=True)), **_totals(rows, classes)}
            for names, rows in counts.groupby(places)
        ]
    noted = counts[counts["note"] != ""]
    for key, status in [("failures", "failed"), ("warnings", "ok")]:
        summary[key] = noted[noted["status"] == status][["image", "note"]].to_dict("records")
    counts = without_copies(counts)
    summary["drift"] = {
        "checked": int(counts["drift_share"].notna().sum()),
        "images": counts[counts["drift"] != ""][["image", "drift", "drift_share"]].to_dict(
            "records"
        ),
    }
    return summary


def _totals(counts: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    distinct, failed = without_copies(counts), int((counts["status"] != "ok").sum())
    counted = distinct[distinct["status"] == "ok"]

    def total(column: str) -> float | None:
        """Where nothing could be counted there is no total, which is not a total of zero."""
        values = counted[column].astype(float)
        return None if values.empty or values.isna().any() else round(float(values.sum()), 4)

    by_class = {name: total(f"count_{name}") for name in classes} if len(classes) > 1 else None
    return {
        "total": total("count"),
        "complete": not failed,
        "images": len(counts),
        "failed": failed,
        "copies": len(counts) - len(distinct),
        "flagged": int((distinct["drift"] != "").sum()),
        **({"by_class": by_class} if by_class else {}),
        "surveyed_m2": total("surveyed_m2"),
    }


@dataclass(frozen=True)
class Counted:
    folder: AnyPath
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
    def load(cls, folder: AnyPath) -> Self:
        listing.forget()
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


def require_count(folder: AnyPath) -> None:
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
