"""From what a user says about label files to one table of all their marks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from wildtally import progress
from wildtally.errors import WildtallyError
from wildtally.labels.marks import (
    AS_STORED,
    PLACE_COLUMNS,
    UPRIGHT,
    AmbiguousError,
    Marks,
    NotLabelsError,
    tidy_names,
)
from wildtally.labels.readers import is_companion, may_hold_labels, read_marks
from wildtally.labels.readers.yolo import DATASET_FILES
from wildtally.storage.copies import original
from wildtally.storage.listing import expand, is_file
from wildtally.storage.paths import AnyPath, as_path
from wildtally.storage.prefetch import fetched_ahead
from wildtally.storage.results import without_ours
from wildtally.storage.tables import ColumnError
from wildtally.study.loading import label_source
from wildtally.study.settings import LabelSource

# The `crs` of marks that are on the map, in a file that does not say how.
UNKNOWN_CRS = "unknown"
_STATED = ["image", "observer", *PLACE_COLUMNS]


@dataclass(frozen=True)
class LabelSet:
    """The marks of some files, each with what was said about its file."""

    files: pd.DataFrame
    """file, space, crs, is_empty, lists_visits, and the settings of its source."""
    marks: pd.DataFrame
    """The rows of `Marks`, with their `file`, its position `origin` in `files`, and a `crs` that
    is blank for pixels."""
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, read: Sequence[tuple[Marks, LabelSource]]) -> Self:
        """What a source says overrides the file's own columns."""
        files = pd.DataFrame([_about(marks, source) for marks, source in read])
        rows = pd.concat([marks.rows for marks, _ in read], ignore_index=True)
        rows = rows.astype(dict.fromkeys([*_STATED, "class"], "str"))
        origin = np.repeat(files.index, [len(marks.rows) for marks, _ in read])
        for key in _STATED:
            if files[key].any():
                stated = pd.Series(files[key].array[origin])
                rows[key] = stated.where(stated != "", rows[key])
        for frame in (files, rows):
            for key in frame.columns.intersection([*PLACE_COLUMNS, "observer", "class"]):
                frame[key] = tidy_names(frame[key])
        crs = files["crs"].replace("", UNKNOWN_CRS).where(files["space"] == "map", "")
        marks = rows.assign(origin=origin, file=files["file"].array[origin], crs=crs.array[origin])
        return cls(files, marks)

    @property
    def path(self) -> str:
        """As the user gave it."""
        return str(self.files["path"][0])

    @property
    def is_on_map(self) -> bool:
        return bool((self.files["space"] == "map").any())

    def assign(self, **columns: object) -> Self:
        return replace(self, marks=self.marks.assign(**columns))

    def setting(self, name: str, marks: pd.DataFrame) -> pd.Series:
        """For each of some of the marks."""
        return pd.Series(self.files[name].array[marks["origin"].to_numpy()], marks.index)


def read_sources(sources: Sequence[LabelSource], offers: Mapping[str, Any] = {}) -> LabelSet:
    """`offers` are settings for whichever files need them, and yield to a source's own."""
    found = {}
    for source in sources:
        for path, placeholders in label_files(source):
            stated = {key: getattr(source, key) or placeholders.get(key) for key in _STATED}
            # Two patterns may match one file, whose points must not count twice.
            found[path, *stated.values()] = path, source.model_copy(update=stated)
    folders = {source.path for source in sources if _folder(source)}
    read, passed_over = [], []
    fetched = fetched_ahead(found.values(), lambda entry: [entry[0]])
    for path, source in progress.track(fetched, "Reading labels", total=len(found)):
        try:
            read.append(_read(path, source, offers))
        except NotLabelsError:
            if source.path not in folders:
                raise
            passed_over.append(str(path))
    if not read:
        raise WildtallyError(f"no file in {sources[0].path} holds labels, such as {passed_over[0]}")
    warnings = [
        f"{len(passed_over):,} files hold no labels and are passed over, such as {first}"
        for first in passed_over[:1]
    ]
    return replace(LabelSet.of(read), warnings=tuple(warnings))


