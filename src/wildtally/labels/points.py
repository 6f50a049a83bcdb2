"""From a study's label files to checked points on its images, and who looked at each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from wildtally.errors import WildtallyError
from wildtally.imagery.image import ImageFacts
from wildtally.labels.ambiguity import (
    in_their_space,
    lie_outside,
    on_upright_images,
    require_crs,
    require_inside,
)
from wildtally.labels.checked import checked_areas
from wildtally.labels.marks import CHECKED_AREA, PLACE_COLUMNS
from wildtally.labels.placement import ANY_IMAGE, UNKNOWN, named_images, place
from wildtally.labels.repeats import without_repeats
from wildtally.labels.sources import LabelSet, read_sources
from wildtally.storage.ownership import is_as_written
from wildtally.storage.paths import as_path
from wildtally.study.settings import LabelSource

_PAIR = ["target", "observer"]
_MAX_FILES_NAMED = 10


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
    pieces: pd.DataFrame
    """image, area and split, where only some ground was labelled or its split is given."""


@dataclass(frozen=True)
class Placed:
    files: pd.DataFrame
    rows: pd.DataFrame
    """A mark on an `image`, whose position is `target`. With no x, it says that none were found."""
    lost: pd.DataFrame
    """The marks that lie on no image."""


def read_labels(sources: Sequence[LabelSource], images: Sequence[LabelledImage]) -> Labels:
    """Read every source. What a source or its path says overrides the file's own columns."""
    labels, catalog = read_sources(sources), _catalog(images)
    for file in labels.files["file"]:
        if file.endswith("/detections.gpkg") and is_as_written(as_path(file)):
            raise WildtallyError(f"{file} holds only a model's guesses: correct it in a GIS first")
    require_one_spelling(labels.marks)
    placed = on_images(labels, images)
    rows, pieces = checked_areas(placed.rows)
    points, blank = rows[rows["x"].notna()], rows[rows["x"].isna()]

    warnings = about_lost(placed.lost)
    if len(placed.lost) and points.empty:
        raise WildtallyError(
            f"no label lies on any image, such as {catalog['image'].min()}. {warnings[0]}. "
            "Check the image names, the site and season, and the CRS of a vector file"
        )

    files = placed.files
    own = files[(files["named"] >= 0) & files["is_empty"]].rename(columns={"named": "target"})
    seen = pd.concat([part[["file", "target", "observer"]] for part in (rows, own)])
    seen = seen.drop_duplicates()
    looked = who_looked(files, seen, catalog)
    warnings += [*labels.warnings, *about_repeats(points), *doubtful_votes(seen, looked, catalog)]
    return Labels(
        points=points[["image", "x", "y", "observer", "class", "size_px"]].reset_index(drop=True),
        looked=looked.join(catalog, on="target")[["image", "observer"]].reset_index(drop=True),
        found_empty=frozenset(catalog["image"][[*blank["target"], *own["target"]]]),
        warnings=tuple(warnings),
        pieces=pieces,
    )


def on_images(labels: LabelSet, images: Sequence[LabelledImage]) -> Placed:
    catalog, facts = _catalog(images), [image.facts for image in images]
    labels = in_their_space(with_images_named(labels, catalog), facts)
    require_crs(labels.marks)
    labels = replace(labels, marks=_all_named(labels.marks, catalog))
    marks = on_upright_images(labels, facts)

    points = place(marks, catalog, facts)
    is_lost = ~marks.index.isin(points["mark"])
    require_inside(labels, marks, lie_outside(marks, facts) | (is_lost & (marks["crs"] != "")))
    found_none = (marks["named"] >= 0) & marks["x"].isna()
    blank = pd.DataFrame({"mark": marks.index[found_none], "target": marks["named"][found_none]})
    rows = pd.concat([points, blank], ignore_index=True)
    about = ["file", "origin", "entry", "row", "image", "observer", "class", CHECKED_AREA, "split"]
    rows = rows.join(marks[about], on="mark").join(catalog[PLACE_COLUMNS], on="target")
    require_one_season(rows)
    rows = without_repeats(labels, _own_files_first(rows, labels.files, catalog).assign(crs=""))
    rows = rows.assign(image=catalog["image"].array[rows["target"].to_numpy()])
    return Placed(labels.files, rows, marks[is_lost & ~found_none])


