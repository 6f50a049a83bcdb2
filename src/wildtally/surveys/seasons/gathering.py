"""From the count folders of a plan's model, and any audits, to a total for each survey."""

import json
from typing import Any

from scipy.special import bdtrc

from wildtally.errors import StoreError, WildtallyError
from wildtally.evaluation.wording import counted
from wildtally.inference.drift import FLAGGED_BY_CHANCE
from wildtally.storage.digests import DigestMemo
from wildtally.storage.files import to_json
from wildtally.storage.listings import is_file
from wildtally.storage.places import Place
from wildtally.storage.results import COUNTS
from wildtally.surveys.audits.estimating import finished_estimate
from wildtally.surveys.audits.intervals import Interval
from wildtally.surveys.audits.plan import PLAN as AUDIT_PLAN
from wildtally.surveys.audits.sheet import SHEET
from wildtally.surveys.counts.copies import copies_text
from wildtally.surveys.seasons.plan import FixedModel, Plan, Survey
from wildtally.surveys.seasons.shelf import Shelf
from wildtally.surveys.seasons.totals import GROUND, PHOTOS, Total
from wildtally.versions import STATISTICS_VERSION

# Some ordinary images are flagged too, so a survey has drifted only if that many are unlikely.
_UNLIKELY = 0.05


def survey_total(survey: Survey, plan: Plan, shelf: Shelf, memo: DigestMemo) -> Total:
    folder = shelf.counts(survey, plan.model)
    if survey.waiting:
        return Total(survey.place, "waiting", images=survey.images, notes=(survey.waiting,))
    if not folder:
        why = (
            "its count did not finish, and the next run takes it up"
            if plan.covers(survey.place)
            else f"this model has not counted it, because the run was for {plan.season} alone"
        )
        return Total(survey.place, "not counted", images=survey.images, notes=(why,))

    summary, notes = shelf.summary(folder), []
    if summary["failed"]:
        first = summary["failures"][0]["note"]
        notes.append(f"{summary['failed']:,} of {counted(survey.images, 'image')} failed: {first}")
    earlier = map(shelf.summary, shelf.counts_at(survey.place))
    if (most := max((one["images"] - one["failed"] for one in earlier), default=0)) > survey.images:
        notes.append(f"it has {counted(survey.images, 'image')}, and once had {most:,}")
    if survey.copies:
        notes.append(f"left out: {copies_text(survey.copies)}")
    if warnings := summary["warnings"]:
        notes.append(f"{counted(len(warnings), 'warning')}, such as: {warnings[0]['note']}")
    flagged, checked = summary["flagged"], summary["drift"]["checked"]
    if drifted := bool(bdtrc(flagged - 1, checked, FLAGGED_BY_CHANCE) < _UNLIKELY):
        notes.append(f"{flagged:,} of {counted(checked, 'image')} are unlike the training imagery")
    has_total = summary["total"] is not None
    audited = _audited(folder, shelf.audits(survey), memo, notes) if has_total else None
    return Total(
        survey.place,
        "complete" if summary["complete"] else "incomplete",
        total=summary["total"],
        by_class=summary.get("by_class", {}) if has_total else {},
        audited=audited,
        basis=(PHOTOS if summary["surveyed_m2"] is None else GROUND) if has_total else "",
        surveys=int(has_total),
        images=summary["images"],
        failed=summary["failed"],
        flagged=flagged if checked else None,
        drifted=drifted,
        surveyed_m2=summary["surveyed_m2"],
        imagery_digest=survey.content,
        counts=shelf.name_of(folder),
        notes=tuple(notes),
    )


def same_files_total(survey: Survey, model: FixedModel, shelf: Shelf) -> float | None:
    """What another model made of a survey's files, if it counted them all."""
    folder = shelf.complete_counts(survey, model)
    return float(shelf.summary(folder)["total"]) if folder else None


def _audited(
    folder: Place, audits: list[Place], memo: DigestMemo, notes: list[str]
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


def _estimate(folder: Place, audit: Place, memo: DigestMemo) -> Any:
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
