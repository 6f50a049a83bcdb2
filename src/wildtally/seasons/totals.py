"""A survey's total, from its count folder and any audits, and a site's in a season."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import NormalDist, fmean, multimode
from typing import Any, Literal

from scipy.special import bdtrc

from wildtally.counting.duplicates import copies_text
from wildtally.inference.drift import FLAGGED_BY_CHANCE
from wildtally.recounts.intervals import TAIL, Estimate, Interval
from wildtally.reports.page import counted
from wildtally.seasons.archive import SurveyKey, natural
from wildtally.seasons.audited import Audited, Figures
from wildtally.seasons.coverage import Coverage
from wildtally.seasons.plan import FixedModel, SeasonPlan, Survey
from wildtally.seasons.store import SeasonStore
from wildtally.storage.digests import digest_of
from wildtally.study.settings import Combine

Status = Literal[
    "complete",
    "incomplete",
    "unusual coverage",
    "provisional",
    "waiting",
    "not counted",
    "missing",
    "not due",
]
PHOTOS, GROUND = "sum over photos", "ground counted once"


@dataclass(frozen=True)
class Total:
    place: SurveyKey
    status: Status
    total: float | None = None
    """The model's own. None is not zero."""
    by_class: dict[str, float] = field(default_factory=dict)
    audited: Interval | None = None
    audit: Audited | None = None
    basis: str = ""
    surveys: int = 0
    """How many the total rests on."""
    images: int = 0
    failed: int = 0
    flagged: int | None = None
    """Images that are unlike the training imagery. None if none was checked."""
    drifted: bool = False
    """Whether those are more than chance would flag."""
    surveyed_m2: float | None = None
    common_total: float | None = None
    """On the ground that all the site's comparable surveys cover, where that is known."""
    common_m2: float | None = None
    imagery_digest: str = ""
    counts: str = ""
    """A survey's count folder, from the folder of results."""
    notes: tuple[str, ...] = ()

    @property
    def compared(self) -> float:
        """The model's figure to set beside another season's."""
        return self.total or 0 if self.common_total is None else self.common_total

    @property
    def density_per_km2(self) -> float | None:
        if self.total is None or not self.surveyed_m2:
            return None
        return self.total / self.surveyed_m2 * 1e6


def site_totals(surveys: Sequence[Total], combine: Combine) -> list[Total]:
    """One for every site in every season, whether or not it was surveyed then."""
    repeats: dict[SurveyKey, list[Total]] = {}
    for survey in surveys:
        repeats.setdefault(survey.place._replace(survey=""), []).append(survey)
    sites = sorted({place.site for place in repeats}, key=natural)
    seasons = every_season({place.season for place in repeats})
    surveyed = {site: {place.season for place in repeats if place.site == site} for site in sites}
    return [
        _combine(place, repeats[place], combine)
        if place in repeats
        else _absent(place, surveyed[place.site])
        for place in (SurveyKey(site, season) for site in sites for season in seasons)
    ]


def every_season(seasons: set[str]) -> list[str]:
    """In order. Where they are years, one that the usual rhythm would have had is a season too.

    >>> every_season({"2025", "2022", "2023"}), every_season({"2016", "2018", "2020", "2021"})
    (['2022', '2023', '2024', '2025'], ['2016', '2018', '2020', '2021'])
    """
    if len(seasons) < 2 or not seasons <= set(map(str, range(1900, 2100))):
        return sorted(seasons, key=natural)
    years = list(pairwise(sorted(map(int, seasons))))
    step = min(multimode(later - earlier for earlier, later in years))
    due = {year for first, last in years for year in range(first, last - step + 1, step)}
    return sorted(seasons | set(map(str, due)))


def _absent(place: SurveyKey, surveyed: set[str]) -> Total:
    """A site has a rhythm of its own once it has had three seasons."""
    is_due = len(surveyed) < 3 or place.season in every_season(surveyed)
    is_between = natural(min(surveyed)) < natural(place.season) < natural(max(surveyed))
    is_year = place.season.isdecimal() and len(place.season) == 4
    return Total(place, "not due" if is_year and is_between and not is_due else "missing")


def _combine(place: SurveyKey, surveys: list[Total], combine: Combine) -> Total:
    counted = [survey for survey in surveys if survey.total is not None]
    counted = [survey for survey in counted if survey.status != "unusual coverage"] or counted
    flagged = [survey.flagged for survey in surveys if survey.flagged is not None]
    found = Total(
        place,
        _status(surveys),
        surveys=len(counted),
        images=sum(survey.images for survey in surveys),
        failed=sum(survey.failed for survey in surveys),
        flagged=sum(flagged) if flagged else None,
        drifted=any(survey.drifted for survey in surveys),
        notes=tuple(
            f"{survey.place.survey}: {note}" if len(surveys) > 1 else note
            for survey in surveys
            for note in survey.notes
        ),
    )
    if not counted:
        return found
    used = counted if combine == "mean" else [max(counted, key=lambda one: one.total or 0)]
    audits = [survey.audit for survey in counted if survey.audit]
    audit = _joined(audits, combine) if len(audits) == len(counted) else None
    audited = audit.whole.interval() if audit else None
    if audit and combine == "max":
        audited = max_interval([one.whole.interval() for one in audits])
    if audits and not audit:
        partly = f"{len(audits)} of {len(counted)} surveys are audited: the site needs them all"
        found = replace(found, notes=(*found.notes, partly))
    digests = sorted(survey.imagery_digest for survey in counted)
    return replace(
        found,
        total=fmean(survey.total or 0 for survey in used),
        by_class={name: fmean(one.by_class[name] for one in used) for name in used[0].by_class},
        audited=audited,
        audit=audit,
        basis=PHOTOS if any(survey.basis == PHOTOS for survey in used) else used[0].basis,
        surveyed_m2=_mean([survey.surveyed_m2 for survey in used]),
        common_total=_mean([survey.common_total for survey in used]),
        common_m2=_mean([survey.common_m2 for survey in used]),
        imagery_digest=digest_of(digests) if len(digests) > 1 else digests[0],
    )


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None


