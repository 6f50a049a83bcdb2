"""One audit for a series: a sample of each survey, on the same ground where that is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median_high
from typing import Self

import numpy as np
from pydantic import BaseModel, Field
from scipy.spatial import KDTree

from wildtally.counting.folder import AUDIT, Counted
from wildtally.errors import WildtallyError
from wildtally.imagery.geo import Georeference, Points, reproject
from wildtally.imagery.image import ImageFacts
from wildtally.progress import note
from wildtally.recounts.planning import (
    HANDOUT_FILES,
    Design,
    Part,
    choose_design,
    cut_out,
    drawn_plan,
    hand_out,
    list_entries,
    new_plan,
)
from wildtally.recounts.sheets import SHEET, RecountSheet
from wildtally.recounts.units import LEAST_TILE_PX, PLAN, AuditPlan, Entry, TileGrid
from wildtally.results import AuditDraw
from wildtally.seasons.allocation import LEAST_RECOUNTS, allocate, shared_sizes, survey_weights
from wildtally.seasons.archive import SurveyKey
from wildtally.seasons.coverage import judge_coverage
from wildtally.seasons.plan import SeasonPlan, Survey
from wildtally.seasons.store import SeasonStore
from wildtally.storage.files import write_text
from wildtally.storage.formats import Stored
from wildtally.storage.leases import folder_lease
from wildtally.storage.ownership import require_replaceable
from wildtally.storage.paths import AnyPath

GOOD_START = 15
"""Recounts for each survey."""


class SurveyAudit(BaseModel):
    place: SurveyKey
    content: str
    subfolder: str
    plan: AuditPlan


class SeriesPlan(Stored):
    seed: int
    tile_px: int
    frames: dict[str, Georeference] = Field({})
    """By site, the image in whose pixels its tiles are laid out and its ground is named."""
    surveys: list[SurveyAudit] = Field([])

    @classmethod
    def load(cls, root: AnyPath) -> Self | None:
        try:
            return cls.read(root / PLAN, cure="restore it from a copy")
        except FileNotFoundError:
            return None

    @property
    def n(self) -> int:
        return sum(survey.plan.n for survey in self.surveys)

    def sheet_names(self) -> list[str]:
        return [name for survey in self.surveys for name in survey.plan.sheet_names()]

    def of(self, survey: Survey) -> SurveyAudit | None:
        """A survey that was renamed is known by its files, and one that has grown by its name."""
        found = [a for a in self.surveys if a.place == survey.place or a.content == survey.content]
        return max(
            found,
            key=lambda a: (a.content == survey.content, a.place == survey.place),
            default=None,
        )


@dataclass
class _Draft:
    survey: Survey
    counted: Counted
    earlier: SurveyAudit | None
    plan: AuditPlan
    kept: list[Entry]
    new: list[Entry]

    @property
    def entries(self) -> list[Entry]:
        return self.kept + self.new


def plan_series(root: AnyPath, *, n: int, seed: int | None, tile_px: int | None) -> AuditDraw:
    require_replaceable(root / AUDIT, HANDOUT_FILES)
    with folder_lease(root) as confirm:
        counts, earlier = _counts_to_audit(SeasonStore(root)), SeriesPlan.load(root)
        names = earlier.sheet_names() if earlier else []
        sheet = RecountSheet.read(root / SHEET, names, counts[0][1].classes)
        before = Design(earlier.seed, earlier.tile_px, earlier.n) if earlier else None
        design = choose_design(before, sheet, n, seed, tile_px)
        series = SeriesPlan(seed=design.seed, tile_px=design.tile_px)
        series = earlier if earlier and design is before else series

        drafts: list[_Draft] = []
        for survey, counted in counts:
            known = earlier.of(survey) if earlier else None
            # Two surveys of the same files must not share one's rows.
            known = None if any(known is other.earlier for other in drafts) else known
            plan = known.plan if known and series is earlier else new_plan(counted, design)
            keyed = plan.keyed(counted)
            kept, new = list_entries(keyed, plan, partial(_grid, series, survey.place.site))
            drafts.append(_Draft(survey, keyed, known, plan, kept, new))
        for site in dict.fromkeys(draft.survey.place.site for draft in drafts):
            _share_ground(
                [d for d in drafts if d.survey.place.site == site], series.frames.get(site)
            )

        parts, audits = [], []
        for draft, size in zip(drafts, _sample_sizes(drafts, n, sheet), strict=True):
            survey, counted, known = draft.survey, draft.counted, draft.earlier
            subfolder = known.subfolder if known else counted.folder.parent.name
            plan = drawn_plan(counted, draft.plan, draft.entries, size)
            parts.append(Part(counted, plan, known.plan if known else None, subfolder))
            cut_out(root, parts[-1], sheet)
            audits.append(
                SurveyAudit(
                    place=survey.place, content=survey.content, subfolder=subfolder, plan=plan
                )
            )
        # A survey that is away for now keeps its recounts for when it is back.
        away = [one for one in series.surveys if all(one is not d.earlier for d in drafts)]
        series.surveys = audits + away
        confirm()
        write_text(root / PLAN, series.model_dump_json())
        return hand_out(root, parts, names, confirm)


def comparable_counts(plan: SeasonPlan, store: SeasonStore) -> list[tuple[Survey, AnyPath]]:
    """Of the surveys that are counted in full and cover their site as usual."""
    usual = {place for place, one in judge_coverage(plan, store).items() if one.is_usual}
    folders = [(survey, store.counts(survey, plan.model)) for survey in plan.surveys]
    return [(survey, folder) for survey, folder in folders if folder and survey.place in usual]


def _counts_to_audit(store: SeasonStore) -> list[tuple[Survey, Counted]]:
    plan = store.latest_plan()
    if not (counts := comparable_counts(plan, store)):
        raise WildtallyError(f"no survey in {store.root} is counted in full: run `season` again")
    if left_out := len(plan.surveys) - len(counts):
        note(f"Surveys that are not complete, or of unusual coverage, are left out: {left_out}")
    return [(survey, Counted.load(folder)) for survey, folder in counts]


def _carried(xy: Points, source: Georeference, target: Georeference) -> Points:
    return target.to_pixels(reproject(source.to_map(xy), source=source.crs, target=target.crs))


def _grid(series: SeriesPlan, site: str, facts: ImageFacts) -> TileGrid:
    """A site's first georeferenced image lays out the tiles of all its others."""
    side = series.tile_px
    if (place := facts.georeference) is None:
        return TileGrid(side)
    frame = series.frames.setdefault(site, place)
    middle = _carried(np.array([[facts.width / 2, facts.height / 2]]), place, frame)
    corner, beside = _carried(middle // side * side + [[0, 0], [side, 0]], frame, place)
    step = float(np.hypot(*(beside - corner)))
    return (
        TileGrid(step, *corner.tolist()) if LEAST_TILE_PX / 2 <= step < np.inf else TileGrid(side)
    )


def _share_ground(drafts: Sequence[_Draft], frame: Georeference | None) -> None:
    """Give each new unit of a site the random number and the size of the ground that it lies on."""
    grounds = {entry.ground: entry for draft in drafts for entry in draft.kept}
    earlier_sizes = {name: entry.size for name, entry in grounds.items()}
    for draft in drafts:
        placed = [entry for entry in grounds.values() if entry.centre]
        nearest = KDTree([entry.centre for entry in placed]) if placed else None
        taken = {entry.ground for entry in draft.kept}
        facts = dict(zip(draft.counted.image_keys, draft.counted.inspections, strict=True))
        for index, entry in enumerate(draft.new):
            centre, reach = _centre(entry, facts[entry.unit.image_key].facts, frame)
            same = replace(entry, ground=entry.unit.key, centre=centre)
            if nearest and centre:
                distance, other = nearest.query(centre)
                # Within a survey, random numbers must be independent.
                if distance < reach and placed[other].ground not in taken:
                    same = placed[other]
            taken.add(same.ground)
            grounds.setdefault(same.ground, same)
            draft.new[index] = replace(
                entry, ground=same.ground, centre=centre, random_number=same.random_number
            )
    new = [entry for draft in drafts for entry in draft.new]
    own = np.array([entry.size for entry in new], float)
    sizes = iter(shared_sizes(own, [entry.ground for entry in new], earlier_sizes).tolist())
    for draft in drafts:
        draft.new = [replace(entry, size=next(sizes)) for entry in draft.new]


def _centre(
    entry: Entry, facts: ImageFacts | None, frame: Georeference | None
) -> tuple[tuple[float, float] | None, float]:
    """In the site's frame, with how far from it another unit's may be on the same ground."""
    if not (facts and facts.georeference and frame):
        return None, 0
    box = entry.unit.tile or facts.extent
    middle = np.array([[box.col + box.width / 2, box.row + box.height / 2]])
    x, y = _carried(middle, facts.georeference, frame)[0].tolist()
    reach = min(box.width, box.height) / 2 * facts.georeference.resolution_m / frame.resolution_m
    return (x, y) if np.isfinite(x + y) else None, reach


def _sample_sizes(drafts: Sequence[_Draft], n: int, sheet: RecountSheet) -> list[int]:
    """Once recounting has begun no sample shrinks, and a new survey is sampled as its site is."""
    places, units = [draft.survey.place for draft in drafts], [len(d.entries) for d in drafts]
    begun = {d.survey.place: d.plan.n for d in drafts if d.plan.n and sheet.written_in.any()}
    errors = [
        sum(one.size for one in d.entries) / (sum(one.predicted["count"] for one in d.entries) + 1)
        for d in drafts
    ]
    usual = median_high(begun.values()) if begun else LEAST_RECOUNTS
    least = [
        begun.get(place)
        or max((k for p, k in begun.items() if p.site == place.site), default=usual)
        for place in places
    ]
    sizes = allocate(n, survey_weights(places, np.array(errors)), least, units)
    if sum(sizes) > n and not begun:
        raise WildtallyError(
            f"{n} recounts are too few for {len(drafts)} surveys: give at least -n {sum(sizes)}. "
            f"A good start is {GOOD_START * len(drafts)}"
        )
    if sum(sizes) != n:
        why = "every image or tile" if sum(sizes) < n else "the earlier ones and any new survey's"
        note(f"The audit has {sum(sizes):,} recounts in all, which is {why}")
    return sizes
