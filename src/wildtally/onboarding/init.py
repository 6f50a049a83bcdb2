"""Drafting a first study from what a folder holds."""

import os
import re
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from wildtally.arguments import public
from wildtally.datasets.catalog import COLUMNS, TABLE_SUFFIXES
from wildtally.errors import ImageError, StoreError, WildtallyError
from wildtally.imagery.bands import NIR, RGB, is_placeholder
from wildtally.imagery.files import read_facts
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.imagery.inventory import Inventory, may_hold_pictures, take_inventory
from wildtally.labels.marks import SPLIT_NAMES, TEXT_COLUMNS
from wildtally.labels.placement import UNKNOWN, ImageNames
from wildtally.labels.readers import is_companion
from wildtally.labels.readers.tables import holds_marks
from wildtally.onboarding.label_drafts import (
    SOURCE_PHOTO,
    dot_masks_among,
    draft_labels,
    source_photos,
)
from wildtally.progress import track
from wildtally.reports.passed_over import passed_over_text
from wildtally.results import StudyDraft
from wildtally.storage.files import write_text
from wildtally.storage.listing import resolve, seen_from
from wildtally.storage.paths import AnyPath, as_path, path_in
from wildtally.storage.prefetch import fetched_ahead
from wildtally.storage.tables import read_table, write_table
from wildtally.study.inputs import PATH_COLUMNS