def given_sources(
    paths: Sequence[str | AnyPath], overrides: Sequence[str]
) -> tuple[list[LabelSource], dict[str, Any]]:
    """For a command with no study: a source for each path, and the offers.

    An override is KEY=VALUE for whichever files need it, or FILE:KEY=VALUE for one of the paths.
    """
    offered: list[str] = []
    own: dict[str, list[str]] = {str(as_path(path)): [] for path in paths}
    for override in overrides:
        file = override.partition("=")[0].rpartition(":")[0]
        meant = [path for path in own if file and f"/{path}".endswith(f"/{as_path(file)}")]
        if file and not meant:
            raise WildtallyError(f"{override!r} is for {file}, which is not one of the files")
        for settings in [own[path] for path in meant] or [offered]:
            settings.append(override.removeprefix(f"{file}:"))
    offers = label_source("", offered).model_dump(exclude_defaults=True, exclude={"path"})
    return [label_source(path, own[path]) for path in map(str, map(as_path, paths))], offers


def is_one_file(source: LabelSource) -> bool:
    return is_file(source.path) and not _folder(source)


def label_files(source: LabelSource) -> list[tuple[AnyPath, dict[str, str]]]:
    """Each with the values of the placeholders in the source's path."""
    if folder := _folder(source):
        found = [pair for pair in expand(f"{folder}/**/*") if may_hold_labels(pair[0])]
    else:
        found = [pair for pair in expand(source.path) if not is_companion(pair[0])]
    if not found:
        raise WildtallyError(f"no label file matches {source.path}")
    return without_ours(found)


def without_dot_masks(images: pd.DataFrame, sources: Sequence[LabelSource]) -> pd.DataFrame:
    """A folder of images may hold pictures that are their labels."""
    names, masks = images["image"].map(original), []
    listed = set(names)
    for source in sources:
        for path, _ in label_files(source):
            if original(str(path)) in listed:
                with suppress(NotLabelsError):
                    read_marks(path, source)
                    masks.append(original(str(path)))
    return images[~names.isin(masks)].reset_index(drop=True)


def _folder(source: LabelSource) -> AnyPath | None:
    path = as_path(source.path)
    if path.name in DATASET_FILES:
        return path.parent
    is_pattern = "*" in source.path or "{" in source.path
    return path if not is_pattern and path.is_dir() else None


def _read(
    path: AnyPath, source: LabelSource, offers: Mapping[str, Any]
) -> tuple[Marks, LabelSource]:
    offers = {key: value for key, value in offers.items() if not getattr(source, key)}

    def without(*keys: str) -> LabelSource:
        return source.model_copy(update={k: v for k, v in offers.items() if k not in keys})

    try:
        marks = read_marks(path, used := without("image"))
    except ColumnError:
        if not offers.keys() & {"columns", "layer"}:
            raise
        marks = read_marks(path, used := without("image", "columns", "layer"))
    except AmbiguousError:
        if "image" not in offers:
            raise
        marks = read_marks(path, used := without())
    if "image" in offers and not marks.rows["image"].any():
        used = used.model_copy(update={"image": offers["image"]})
    if source.orientation:
        shown = AS_STORED if source.orientation == "stored" else UPRIGHT
        marks = replace(marks, rows=marks.rows.assign(shown=shown))
    return marks, used


def _about(marks: Marks, source: LabelSource) -> dict[str, object]:
    settings = [*_STATED, "path", "orientation", "outside", "repeats"]
    return {
        "file": str(marks.path),
        "space": marks.space,
        "crs": (source.crs if marks.space == "unstated" else marks.crs) or "",
        "is_empty": marks.rows.empty,
        "lists_visits": marks.lists_visits,
        **{key: getattr(source, key) or "" for key in settings},
    }
