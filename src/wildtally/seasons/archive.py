"""The surveys that a study's `surveys` names."""

import re
from posixpath import dirname
from typing import NamedTuple

import pandas as pd

from wildtally.datasets.catalog import is_table, list_images
from wildtally.errors import WildtallyError
from wildtally.labels.marks import PLACE_COLUMNS
from wildtally.reports.page import named
from wildtally.study.settings import Study

_EXAMPLE = '`surveys: "archive/{season}/{site}/{survey}/*.jpg"`'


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


def list_surveys(study: Study, *, season: str = "") -> dict[SurveyKey, pd.DataFrame]:
    """The image table of each survey of every season. `season` must be among them."""
    if not (source := study.surveys):
        raise WildtallyError(f"the study does not say what to count: add a line like {_EXAMPLE}")
    in_table = is_table(source)
    if unknown := set(re.findall(r"\{(\w+)\}", "" if in_table else source)) - {*PLACE_COLUMNS}:
        raise WildtallyError(
            f"`surveys` has {{{min(unknown)}}}: it takes {{season}}, {{site}} and {{survey}}, "
            "and * for anything else"
        )
    images = list_images(source, study.columns if source == study.images else {})
    _require_places(images, in_table=in_table)
    if season and season not in set(images["season"]):
        known = ", ".join(sorted(set(images["season"]), key=natural))
        raise WildtallyError(f"there is no season {season!r} in {source}; it has {known}")
    surveys = {
        SurveyKey(*names): rows.sort_values("image", kind="stable").reset_index(drop=True)
        for names, rows in images.groupby(list(SurveyKey._fields))
    }
    return dict(sorted(surveys.items(), key=lambda item: [*map(natural, item[0])]))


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
        folders = sorted({dirname(image) for image in unnamed["image"]})
        if len(folders) > 1 and not in_table:
            raise WildtallyError(
                f"{folders[0]} and {folders[1]} would be added up as one survey. If they are sites "
                f"or repeat surveys, say so, as in {_EXAMPLE}. If they are parts of one survey, "
                "put them under one {survey} folder, and end the pattern in {survey}/**/*.jpg"
            )
