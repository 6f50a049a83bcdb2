"""From a study's label files to points on its images."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from wildtally import progress
from wildtally.errors import WildtallyError
from wildtally.imagery.image import ImageFacts
from wildtally.labels.checking import (
    about_lost,
    about_repeats,
    require_one_season,
    require_one_spelling,
)
from wildtally.labels.formats import read_marks
from wildtally.labels.frames import onto_images
from wildtally.labels.looking import doubtful_votes, who_looked
from wildtally.labels.marks import PLACE_COLUMNS, tidy_names
from wildtally.labels.placing import named_images, place
from wildtally.labels.vectors import SHAPEFILE_PARTS
from wildtally.storage.fetching import fetched_ahead
from wildtally.storage.patterns import expand
from wildtally.storage.places import Place
from wildtally.storage.results import without_ours
from wildtally.study.label_source import LabelSource

_STATED = ["image", "observer", *PLACE_COLUMNS]
_SIDECARS = (*SHAPEFILE_PARTS, ".shp.xml", ".aux.xml", "thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class LabelledImage:
    image: str
    facts: ImageFacts
    site: str = ""
    season: str = ""
    survey: str = ""


@dataclass(frozen=True)
class Labels:
    points: pd.DataFrame
    """image, x, y, observer, class and size_px (NaN unless the label was a box or a polygon)."""
    looked: pd.DataFrame
    """image and observer: who has a vote where."""
    found_empty: frozenset[str]
    """Images of which a file says that someone looked and found none."""
    warnings: tuple[str, ...]


def read_labels(sources: Sequence[LabelSource], images: Sequence[LabelledImage]) -> Labels:
    """Read every source. What a source or its path says overrides the file's own columns."""
    catalog = pd.DataFrame(
        [(image.image, image.site, image.season, image.survey) for image in images],
        columns=["image", *PLACE_COLUMNS],
        dtype="str",
    )
    files, marks = read_named(sources, catalog)

    facts = [image.facts for image in images]
    placed = place(onto_images(marks, facts), catalog, facts)
    placed = placed.join(marks[["file", "row", "observer", "class"]], on="mark")
    placed = placed.join(catalog, on="target")
    require_one_season(placed)

    found_none = (marks["named"] >= 0) & marks["x"].isna()
    lost = marks[~marks.index.isin(placed["mark"]) & ~found_none]
    warnings = about_lost(lost)
    if len(lost) and placed.empty:
        raise WildtallyError(
            f"no label lies on any image, such as {catalog['image'].min()}. {warnings[0]}. "
            "Check the image names, the site and season, and the CRS of a vector file"
        )

    blank = marks[found_none].rename(columns={"named": "target"})
    own = files[(files["named"] >= 0) & files["is_empty"]].rename(columns={"named": "target"})
    seen = pd.concat([part[["file", "target", "observer"]] for part in (placed, blank, own)])
    seen = seen.drop_duplicates()
    looked = who_looked(files, seen, catalog)
    warnings += about_repeats(placed) + doubtful_votes(seen, looked, catalog)
    return Labels(
        points=placed[["image", "x", "y", "observer", "class", "size_px"]],
        looked=looked.join(catalog, on="target")[["image", "observer"]].reset_index(drop=True),
        found_empty=frozenset(catalog["image"][[*blank["target"], *own["target"]]]),
        warnings=tuple(warnings),
    )


def read_named(
    sources: Sequence[LabelSource], catalog: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The files and their marks, with the position in `catalog` of any image `named` by each."""
    files, marks = _read_files(sources, catalog["image"])
    require_one_spelling(marks)
    files["named"], marks["named"] = named_images(files, catalog), named_images(marks, catalog)
    return files, marks


def _read_files(
    sources: Sequence[LabelSource], images: pd.Series
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """What the study says of each file, and all of their rows."""
    found = {}
    for source in sources:
        for path, placeholders in label_files(source):
            stated = {key: getattr(source, key) or placeholders.get(key, "") for key in _STATED}
            # Two patterns may match one file, whose points must not count twice.
            found[path, *stated.values()] = source, path, stated
    files, parts = [], []
    fetched = fetched_ahead(found.values(), lambda entry: [entry[1]])
    for source, path, stated in progress.track(fetched, "Reading labels", total=len(found)):
        marks = read_marks(path, crs=source.crs, header=source.header, columns=source.columns)
        in_pixels = marks.space == "pixels"
        if in_pixels and not stated["image"] and (marks.rows["image"] == "").any():
            if len(images) > 1:
                raise WildtallyError(
                    f"{path} does not say which image its points are on: add an `image` column, "
                    "put {image} in the labels' path, or give `image:` beside it"
                )
            stated["image"] = images[0]
        crs = "" if in_pixels or marks.rows.empty else marks.known_crs()
        traits = {"is_empty": marks.rows.empty, "lists_visits": marks.lists_visits}
        files.append({"file": str(path), "crs": crs, **traits, **stated})
        parts.append(marks.rows)

    said = pd.DataFrame(files)
    rows = pd.concat(parts, ignore_index=True).astype(dict.fromkeys([*_STATED, "class"], "str"))
    by_row = said.loc[said.index.repeat([len(part) for part in parts])].reset_index(drop=True)
    for key in _STATED:
        rows[key] = by_row[key].where(by_row[key] != "", rows[key])
    for frame in (said, rows):
        for key in frame.columns.intersection([*PLACE_COLUMNS, "observer", "class"]):
            frame[key] = tidy_names(frame[key])
    return said, rows.join(by_row[["file", "crs"]])


def is_sidecar(path: Place) -> bool:
    """A file that a program leaves beside the one that matters."""
    name = path.name.lower()
    return name.startswith("~$") or name.endswith(_SIDECARS)


def label_files(source: LabelSource) -> list[tuple[Place, dict[str, str]]]:
    found = without_ours([pair for pair in expand(source.path) if not is_sidecar(pair[0])])
    if not found:
        raise WildtallyError(f"no label file matches {source.path}")
    return found
