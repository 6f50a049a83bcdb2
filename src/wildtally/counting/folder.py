"""A count folder: its layout, filling it, and reading it back. Its summary is written last."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from wildtally.counting.duplicates import without_copies
from wildtally.datasets.inspection import CODED, Inspection, inspect_images
from wildtally.errors import WildtallyError
from wildtally.imagery.bands import listed_bands
from wildtally.imagery.files import open_image
from wildtally.imagery.image import Image, ImageFiles
from wildtally.labels.marks import places_in
from wildtally.models.bundle import Bundle
from wildtally.storage.digests import digest_of, file_digest
from wildtally.storage.files import read_json, to_json, write_json
from wildtally.storage.formats import require_known
from wildtally.storage.listing import resolve
from wildtally.storage.ownership import Output, changed_error, publishing
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import Table, read_table
from wildtally.storage.workspace import REPORT
from wildtally.study.inputs import PATH_COLUMNS
from wildtally.study.tasks import TASK_RULES

FORMAT = 1
SUMMARY = "summary.json"
COUNTS = "counts.csv"
DETECTIONS = "detections.csv"
GEOPACKAGE = "detections.gpkg"
HEAT_MAPS = "heat-maps"
DRIFT = "drift.csv"
MODEL_RECORD = "model-record.json"
OWN_AREAS = "counted-areas"
DISTINCT, PLACED, DOUBT = "distinct", "placed", "doubt"
"""Columns of counts.csv, which has them where photos overlap or a total is in doubt."""
COVERED = "covered"
"""In `placed`: other photos answer for all of this one's ground."""
AUDIT = "audit"
REVIEW = "review"
_REPLACED = (COUNTS, DETECTIONS, GEOPACKAGE, HEAT_MAPS, OWN_AREAS, DRIFT, REPORT, MODEL_RECORD)
_UNFINISHED = {"format": FORMAT, "complete": False}
_FILES = [
    *_REPLACED,
    SUMMARY,
    f"{HEAT_MAPS}/*.heat*.jpg",
    f"{HEAT_MAPS}/*.heat*.tif",
    f"{OWN_AREAS}/*.gpkg",
]


def results_folder(out: AnyPath) -> AbstractContextManager[Path]:
    """Give a folder to write in, whose files take the place of an earlier count's at the end."""
    claims = (*_REPLACED, SUMMARY)
    return publishing(out, Output("count", claims, (SUMMARY,), to_json(_UNFINISHED), _recognise))


def _require_whole(folder: AnyPath) -> None:
    """A folder with no summary of ours passes: its counts came from elsewhere."""
    if (summary := _our_summary(folder)) == _UNFINISHED:
        raise WildtallyError(f"the count in {folder} is unfinished: wait for it, or count again")
    if summary:
        require_known(folder / SUMMARY, summary["format"], FORMAT)


def _recognise(folder: AnyPath) -> list[str]:
    """A count with no manifest. Its table of detections shows whether its map has been edited."""
    if not (summary := _our_summary(folder)):
        return []
    if summary != _UNFINISHED and (folder / GEOPACKAGE).is_file():
        from wildtally.counting.corrections import has_corrections

        if has_corrections(folder / GEOPACKAGE, folder / DETECTIONS, folder / COUNTS):
            raise changed_error(folder / GEOPACKAGE)
    return _FILES


def _our_summary(folder: AnyPath) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        if (summary := read_summary(folder)).keys() >= _UNFINISHED.keys():
            return summary
    return {}


class ModelRecord(BaseModel):
    """The defaults are for counts that came from elsewhere."""

    uri: str = ""
    digest: str = ""
    classes: tuple[str, ...] = ()
    declared_bands: tuple[str, ...] | None = None
    training_pictures: list[str] = []
    threshold: float | None = None
    """A detector's."""

    @classmethod
    def of(cls, bundle: Bundle, uri: str) -> Self:
        return cls(
            uri=uri,
            digest=bundle.digest(),
            classes=bundle.card.classes,
            declared_bands=bundle.card.imagery.declared_bands,
            training_pictures=sorted(set(bundle.provenance().samples.values())),
            threshold=getattr(bundle.card, "threshold", None),
        )

    @classmethod
    def load(cls, folder: AnyPath) -> Self:
        path = folder / MODEL_RECORD
        return cls.model_validate(read_json(path)) if path.is_file() else cls()

    def save(self, folder: Path) -> None:
        write_json(folder / MODEL_RECORD, self.model_dump())


