"""The labels of a drafted study: which files, whose they are, and a radius to start from."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import CRS
from scipy.spatial import KDTree

from wildtally.datasets.catalog import TABLE_SUFFIXES
from wildtally.errors import StoreError, WildtallyError
from wildtally.evaluation.wording import counted
from wildtally.labels.formats import TOOL_SUFFIXES, read_marks
from wildtally.labels.marks import PLACE_COLUMNS, Marks
from wildtally.labels.reading import LabelledImage, read_labels
from wildtally.labels.vectors import VECTOR_SUFFIXES
from wildtally.progress import track
from wildtally.storage.fetching import fetched_ahead
from wildtally.storage.patterns import expand
from wildtally.storage.places import Place, path_in, place
from wildtally.study.label_source import LabelSource
from wildtally.surveys.drafts.images import DraftedImages

_SUFFIXES = {*TABLE_SUFFIXES, *TOOL_SUFFIXES, *VECTOR_SUFFIXES}
_AREA_WORDS = re.compile(r"mask|aoi|area|boundar|outline", re.IGNORECASE)
_RADIUS_RANGE_PX = (3, 50)

Entry = dict[str, str]


@dataclass(frozen=True)
class DraftedLabels:
    entries: list[Entry]
    radius: str
    assumed: list[str]


def draft_labels(folder: Place, images: DraftedImages, others: Sequence[Place]) -> DraftedLabels:
    by_suffix, unread = defaultdict(list), []
    files = [path for path in others if path.suffix.lower() in _SUFFIXES and path != images.file]
    for path in track(
        fetched_ahead(files, lambda path: [path]), "Reading labels", total=len(files)
    ):
        try:
            marks = read_marks(path)
        except StoreError:
            raise
        except WildtallyError:
            unread.append(str(path_in(folder, path)))
            continue
        is_area = marks.space == "map" and marks.rows["width"].notna().all()
        if not (is_area and _AREA_WORDS.search(str(path_in(folder, path)))):
            by_suffix[path.suffix.lower()].append(marks)
    assumed = (
        [f"These are not needed, or cannot be read as points: {_some(unread)}."] if unread else []
    )

    # The same labels often stand in two formats, and must not count twice.
    for suffix in sorted(
        by_suffix, key=lambda suffix: -sum(len(m.rows) for m in by_suffix[suffix])
    ):
        entries = [_entry(marks, images) for marks in by_suffix[suffix]]
        try:
            points = _points_by_file(entries, images)
        except StoreError:
            raise
        except WildtallyError as error:
            assumed.append(f"The {suffix} files are not used: {error}.")
            continue
        if points.empty:
            continue
        assumed.append(f"The labels are in {counted(len(entries), f'{suffix} file')}.")
        if rest := sorted(set(by_suffix) - {suffix}):
            assumed.append(f"The {' and '.join(rest)} files only repeat them, and are not used.")
        if any("crs" in entry for entry in entries):
            assumed.append("Labels that state no CRS are in that of the images.")
        if observers := _observers(points):
            entries = [
                {**entry, "observer": observers.get(entry["path"], "sole")} for entry in entries
            ]
            names = _some(sorted(set(observers.values())))
            assumed.append(f"Files that mark the same image are by different observers: {names}.")
        said_empty = images.rows["image"][images.rows["count"] == "0"]
        if n := len(set(images.facts) - {*points["image"], *said_empty}):
            assumed.append(
                f"Images without points ({n:,}) are unlabelled, unless a file says that they are "
                "empty. If they were all searched, add `missing_labels: empty`."
            )
        radius, basis = _radius(points, images)
        assumed.append(f"A detection within {radius} of a label is the same animal: {basis}.")
        return DraftedLabels(_as_pattern(folder, entries), radius, assumed)
    return DraftedLabels([], "", assumed)


def _entry(marks: Marks, images: DraftedImages) -> Entry:
    entry = {"path": str(marks.path)}
    if marks.space == "pixels" and (marks.rows["image"] == "").all() and len(images.facts) > 1:
        entry["image"] = marks.path.stem
    if marks.space == "map" and not marks.crs:
        places = (facts.georeference for facts in images.facts.values())
        if grid := next(filter(None, places), None):
            entry["crs"] = CRS(grid.crs).to_string()
    return entry


def _points_by_file(entries: Sequence[Entry], images: DraftedImages) -> pd.DataFrame:
    """The points on the images, with their file as the observer."""
    rows = images.rows.drop_duplicates("image")[["image", *PLACE_COLUMNS]].to_numpy()
    known = [LabelledImage(i, images.facts[i], *where) for i, *where in rows if i in images.facts]
    sources = [LabelSource.model_validate({**e, "observer": e["path"]}) for e in entries]
    return read_labels(sources, known).points


def _observers(points: pd.DataFrame) -> dict[str, str]:
    """For files that share an image, the words of their path that tell them apart."""
    names = {}
    for files in points.groupby("image")["observer"].unique():
        words = [re.findall(r"[^\W_]+", file) for file in files]
        shared = set(words[0]).intersection(*words)
        for file, own in zip(files, words, strict=True) if len(files) > 1 else ():
            names[file] = (
                "-".join(dict.fromkeys(w for w in own if w not in shared)) or Path(file).stem
            )
    return names


def _radius(points: pd.DataFrame, images: DraftedImages) -> tuple[str, str]:
    radius_px, basis = points["size_px"].median() / 2, "half the median size of the labels"
    if not radius_px >= 1:
        groups = (own[["x", "y"]].to_numpy() for _, own in points.groupby(["image", "observer"]))
        gaps = np.concatenate([KDTree(xy).query(xy, k=2)[0][:, 1] for xy in groups])
        radius_px = np.clip(np.quantile(gaps, 0.25, method="lower") / 2, *_RADIUS_RANGE_PX)
        basis = "a guess from their spacing, which should be about an animal's length"
    places = [facts.georeference for facts in images.facts.values()]
    metres = [grid.resolution_m for grid in places if grid]
    if len(metres) < len(places):
        return f"{radius_px:.0f} px", basis
    return f"{float(f'{radius_px * np.median(metres):.2g}'):g} m", basis


def _as_pattern(folder: Place, entries: list[Entry]) -> list[Entry]:
    """One glob, if there is one that stands for just these files."""
    paths = {place(entry["path"]) for entry in entries}
    keys = {frozenset(entry) - {"path"} for entry in entries}
    if len(entries) > 1 and keys in ({frozenset()}, {frozenset({"image"})}):
        first = min(paths, key=lambda path: str(path).split("/"))
        stem = "{image}" if "image" in entries[0] else "*"
        for parent, name in product((first.parent, folder / "**"), (first.stem, stem)):
            # Tables and JSON of our own will come to lie in the folder, and would match too.
            is_wide = name == stem and parent in (folder, folder / "**")
            if is_wide and first.suffix.lower() in (".csv", ".json"):
                continue
            pattern = str(parent / (name + first.suffix))
            if {path for path, _ in expand(pattern)} == paths:
                return [{"path": pattern}]
    return entries


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6:,} more" if len(names) > 6 else "")
