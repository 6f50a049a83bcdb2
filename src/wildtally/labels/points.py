"""From a study's label files to checked points on its images, and who looked at each."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from wildtally import progress
from wildtally.errors import WildtallyError
from wildtally.imagery.image import ImageFacts
from wildtally.labels.marks import PLACE_COLUMNS, tidy_names
from wildtally.labels.placement import UNKNOWN, named_images, onto_images, place
from wildtally.labels.readers.formats import read_marks
from wildtally.labels.readers.vectors import SHAPEFILE_PARTS
from wildtally.storage.listing import expand
from wildtally.storage.paths import AnyPath
from wildtally.storage.prefetch import fetched_ahead
from wildtally.storage.results import without_ours
from wildtally.study.settings import LabelSource

_PAIR = ["target", "observer"]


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


_MAX_FILES_NAMED = 10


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


def is_sidecar(path: AnyPath) -> bool:
    """A file that a program leaves beside the one that matters."""
    name = path.name.lower()
    return name.startswith("~$") or name.endswith(_SIDECARS)


def label_files(source: LabelSource) -> list[tuple[AnyPath, dict[str, str]]]:
    found = without_ours([pair for pair in expand(source.path) if not is_sidecar(pair[0])])
    if not found:
        raise WildtallyError(f"no label file matches {source.path}")
    return found
