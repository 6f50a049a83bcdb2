"""The image table of a drafted study: the folder's own if it has one, or else one made for it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from wildtally.datasets.catalog import COLUMNS, PATH_COLUMNS, SPLIT_NAMES, TABLE_SUFFIXES
from wildtally.errors import ImageError, StoreError, WildtallyError
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.imagery.opening import read_facts
from wildtally.labels.image_names import UNKNOWN, ImageNames
from wildtally.labels.marks import TEXT_COLUMNS
from wildtally.labels.point_tables import holds_marks
from wildtally.progress import track
from wildtally.storage.fetching import fetched_ahead
from wildtally.storage.patterns import resolve
from wildtally.storage.places import Place, path_in
from wildtally.storage.tables import read_table

_THEIR_NAMES = {
    "image": (*TEXT_COLUMNS["image"], "photo", "image_name", "path"),
    "count": ("count", "counts", "total", "label", "n"),
}
_BAND_SET = re.compile(r"(?<![a-z])(pan|ms|mul|multi)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class DraftedImages:
    rows: pd.DataFrame
    facts: dict[str, ImageFacts]
    file: Place | None
    """The user's own table."""
    is_usable: bool
    """A study can read that as it is, under these `columns`."""
    columns: dict[str, str]
    assumed: list[str]


@dataclass(frozen=True)
class _Table:
    path: Place
    rows: pd.DataFrame
    columns: dict[str, str]
    is_usable: bool


def draft_images(
    folder: Place, pictures: Sequence[Place], others: Sequence[Place]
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


def _as_image_table(path: Place, pictures: Sequence[Place]) -> _Table | None:
    found = read_table(path, expected=(*_THEIR_NAMES["image"], *COLUMNS)).rows
    if holds_marks(found.columns):
        return None
    if "label" in found and not found["label"].str.fullmatch(r"[\d.,]*").all():
        found = found.drop(columns="label")
    theirs = {
        ours: next((n for n in names if n in found), ours) for ours, names in _THEIR_NAMES.items()
    }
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


def _from_names(folder: Place, pictures: Sequence[Place], assumed: list[str]) -> pd.DataFrame:
    def scene(path: Place) -> str:
        return _BAND_SET.sub("", str(path_in(folder, path).with_suffix("")))

    def split(path: Place) -> str:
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