def with_images_named(labels: LabelSet, catalog: pd.DataFrame) -> LabelSet:
    """Give files and marks, in `named`, the position in `catalog` of any image that they name."""
    files, marks = (
        frame.assign(named=named_images(frame, catalog)) for frame in (labels.files, labels.marks)
    )
    return replace(labels, files=files, marks=marks)


def _catalog(images: Sequence[LabelledImage]) -> pd.DataFrame:
    return pd.DataFrame(
        [(image.image, image.site, image.season, image.survey) for image in images],
        columns=["image", *PLACE_COLUMNS],
        dtype="str",
    )


def _own_files_first(
    rows: pd.DataFrame, files: pd.DataFrame, catalog: pd.DataFrame
) -> pd.DataFrame:
    """Tiles overlap. One with a file on the map named after it takes nothing from another's."""
    if (files["space"] == "map").sum() < 2:
        return rows
    file, image = (
        names.str.replace(r".*/|\.[^.]*$", "", regex=True).to_numpy()[rows[position].to_numpy()]
        for names, position in [(files["file"], "origin"), (catalog["image"], "target")]
    )
    is_own = pd.Series(file == image, rows.index)
    is_served = is_own.groupby([rows["target"], rows["observer"]]).transform("any")
    is_on_map = (files["space"] == "map").to_numpy()[rows["origin"].to_numpy()]
    is_a_tiles = is_own.groupby(rows["origin"]).transform("any") & is_on_map
    return rows[is_own | ~(is_served & is_a_tiles)]


def _all_named(marks: pd.DataFrame, catalog: pd.DataFrame) -> pd.DataFrame:
    """Pixels that name no image are on the only one."""
    if not (unnamed := (marks["crs"] == "") & (marks["named"] == ANY_IMAGE)).any():
        return marks
    if len(catalog) > 1:
        raise WildtallyError(
            f"{marks['file'][unnamed].iloc[0]} does not say which image its points are on: add an "
            "`image` column or name one with `columns`, put {image} in the labels' path, or give "
            "`image:` beside it"
        )
    return marks.assign(
        named=marks["named"].mask(unnamed, 0),
        image=marks["image"].mask(unnamed, catalog["image"][0]),
    )


def who_looked(files: pd.DataFrame, seen: pd.DataFrame, images: pd.DataFrame) -> pd.DataFrame:
    """Pairs of target (an image's index) and observer.

    `files` holds what the study says of each file, and `seen` the file, target and observer of
    the rows that were placed. A file for an image speaks for that image, and one for a site for
    all of the site's images. Rows alone speak for those of their site that someone has marked,
    because the rest may be unlabelled. A file that lists its visits is taken at its word.
    """
    places = images[PLACE_COLUMNS].rename_axis("target").reset_index()
    parts = [seen]

    shared = files[(files["image"] == "") & ~files["lists_visits"]]
    visits = seen[(seen["observer"] != "") & seen["file"].isin(shared["file"])].merge(places)
    visits = visits[visits["site"] != ""][["file", "observer", *PLACE_COLUMNS]].drop_duplicates()
    for_sites = shared[shared["site"] != ""]
    whole_site = visits["file"].isin(for_sites["file"])
    parts.append(visits[whole_site].merge(places))
    parts.append(visits[~whole_site].merge(places[places["target"].isin(seen["target"])]))

    for _, file in for_sites[for_sites["is_empty"] & (for_sites["observer"] != "")].iterrows():
        there = places[places["site"] == file["site"]]
        for column in ("season", "survey"):
            there = there[there[column].isin([file[column], ""]) | (file[column] == "")]
        if there["season"].nunique() > 1:
            raise several_seasons(file["file"], there["season"])
        parts.append(there.assign(observer=file["observer"]))
    return pd.concat([part[_PAIR] for part in parts]).drop_duplicates().sort_values(_PAIR)