@dataclass(frozen=True)
class Counted:
    folder: AnyPath
    model: ModelRecord
    classes: tuple[str, ...]
    """Empty unless there are several."""
    images: pd.DataFrame
    """The paths and places of the images that did not fail, less any copies."""
    predicted: NDArray[np.float64]
    """For each of them, its share of the total and then that of each class."""
    failures: pd.DataFrame
    """The places of the others."""
    digest: str
    doubts: pd.DataFrame
    """The places of images that were counted, but leave the total in doubt."""
    decodes: bool = False
    """Whether an image's key is always from its decoded pixels."""

    @classmethod
    def load(cls, folder: AnyPath, *, whole_photos: bool = False) -> Self:
        """A photo that overlaps others stands for its own ground, unless with `whole_photos`."""
        require_count(folder)
        path = folder / COUNTS
        model = ModelRecord.load(folder)
        classes = model.classes if len(model.classes) > 1 else ()
        columns, distinct = count_columns(classes), count_columns(classes, DISTINCT)
        as_spelt = {column: column for column in (*columns, *distinct)}
        table = read_table(path, expected=["image", "count"], renames=as_spelt)
        table.require("image")
        rows = without_copies(table.rows)
        if PLACED in rows and DISTINCT in rows and whole_photos:
            rows = rows.assign(labelled_area=rows["labelled_area"].where(rows[PLACED] == "", ""))
        elif PLACED in rows and DISTINCT in rows:
            rows, columns = rows[rows[PLACED] != COVERED], distinct
        table = Table(path, rows)
        predicted = np.column_stack([table.numbers(column) for column in columns])
        ok = np.isfinite(predicted).all(axis=1)
        if not ok.any():
            raise WildtallyError(f"no image in {path} was counted, so there is nothing to audit")
        places = places_in(table.rows)
        images = table.rows[ok].reindex(
            columns=[*PATH_COLUMNS, *places, "band_order"], fill_value=""
        )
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
            doubts=rows.loc[rows.reindex(columns=[DOUBT], fill_value="")[DOUBT] != "", places],
        )

    def is_complete(self, names: Sequence[str] | None = None) -> bool:
        """Whether the total is whole, or that of the survey with these `names`."""
        troubled = pd.concat([self.failures, self.doubts])
        return not (len(troubled) if names is None else (troubled == [*names]).all(axis=1).any())

    @cached_property
    def has_points(self) -> bool:
        """Whether the model gave a point for each animal, which detections.csv then holds."""
        is_there = (self.folder / DETECTIONS).is_file()
        if not (rules := TASK_RULES.get(_our_summary(self.folder).get("task", ""))):
            return is_there  # Counts from elsewhere state no task.
        if rules.finds_points and not is_there:
            raise WildtallyError(f"{self.folder} has lost its {DETECTIONS}: count again")
        return rules.finds_points

    @cached_property
    def inspections(self) -> list[Inspection]:
        return self._inspect(self.images, decode=self.decodes)

    def pixel_digests(self, rows: Sequence[int]) -> list[str]:
        """By which a model knows the images that it trained on."""
        known = {row: self.inspections[row].picture for row in rows}
        coded = [row for row, picture in known.items() if picture.startswith(CODED)]
        decoded = self._inspect(self.images.iloc[coded], decode=True)
        known.update(zip(coded, (one.picture for one in decoded), strict=True))
        return [known[row] for row in rows]

    def _inspect(self, images: pd.DataFrame, *, decode: bool) -> list[Inspection]:
        inspections = inspect_images(images, self.model.declared_bands, decode=decode)
        if problem := next((one.problem for one in inspections if one.problem), None):
            raise WildtallyError(f"{problem}. If the images have moved, count them again")
        return inspections

    @cached_property
    def image_keys(self) -> list[str]:
        """An image is known by its pixels and its mask, wherever it lies. Copies are numbered."""
        keys = pd.Series([digest_of(one.picture, one.area) for one in self.inspections])
        by_path = keys[self.images.sort_values("image", kind="stable").index]
        return [*(keys + "-" + by_path.groupby(by_path).cumcount().astype(str))[keys.index]]


def read_summary(folder: AnyPath) -> dict[str, Any]:
    return dict(read_json(folder / SUMMARY))


def require_count(folder: AnyPath) -> None:
    _require_whole(folder)
    if not (folder / COUNTS).is_file():
        raise WildtallyError(
            f"{folder} has no {COUNTS}: give the folder that `wildtally count --out` wrote"
        )


def count_columns(classes: tuple[str, ...], kind: str = "count") -> list[str]:
    return [kind, *(f"{kind}_{name}" for name in classes)]


def open_counted(counted: Counted, row: int) -> Image:
    image, pan, order = counted.images.loc[row, ["image", "pan", "band_order"]]
    files = ImageFiles(image, pan or None, band_order=listed_bands(order))
    return open_image(files, declared=counted.model.declared_bands)
