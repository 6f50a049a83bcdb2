"""A survey's total, from its count folder and any audits, and a site's in a season."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist, fmean
from typing import Any, Literal

from scipy.special import bdtrc

from wildtally.counting.duplicates import copies_text
from wildtally.counting.folder import COUNTS
from wildtally.errors import StoreError, WildtallyError
from wildtally.inference.drift import FLAGGED_BY_CHANCE
from wildtally.recounts.audit import finished_estimate
from wildtally.recounts.estimator import TAIL, Interval
from wildtally.recounts.sheets import SHEET
from wildtally.recounts.units import PLAN as AUDIT_PLAN
from wildtally.reports.page import counted
from wildtally.seasons.archive import SurveyKey, natural
from wildtally.seasons.plan import FixedModel, SeasonPlan, Survey
from wildtally.seasons.store import SeasonStore
from wildtally.storage.digests import DigestMemo, digest_of
from wildtally.storage.files import to_json
from wildtally.storage.listing import is_file
from wildtally.storage.paths import AnyPath
from wildtally.study.settings import Combine
from wildtally.versions import STATISTICS_VERSION

Status = Literal["complete", "incomplete", "provisional", "waiting", "not counted", "missing"]
PHOTOS, GROUND = "sum over photos", "ground counted once"


@dataclass(frozen=True)
class Total:
    place: SurveyKey
    status: Status
    total: float | None = None
    """The model's own. None is not zero."""
    by_class: dict[str, float] = field(default_factory=dict)
    audited: Interval | None = None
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
    imagery_digest: str = ""
    counts: str = ""
    """A survey's count folder, from the folder of results."""
    notes: tuple[str, ...] = ()


def site_totals(surveys: Sequence[Total], combine: Combine) -> list[Total]:
    """One for every site in every season, whether or not it was surveyed then."""
    repeats: dict[SurveyKey, list[Total]] = {}
    for survey in surveys:
        repeats.setdefault(survey.place._replace(survey=""), []).append(survey)
    sites = sorted({place.site for place in repeats}, key=natural)
    seasons = every_season({place.season for place in repeats})
    return [
        _combine(place, repeats[place], combine) if place in repeats else Total(place, "missing")
        for place in (SurveyKey(site, season) for site in sites for season in seasons)
    ]


def every_season(seasons: set[str]) -> list[str]:
    """In order. Where they are years, one in which nothing was surveyed is a season too.

    >>> every_season({"2025", "2022", "2023"})
    ['2022', '2023', '2024', '2025']
    """
    if seasons and seasons <= set(map(str, range(1900, 2100))):
        return [str(year) for year in range(int(min(seasons)), int(max(seasons)) + 1)]
    return sorted(seasons, key=natural)


def _combine(place: SurveyKey, surveys: list[Total], combine: Combine) -> Total:
    counted = [survey for survey in surveys if survey.total is not None]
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
    areas = [survey.surveyed_m2 for survey in used if survey.surveyed_m2 is not None]
    intervals = [survey.audited for survey in counted if survey.audited]
    if 0 < len(intervals) < len(counted):
        partly = f"{len(intervals)} of {len(counted)} surveys are audited: the site needs them all"
        found = replace(found, notes=(*found.notes, partly))
    join = mean_interval if combine == "mean" else max_interval
    digests = sorted(survey.imagery_digest for survey in counted)
    return replace(
        found,
        total=fmean(survey.total or 0 for survey in used),
        by_class={name: fmean(one.by_class[name] for one in used) for name in used[0].by_class},
        audited=join(intervals) if len(intervals) == len(counted) else None,
        basis=PHOTOS if any(survey.basis == PHOTOS for survey in used) else used[0].basis,
        surveyed_m2=fmean(areas) if len(areas) == len(used) else None,
        imagery_digest=digest_of(digests) if len(digests) > 1 else digests[0],
    )


def _status(surveys: list[Total]) -> Status:
    statuses = {survey.status for survey in surveys}
    if "incomplete" in statuses:
        return "incomplete"
    if "complete" in statuses:
        return "complete" if len(statuses) == 1 else "provisional"
    return "not counted" if "not counted" in statuses else "waiting"


def mean_interval(intervals: Sequence[Interval]) -> Interval:
    """Audits are independent, so on each side their margins add as squares (Zou's MOVER)."""
    total, n = fmean(one.total for one in intervals), len(intervals)
    below = math.hypot(*(one.total - one.low for one in intervals)) / n
    above = math.hypot(*(one.high - one.total for one in intervals)) / n
    return Interval(total, total - below, total + above)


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


def survey_total(survey: Survey, plan: SeasonPlan, store: SeasonStore, memo: DigestMemo) -> Total:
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

    summary, notes = store.summary(folder), []
    if summary["failed"]:
        first = summary["failures"][0]["note"]
        notes.append(f"{summary['failed']:,} of {counted(survey.images, 'image')} failed: {first}")
    if doubts := summary.get("doubts"):
        notes.append(f"{counted(len(doubts), 'image')} in doubt: {doubts[0]['note']}")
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
    audited = _audited(folder, store.audits(survey), memo, notes) if has_total else None
    return Total(
        survey.place,
        "complete" if summary["complete"] else "incomplete",
        total=summary["total"],
        by_class=summary.get("by_class", {}) if has_total else {},
        audited=audited,
        basis=_basis(summary) if has_total else "",
        surveys=int(has_total),
        images=summary["images"],
        failed=summary["failed"],
        flagged=flagged if checked else None,
        drifted=drifted,
        surveyed_m2=summary["surveyed_m2"],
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


def _audited(
    folder: AnyPath, audits: list[AnyPath], memo: DigestMemo, notes: list[str]
) -> Interval | None:
    """By the finished audit with the most recounts. A spoilt sheet costs only its interval."""
    estimates, unused = [], []
    for audit in audits:
        try:
            if estimate := _estimate(folder, audit, memo):
                estimates.append(estimate)
            else:
                unused.append(f"the audit in {audit} lacks recounts, or is of other images")
        except StoreError:
            raise
        except WildtallyError as error:
            unused.append(f"an audit cannot be used: {error}")
    if not estimates:
        notes += unused
        return None
    best = max(estimates, key=lambda estimate: estimate["recounts"])
    notes += best["notes"]
    return Interval(best["total"], best["low"], best["high"])


def _estimate(folder: AnyPath, audit: AnyPath, memo: DigestMemo) -> Any:
    """Remembered while its files stay the same, because it reads all of a scene's detections."""
    files = [folder / COUNTS, audit / AUDIT_PLAN, audit / SHEET]
    return json.loads(
        memo.digest(
            [str(file) for file in files if is_file(file)],
            lambda: to_json(finished_estimate(folder, audit=audit)),
            settings="estimate",
            version=str(STATISTICS_VERSION),
        )
    )
