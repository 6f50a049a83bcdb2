"""Like with like: which of a site's surveys can be compared, and on what ground."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from statistics import median_high

import shapely

from wildtally.reports.page import counted
from wildtally.seasons.archive import SurveyKey
from wildtally.seasons.ground import Polygon, SurveyGround
from wildtally.seasons.plan import SeasonPlan
from wildtally.seasons.store import Folder, SeasonStore

# The least share of the usual that is still like it. The number of photos varies more than ground.
_ALIKE_AREA, _ALIKE_IMAGES = 0.8, 2 / 3
_ALL_OF_IT = 0.999


@dataclass(frozen=True)
class CommonGround:
    """What all of a site's comparable surveys cover, for one that covers more."""

    outline: Polygon
    crs: str
    own: SurveyGround

    def in_images(self) -> list[Polygon]:
        return [image.within(self.outline, self.crs) for image in self.own.images]


@dataclass(frozen=True)
class Coverage:
    is_usual: bool = True
    note: str = ""
    common_share: float | None = None
    """Of the survey's ground. None where the site's common ground is not known."""
    common: CommonGround | None = None


def judge_coverage(plan: SeasonPlan, store: SeasonStore) -> dict[SurveyKey, Coverage]:
    """Of each survey that is counted in full."""
    sites: dict[str, dict[SurveyKey, Folder]] = {}
    for survey in plan.surveys:
        folder = None if survey.waiting else store.counts(survey, plan.model)
        if folder and store.summary(folder)["complete"]:
            sites.setdefault(survey.place.site, {})[survey.place] = folder
    judged: dict[SurveyKey, Coverage] = {}
    for folders in sites.values():
        judged |= _judge_site(folders, store, plan.include)
    return judged


def _judge_site(
    folders: Mapping[SurveyKey, Folder], store: SeasonStore, include: Collection[str]
) -> dict[SurveyKey, Coverage]:
    summaries = {place: store.summary(folder) for place, folder in folders.items()}
    areas = {place: summary["surveyed_m2"] for place, summary in summaries.items()}
    if all(areas.values()):
        unlike = {
            place: f"it covers {areas[place] / usual:.0%} of the site's usual area"
            for place, usual in _far_from_usual(areas, _ALIKE_AREA).items()
        }
    else:
        images = {place: one["images"] - one["copies"] for place, one in summaries.items()}
        unlike = {
            place: f"it has {counted(images[place], 'image')}, and the site usually has {usual:,}"
            for place, usual in _far_from_usual(images, _ALIKE_IMAGES).items()
        }
    grounds = {
        place: one for place, folder in folders.items() if (one := SurveyGround.load(folder))
    }
    crs = next((one.images[0].place.crs for one in grounds.values()), "")
    outlines = {place: one.outline(crs) for place, one in grounds.items()}
    unlike |= _elsewhere({place: one for place, one in outlines.items() if place not in unlike})

    judged = dict.fromkeys(folders, Coverage())
    for place, why in unlike.items():
        if str(place) in include:
            judged[place] = Coverage(note=f"{why}, and `season.include` keeps it in the trend")
        else:
            cure = f'to keep it in, add "{place}" to `season.include`'
            judged[place] = Coverage(False, f"{why}, so it is left out of the trend: {cure}")
    usual = [place for place, coverage in judged.items() if coverage.is_usual]
    if usual and outlines.keys() >= {*usual}:
        common = shapely.intersection_all([outlines[place] for place in usual])
        for place in usual if common.area else ():
            share = common.area / outlines[place].area
            part = CommonGround(common, crs, grounds[place]) if share < _ALL_OF_IT else None
            judged[place] = replace(judged[place], common_share=share if part else 1, common=part)
    return judged


def _far_from_usual(sizes: Mapping[SurveyKey, float], alike: float) -> dict[SurveyKey, float]:
    """With the usual size. Of two it is the larger, since flights are more often cut short."""
    usual = median_high(sizes.values())
    return {p: usual for p, size in sizes.items() if not alike * usual <= size <= usual / alike}


def _elsewhere(outlines: Mapping[SurveyKey, Polygon]) -> dict[SurveyKey, str]:
    """The usual ground is that of the survey which shares most with the others."""
    every = list(outlines.values())
    shared = [shapely.area(shapely.intersection(outline, every)) for outline in every]
    if not every or not every[usual := max(range(len(every)), key=lambda i: shared[i].sum())].area:
        return {}
    return {
        place: f"it covers {share:.0%} of the site's usual ground"
        for place, share in zip(outlines, shared[usual] / every[usual].area, strict=True)
        if share < _ALIKE_AREA
    }