_THEIR_NAMES = {
    "image": (*TEXT_COLUMNS["image"], "photo", "image_name", "path"),
    "count": ("count", "counts", "total", "label", "n"),
}
_MOST_FAILURES = 5
_ROBOFLOW_COPY = r"([^/]+)\.rf\.[0-9a-f]{32}\.\w+$"
_BAND_SET = re.compile(r"(?<![a-z])(pan|ms|mul|multi)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class DraftedImages:
    rows: pd.DataFrame
    facts: dict[str, ImageFacts]
    file: AnyPath | None
    """The user's own table."""
    is_usable: bool
    """A study can read that as it is, under these `columns`."""
    columns: dict[str, str]
    assumed: list[str]


@dataclass(frozen=True)
class _Table:
    path: AnyPath
    rows: pd.DataFrame
    columns: dict[str, str]
    is_usable: bool


def draft_images(
    folder: AnyPath, pictures: Sequence[AnyPath], others: Sequence[AnyPath]
) -> DraftedImages:
    tables, assumed = [], []
    for path in others:
        try:
            if path.suffix.lower() in TABLE_SUFFIXES and (found := _as_image_table(path, pictures)):
                tables.append(found)
        except StoreError:
            raise
        except WildtallyError:
            continue  # Most files are not image tables.
    table = max(tables, key=lambda one: (one.rows["count"].any(), len(one.rows)), default=None)
    if table:
        rows = table.rows
        mapped = "".join(f", `{theirs}` is the {ours}" for ours, theirs in table.columns.items())
        assumed.append(f"{path_in(folder, table.path)} lists the images{mapped}.")
    else:
        rows = _from_names(folder, pictures, assumed)

    facts, fetched = {}, fetched_ahead(rows[["image", "pan"]].to_numpy(), list)
    for image, pan in track(fetched, "Reading images", total=len(rows)):
        with suppress(ImageError):  # `validate` names each of them, with its row.
            facts[image] = read_facts(ImageFiles(image, pan or None))
    if not facts:
        raise WildtallyError(f"no image in {folder} can be read, such as {rows['image'].iloc[0]}")
    if table and table.is_usable:
        return DraftedImages(rows, facts, table.path, True, table.columns, assumed)
    return DraftedImages(rows, facts, table.path if table else None, False, {}, assumed)


def _as_image_table(path: AnyPath, pictures: Sequence[AnyPath]) -> _Table | None:
    found = read_table(path, expected=(*_THEIR_NAMES["image"], *COLUMNS)).rows
    if holds_marks(found.columns):
        return None
    if "label" in found and not found["label"].str.fullmatch(r"[\d.,]*").all():
        found = found.drop(columns="label")
    theirs = {
        ours: next((n for n in names if n in found), ours) for ours, names in _THEIR_NAMES.items()
    }
    if "group" not in found:
        theirs["group"] = next(filter(SOURCE_PHOTO.fullmatch, found.columns), "group")
    columns = {ours: name for ours, name in theirs.items() if name != ours}
    rows = found.rename(columns={name: ours for ours, name in columns.items()})
    rows = rows.reindex(columns=COLUMNS, fill_value="").astype("str")
    names = [name for name in rows["image"].unique() if name]
    located = ImageNames([str(picture) for picture in pictures]).find(names, path)
    known = {n: str(pictures[i]) for n, i in zip(names, located, strict=True) if i != UNKNOWN}
    if not known:
        return None
    is_usable = all(resolve(name, path.parent) == image for name, image in known.items())
    for column in PATH_COLUMNS:
        rows[column] = [known.get(n) or (n and resolve(n, path.parent)) for n in rows[column]]
    return _Table(path, rows, columns, is_usable)


def _from_names(folder: AnyPath, pictures: Sequence[AnyPath], assumed: list[str]) -> pd.DataFrame:
    def scene(path: AnyPath) -> str:
        return _BAND_SET.sub("", str(path_in(folder, path).with_suffix("")))

    def split(path: AnyPath) -> str:
        folders = path_in(folder, path).parent.parts
        return next((SPLIT_NAMES[f.lower()] for f in folders if SPLIT_NAMES.get(f.lower())), "")

    pans = {
        scene(p): p for p in pictures if "pan" in _BAND_SET.findall(str(path_in(folder, p)).lower())
    }
    colour = set(pictures) - set(pans.values())
    paired = {path: pans[scene(path)] for path in colour if scene(path) in pans}
    finer = set(paired.values())
    images = [path for path in pictures if path not in finer]
    rows = pd.DataFrame(
        [(str(path), str(paired.get(path, "")), split(path)) for path in images],
        columns=["image", "pan", "split"],
    )
    if paired:
        assumed.append(f"{len(paired):,} images go with the pan file of the same name.")
    if rows["split"].any():
        assumed.append("Folders called train, val and test hold the splits.")
    return rows.reindex(columns=COLUMNS, fill_value="").astype("str")


@public
def init(folder: str | AnyPath, *, out: str | AnyPath | None = None) -> StudyDraft:
    """Draft a study from what a folder holds. No file is replaced.

    Args:
        folder: Of images, with any label files.
        out: The folder for study.yaml. The default is `folder`.

    Returns:
        The path of the "study", and what was "assumed".

    Example:
        draft = wildtally.init("survey")
        print(draft["study"], draft["assumed"])
    """
    folder, home = _absolute(folder), _absolute(out or folder)
    path = home / "study.yaml"
    if not folder.is_dir():
        raise WildtallyError(f"{folder} is not a folder")
    if path.exists():
        raise WildtallyError(f"{path} exists already: remove it, or choose another folder for it")
    inventory = take_inventory([str(folder)])
    pictures = [entry.path for entry in inventory.imagery]
    others = [file for file in inventory.others if not is_companion(file)]

    masks = dot_masks_among(pictures)
    images = draft_images(folder, [one for one in pictures if one not in masks], others)
    files = [file for file in (*others, *sorted(masks, key=str)) if file != images.file]
    labels = draft_labels(folder, files, images.rows, images.facts)
    images = _grouped(images, source_photos(labels.tables, list(images.facts)))
    assumed = [*images.assumed, *labels.assumed, *_not_read(inventory)]
    own_table = images.file if images.is_usable else None
    table = own_table or _write_image_table(images, home, assumed)
    study: dict[str, Any] = {
        "name": re.sub(r"[^\w.-]+", "-", folder.name).strip("-.")[:100] or "survey",
        "task": "detection" if labels.entries else "regression",
        "images": seen_from(table, home),
        "columns": images.columns,
    }
    bands = next(iter(images.facts.values())).bands
    own = [band for band in bands if not (band == "pan" and images.rows["pan"].any())]
    if len(own) == 4 and is_placeholder(own[3]):
        study["bands"] = [*RGB, NIR]
        assumed.append("The four bands are red, green, blue and near infrared, in that order.")
    if labels.entries:
        entries = [{**e, "path": seen_from(e["path"], home)} for e in labels.entries]
        short = [entry if len(entry) > 1 else entry["path"] for entry in entries]
        study |= {"labels": short if len(short) > 1 else short[0], "match_radius": labels.radius}
        assumed.append("Positions are wanted. For counts alone, set `task: regression`.")
    elif not images.rows["count"].any():
        assumed.append(
            f"There are no labels yet. Mark the animals with `wildtally label {path.name}`, which "
            f"then completes this study, or fill in the `count` column of {table.name}."
        )
    if len(images.rows) > 1 and not images.rows["group"].any():
        assumed.append(
            "The images are independent. If some overlap or are cut from one photo, give them "
            f"the same `group` in {table.name}, or the test figures will flatter the model."
        )
    write_text(path, _as_yaml(study, assumed))
    return {
        "study": str(path),
        "task": study["task"],
        "images": len(images.rows),
        "has_labels": bool(labels.entries or images.rows["count"].any()),
        "assumed": assumed,
        "passed_over": inventory.passed_over,
    }


def _not_read(inventory: Inventory) -> list[str]:
    failures = [f"{one.path} {one.problem}." for one in inventory.imagery if one.problem]
    if (more := len(failures) - _MOST_FAILURES) > 0:
        failures[_MOST_FAILURES:] = [f"{more:,} more cannot be read, as `validate` will list."]
    passed_over = passed_over_text(
        [one for one in inventory.passed_over if may_hold_pictures(one["reason"])]
    )
    return failures + [f"These are not to be used: {passed_over}."] * bool(passed_over)


def _grouped(images: DraftedImages, photos: Mapping[str, str]) -> DraftedImages:
    """Tiles of one photo, and Roboflow's altered copies of one, must share a split."""
    rows = images.rows
    if rows["group"].any():
        return images
    group = rows["image"].map(lambda image: photos.get(image, ""))
    said = "Tiles of one source photo are a group."
    if not group.any():
        stem = rows["image"].str.extract(_ROBOFLOW_COPY)[0]
        # It alters only training images, so a name that stands in two splits is a namesake.
        group = (stem + ("-" + rows["split"]).where(rows["split"] != "", "")).fillna("")
        group = group.where(group.duplicated(keep=False), "")
        said = "Roboflow's altered copies of an image are a group."
    if not group.any():
        return images
    rows, assumed = rows.assign(group=group), [*images.assumed, said]
    placed = rows[(rows["group"] != "") & (rows["split"] != "")]
    if (torn := placed.groupby("group")["split"].nunique() > 1).any():
        rows = rows.assign(split="")
        assumed.append(
            f"The tiles of {torn.sum():,} photos, such as {torn.idxmax()}, lie in several splits, "
            "which would flatter the model. The splits are therefore drawn anew."
        )
    return replace(images, rows=rows, is_usable=False, columns={}, assumed=assumed)


def _absolute(path: str | AnyPath) -> AnyPath:
    found = as_path(path)
    return Path(os.path.abspath(found)) if isinstance(found, Path) else found  # noqa: PTH100


def _write_image_table(images: DraftedImages, home: AnyPath, assumed: list[str]) -> AnyPath:
    path = home / "images.csv"
    while path.exists():
        path = path.with_name(f"study-{path.name}")
    rows = images.rows.copy()
    for column in PATH_COLUMNS:
        rows[column] = [name and seen_from(name, home) for name in rows[column]]
    to_fill = ("count", "site", "group")
    write_table(path, rows[[name for name in rows if rows[name].any() or name in to_fill]])
    assumed.insert(0, f"Every image is to be used. {path.name} lists them; add later ones.")
    return path


def _as_yaml(study: dict[str, Any], assumed: list[str]) -> str:
    comments = [
        textwrap.fill(
            line if line.isprintable() else ascii(line),
            100,
            initial_indent="# - ",
            subsequent_indent="#   ",
        )
        for line in assumed
    ]
    settings = yaml.safe_dump(
        {key: value for key, value in study.items() if value}, sort_keys=False, allow_unicode=True
    )
    return "\n".join(["# Drafted by `wildtally init`. Check what it assumed:", *comments, settings])