def several_seasons(where: str, seasons: pd.Series) -> WildtallyError:
    return WildtallyError(
        f"{where} could belong to the seasons {', '.join(sorted(set(seasons)))}: say which, with "
        "`season:` beside its `path`, {season} in the path, or an attribute named season"
    )


def doubtful_votes(seen: pd.DataFrame, looked: pd.DataFrame, images: pd.DataFrame) -> list[str]:
    """Warnings for the two cases in which files do not show who looked."""
    marking = seen.drop_duplicates(_PAIR)["target"].value_counts()
    voting = looked["target"].value_counts()[marking.index]
    site = images["site"][marking.index]
    outvoted = (2 * marking < voting).groupby(site).mean()
    warnings = [
        f"on most images of the site {name!r}, fewer than half of its observers marked anything. "
        "If they shared the images out, use `ground_truth: union`, or the rest will outvote them"
        for name in outvoted.index[outvoted > 0.5]
    ]
    partial = (site == "") & (voting < seen["observer"].nunique())
    if partial.any() and marking.max() > 1:
        warnings.append(
            f"{partial.sum()} images have no site, so an observer with no rows on them has no vote "
            "there. Give them a `site`, or add a row with blank x and y for 'looked, found none'"
        )
    return warnings


def require_one_spelling(marks: pd.DataFrame) -> None:
    """A slip of the shift key would otherwise add a voter, or a class."""
    for column in ("observer", "class"):
        firsts = marks.drop_duplicates(column)
        folded = firsts[column].str.normalize("NFKC").str.casefold()
        if (again := folded.duplicated()).any():
            slip, usual = firsts[again].iloc[0], firsts[folded == folded[again].iloc[0]].iloc[0]
            raise WildtallyError(
                f"{slip['file']}, row {slip['row']}: the {column} {slip[column]!r} is "
                f"{usual[column]!r} in {usual['file']}, row {usual['row']}; spell it one way"
            )


def require_one_season(placed: pd.DataFrame) -> None:
    seasons = placed.drop_duplicates(["mark", "season"])
    if len(twice := seasons[seasons.duplicated("mark")]):
        first = twice.iloc[0]
        where = f"{first['file']}, row {first['row']}"
        raise several_seasons(where, seasons["season"][seasons["mark"] == first["mark"]])


def about_lost(lost: pd.DataFrame) -> list[str]:
    unknown = lost["named"] == UNKNOWN
    return [
        *_by_file(lost[unknown], "{image!r} is not one of the study's images, and is left out"),
        *_by_file(
            lost[~unknown],
            "({x:.9g}, {y:.9g}) is outside every image that it could be on, and is left out",
        ),
    ]


def about_repeats(placed: pd.DataFrame) -> list[str]:
    repeated = placed[placed.duplicated(["target", "observer", "x", "y"])]
    surveys = placed.drop_duplicates(["mark", "survey"])
    return [
        *_by_file(repeated, "the same point stands twice, and counts as two animals"),
        *_by_file(
            surveys[surveys.duplicated("mark")].drop_duplicates("mark"),
            "the point is placed on several surveys; if it is from one, say which with `survey:`",
        ),
    ]


def _by_file(rows: pd.DataFrame, template: str) -> list[str]:
    """A line for each file, about the first of its `rows`."""
    counts = rows["file"].value_counts()
    lines = []
    for first in rows.drop_duplicates("file").head(_MAX_FILES_NAMED).to_dict("records"):
        more = f" ({counts[first['file']] - 1} more like it)" if counts[first["file"]] > 1 else ""
        lines.append(f"{first['file']}, row {first['row']}: {template.format(**first)}{more}")
    if len(counts) > _MAX_FILES_NAMED:
        lines[-1] += f"; the same holds in {len(counts) - _MAX_FILES_NAMED} more files"
    return lines