def _status(surveys: list[Total]) -> Status:
    statuses = {survey.status for survey in surveys}
    if "unusual coverage" in statuses and not statuses & {"complete", "incomplete"}:
        return "unusual coverage"
    statuses.discard("unusual coverage")
    if "incomplete" in statuses:
        return "incomplete"
    if "complete" in statuses:
        return "complete" if len(statuses) == 1 else "provisional"
    return "not counted" if "not counted" in statuses else "waiting"


def _joined(audits: Sequence[Audited], combine: Combine) -> Audited:
    """Of a site's repeat surveys. Their errors add up where they lie on the same ground."""

    def join(estimates: list[Estimate]) -> Estimate:
        if combine == "max":
            return max(estimates, key=lambda one: one.total)
        return Estimate.sum((1 / len(estimates), one) for one in estimates)

    return Audited(
        join([one.whole for one in audits]),
        join([one.compared for one in audits]),
        recounts=sum(one.recounts for one in audits),
        units=sum(one.units for one in audits),
        notes=[],
    )


def max_interval(intervals: Sequence[Interval]) -> Interval:
    """Any of the lower limits could be too high, so they share one tail (Bonferroni)."""
    normal = NormalDist()
    widening = normal.inv_cdf(TAIL / len(intervals)) / normal.inv_cdf(TAIL)
    return Interval(
        max(one.total for one in intervals),
        max(0, *(one.total - widening * (one.total - one.low) for one in intervals)),
        max(one.high for one in intervals),
    )


# Some ordinary images are flagged too, so a survey has drifted only if that many are unlikely.
_UNLIKELY = 0.05


def survey_total(survey: Survey, plan: SeasonPlan, figures: Figures, coverage: Coverage) -> Total:
    store = figures.store
    folder = store.counts(survey, plan.model)
    if survey.waiting:
        return Total(survey.place, "waiting", images=survey.images, notes=(survey.waiting,))
    if not folder:
        why = (
            "its count did not finish, and the next run takes it up"
            if plan.covers(survey.place)
            else f"this model has not counted it, because the run was for {plan.season} alone"
        )
        return Total(survey.place, "not counted", images=survey.images, notes=(why,))

    summary, notes = store.summary(folder), [coverage.note] * bool(coverage.note)
    if summary["failed"]:
        first = summary["failures"][0]["note"]
        notes.append(f"{summary['failed']:,} of {counted(survey.images, 'image')} failed: {first}")
    if doubts := summary.get("doubts"):
        notes.append(f"{counted(len(doubts), 'image')} in doubt: {doubts[0]['note']}")
    if plan.model.unproven:
        notes.append("the model is unproven")
    if gaps := summary.get("overlap", {}).get("gaps"):
        notes.append(f"its photos leave {counted(gaps, 'gap')} between them")
    earlier = map(store.summary, store.counts_at(survey.place))
    if (most := max((one["images"] - one["failed"] for one in earlier), default=0)) > survey.images:
        notes.append(f"it has {counted(survey.images, 'image')}, and once had {most:,}")
    if copies := survey.copies + summary.get("copies", 0):
        notes.append(f"left out: {copies_text(copies)}")
    if warnings := summary["warnings"]:
        notes.append(f"{counted(len(warnings), 'warning')}, such as: {warnings[0]['note']}")
    flagged, checked = summary["flagged"], summary["drift"]["checked"]
    if drifted := bool(bdtrc(flagged - 1, checked, FLAGGED_BY_CHANCE) < _UNLIKELY):
        notes.append(f"{flagged:,} of {counted(checked, 'image')} are unlike the training imagery")
    has_total = summary["total"] is not None
    audit = figures.audited(survey, folder, coverage.common, notes) if has_total else None
    status: Status = "complete" if coverage.is_usual else "unusual coverage"
    common_total = common_m2 = None
    if share := coverage.common_share:
        common, common_m2 = coverage.common, share * summary["surveyed_m2"]
        common_total = figures.common_total(folder, common) if common else summary["total"]
    return Total(
        survey.place,
        status if summary["complete"] else "incomplete",
        total=summary["total"],
        by_class=summary.get("by_class", {}) if has_total else {},
        audited=audit.whole.interval() if audit else None,
        audit=audit,
        basis=_basis(summary) if has_total else "",
        surveys=int(has_total),
        images=summary["images"],
        failed=summary["failed"],
        flagged=flagged if checked else None,
        drifted=drifted,
        surveyed_m2=summary["surveyed_m2"],
        common_total=common_total,
        common_m2=common_m2,
        imagery_digest=survey.content,
        counts=store.name_of(folder),
        notes=tuple(notes),
    )


def _basis(summary: Mapping[str, Any]) -> str:
    is_linked = summary.get("overlap", {}).get("linked")
    return GROUND if is_linked or summary["surveyed_m2"] is not None else PHOTOS


def same_files_total(survey: Survey, model: FixedModel, store: SeasonStore) -> float | None:
    """What another model made of a survey's files, if it counted them all."""
    folder = store.complete_counts(survey, model)
    return float(store.summary(folder)["total"]) if folder else None
