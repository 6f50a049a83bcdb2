"""The surveys that a study's `surveys` names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from posixpath import dirname
from typing import NamedTuple

import pandas as pd

from wildtally.datasets.catalog import Listed, as_rows, is_table, list_images
from wildtally.errors import WildtallyError
from wildtally.imagery.files import with_companions
from wildtally.imagery.formats import picture_name
from wildtally.imagery.image import ImageFiles
from wildtally.imagery.inventory import TWIN, UNMATCHED, Entry, Inventory, take_inventory
from wildtally.imagery.likeness import same_picture
from wildtally.labels.marks import PLACE_COLUMNS, tidy_names
from wildtally.reports.page import named
from wildtally.results import PassedOver
from wildtally.storage.digests import DigestMemo
from wildtally.storage.listing import Glob, snapshot
from wildtally.study.settings import Study

_EXAMPLE = '`surveys: "archive/{season}/{site}/{survey}/*.jpg"`'
_MISSED = (
    "is in the survey's folder, and `surveys` does not match it: widen the pattern, as in "
    "{survey}/**/*, or move the file away, or name the images in a table"
)


class SurveyKey(NamedTuple):
    site: str
    season: str
    survey: str = ""

    def __str__(self) -> str:
        return ", ".join(filter(None, self))


def natural(name: str) -> tuple[list[str | int], str]:
    """
    >>> sorted(["site 10", "Site 9", "007"], key=natural)
    ['007', 'Site 9', 'site 10']
    """
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


@dataclass(frozen=True)
class SurveyArchive:
    surveys: dict[SurveyKey, Listed]
    unread: list[str]
    """What failed above the surveys' folders, where whole surveys may lie unseen."""
    passed_over: list[PassedOver]


@snapshot()
def list_surveys(study: Study, *, season: str = "") -> SurveyArchive:
    """Every survey of every season. `season` must be among them."""
    if not (source := study.surveys):
        raise WildtallyError(f"the study does not say what to count: add a line like {_EXAMPLE}")
    in_table = is_table(source)
    if unknown := set(re.findall(r"\{(\w+)\}", "" if in_table else source)) - {*PLACE_COLUMNS}:
        raise WildtallyError(
            f"`surveys` has {{{min(unknown)}}}: it takes {{season}}, {{site}} and {{survey}}, "
            "and * for anything else"
        )
    if in_table:
        inventory = Inventory([])
        images = list_images(source, study.columns if source == study.images else {})
    else:
        inventory = _take_inventory(source)
        if not (placed := [one for one in inventory.imagery if _is_placed(one, source)]):
            raise WildtallyError(f"{inventory.imagery[0].path} {inventory.imagery[0].problem}")
        images = as_rows(placed)
    _require_places(images, in_table=in_table)
    _require_one_spelling(images)
    if season and season not in set(images["season"]):
        known = ", ".join(sorted(set(images["season"]), key=natural))
        raise WildtallyError(f"there is no season {season!r} in {source}; it has {known}")
    passed_over = _passed_over_by_survey(inventory)
    surveys = {
        SurveyKey(*names): Listed(
            rows.sort_values("image", kind="stable").reset_index(drop=True),
            Inventory(passed_over.get(names, [])).passed_over,
        )
        for names, rows in images.groupby(list(SurveyKey._fields))
    }
    return SurveyArchive(
        dict(sorted(surveys.items(), key=lambda item: [*map(natural, item[0])])),
        [f"{one.path} {one.problem}" for one in inventory.imagery if not _is_placed(one, source)],
        inventory.passed_over,
    )


def _is_placed(entry: Entry, source: str) -> bool:
    return len(entry.names) == len(set(re.findall(r"\{\w+\}", source))) or not entry.problem


def _passed_over_by_survey(inventory: Inventory) -> dict[tuple[str, ...], list[Entry]]:
    entries = [entry for entry in inventory.entries if entry.passed_over]
    names = [
        tidy_names(pd.Series([entry.names.get(column, "") for entry in entries]))
        for column in SurveyKey._fields
    ]
    grouped: dict[tuple[str, ...], list[Entry]] = {}
    for entry, *key in zip(entries, *names, strict=True):
        grouped.setdefault(tuple(key), []).append(entry)
    return grouped


def _take_inventory(source: str) -> Inventory:
    """Of all in the surveys' folders, since half a survey would read as a decline."""
    matched = take_inventory([source])
    glob = Glob.parse(source)
    if not (named := [depth for depth, part in enumerate(glob.parts, 1) if "{" in part]):
        return matched
    if named[-1] < len(glob.parts):
        wider = "/".join([*glob.parts[: named[-1]], "**/*"])
    else:  # The surveys share a folder.
        wider = re.sub(r"\.\w+$", ".*", glob.pattern)
    images = {entry.path: entry for entry in matched.imagery if not entry.problem}
    whole = take_inventory([f"{glob.root}/{wider}"]).entries
    rest = [entry for entry in whole if entry.path not in images]
    return Inventory([*images.values(), *_missed(rest, list(images.values()))])


def _missed(rest: Sequence[Entry], images: Sequence[Entry]) -> Iterator[Entry]:
    """An image that the pattern misses fails, unless it adds nothing to those that it matches."""
    # A pattern such as {season}/{site}/*.jpg also fits folders that are no part of the archive.
    seasons = {re.sub(r"\d", "0", one.names.get("season", "")) for one in images}
    sites = {one.names.get("site") for one in images} - {None}
    namesakes = {_name_in_survey(one): one for one in images}
    mosaics = (one.path for one in images if one.path.suffix.lower() == ".vrt")
    parts = {part.resolve() for mosaic in mosaics for part in with_companions(mosaic)}
    with DigestMemo() as memo:
        for entry in rest:
            season, site = entry.names.get("season"), entry.names.get("site")
            if entry.passed_over:
                yield entry
            elif season and re.sub(r"\d", "0", season) not in seasons and site not in sites:
                yield replace(entry, problem="", passed_over=UNMATCHED)
            elif entry.problem:
                yield entry
            elif entry.path.resolve() in parts:
                yield replace(entry, passed_over="a part of a mosaic")
            elif (twin := namesakes.get(_name_in_survey(entry))) and _are_one(entry, twin, memo):
                yield replace(entry, passed_over=TWIN)
            else:
                yield replace(entry, problem=_MISSED)


def _name_in_survey(entry: Entry) -> tuple[str, ...]:
    return *entry.names.values(), picture_name(entry.path.name)


def _are_one(one: Entry, other: Entry, memo: DigestMemo) -> bool:
    paths = [str(one.path), str(other.path)]
    answer = memo.digest(paths, lambda: str(same_picture(*map(ImageFiles, paths))), settings="same")
    return answer == str(True)


def _require_one_spelling(images: pd.DataFrame) -> None:
    """North beside north would be two sites, each of which is missing in some seasons."""
    for column, within in [("season", []), ("site", []), ("survey", ["season", "site"])]:
        names = images.drop_duplicates([*within, column])
        alike = names.groupby([*(names[one] for one in within), names[column].str.casefold()])
        first = alike[[column, "image"]].transform("first")
        for row in names.index[names[column] != first[column]][:1]:
            raise WildtallyError(
                f"the {column} {names.at[row, column]!r} of {names.at[row, 'image']} is "
                f"{first.at[row, column]!r} for {first.at[row, 'image']}: spell it one way"
            )


def _require_places(images: pd.DataFrame, *, in_table: bool) -> None:
    """Refuse whatever would add repeat surveys together, or take part of one for the whole."""
    if len(undated := images[images["season"] == ""]):
        first = undated.iloc[0]
        cure = "fill in the table's `season`" if in_table else f"name it, as in {_EXAMPLE}"
        raise WildtallyError(f"{first['origin'] or first['image']} has no season: {cure}")
    if len(unplaced := images[images["site"] == ""]) not in (0, len(images)):
        raise WildtallyError(f"{unplaced['origin'].iloc[0]} has no site, though other rows do")
    for (site, season), rows in images.groupby(["site", "season"]):
        unnamed = rows[rows["survey"] == ""]
        if 0 < len(unnamed) < len(rows):
            raise WildtallyError(
                f"{unnamed['origin'].iloc[0]} has no survey, though other rows of {named(site)} "
                f"in {season} do"
            )
        folders = sorted({dirname(image) for image in unnamed["image"][unnamed["refusal"] == ""]})
        if len(folders) > 1 and not in_table:
            raise WildtallyError(
                f"{folders[0]} and {folders[1]} would be added up as one survey. If they are sites "
                f"or repeat surveys, say so, as in {_EXAMPLE}. If they are parts of one survey, "
                "put them under one {survey} folder, and end the pattern in {survey}/**/*.jpg"
            )
