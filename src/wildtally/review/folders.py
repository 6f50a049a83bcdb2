"""What there is to do in a folder that is opened for review."""

from dataclasses import replace
from functools import partial

from wildtally.arguments import public
from wildtally.counting.folder import COUNTS, Counted
from wildtally.errors import WildtallyError, explain
from wildtally.labels.marks import places_in
from wildtally.progress import note
from wildtally.recounts.selection import PLAN, SheetPlan, read_plans
from wildtally.recounts.sheets import SHEET, UnfinishedAuditError
from wildtally.recounts.units import AuditPlan
from wildtally.review.corrections import Correcting
from wildtally.review.jobs import Job
from wildtally.review.recounts import Auditing, Refining
from wildtally.seasons.archive import SurveyKey
from wildtally.seasons.audit_plan import SeriesPlan, comparable_counts
from wildtally.seasons.store import SeasonStore
from wildtally.storage.paths import AnyPath, as_path


@public
def open_review(
    folder: str | AnyPath,
    *,
    detections: bool = False,
    observer: str | None = None,
    port: int | None = None,
    browser: bool = True,
) -> None:
    """Serve the page on which a count is seen, corrected and recounted, until interrupted.

    Args:
        folder: What `count` or `season` wrote, or the folder of a refinement's sheets.
        detections: Show the model's detections, although an audit waits for its blind recount.
        observer: Whose name the labels get. The default is your login.
        port: Where it listens, on loopback. The default is any that is free.
        browser: Whether to open the link, which is printed either way.

    Example:
        wildtally.count("elephant-seals", "survey", out="reviewed")
        wildtally.open_review("reviewed", browser=False)
    """
    job = job_in(as_path(folder).absolute(), detections=detections, observer=observer)
    from wildtally.review.server import serve  # A folder that is wrong is told so at once.

    serve(job, browser=browser, port=port)


def job_in(folder: AnyPath, *, detections: bool = False, observer: str | None = None) -> Job:
    """An audit comes first, since whoever has seen the detections cannot recount blind."""
    if (folder / COUNTS).is_file():
        counts = [Counted.load(folder)]
        plan = None if detections else AuditPlan.load(folder)
        plans = [(counts[0], plan)] if plan else []
    elif SeasonStore(folder).is_claimed:
        counts, plans = _season(SeasonStore(folder), with_audit=not detections)
    else:
        return _refining(folder, observer)
    correcting = partial(_correcting, folder, counts, observer)
    if not plans:
        return correcting()
    try:
        auditing = Auditing(folder, plans, observer, correcting)
    except UnfinishedAuditError as error:
        raise WildtallyError(f"{error}. Or see the count without it, with --detections") from None
    auditing.catch_up()
    return auditing


def _correcting(folder: AnyPath, counts: list[Counted], observer: str | None) -> Correcting:
    job = Correcting(folder, counts, observer)
    try:
        job.save()  # The folder may have been counted again.
    except (WildtallyError, OSError) as error:
        note(f"The corrected totals and labels are not up to date: {explain(error)}")
    return job


def _season(
    store: SeasonStore, *, with_audit: bool
) -> tuple[list[Counted], list[tuple[Counted, AuditPlan]]]:
    plan = store.latest_plan()
    counts = {
        folder: _at(Counted.load(folder), survey.place)
        for survey in plan.surveys
        if (folder := store.counts(survey, plan.model))
        if store.summary(folder)["total"] is not None
    }
    if not counts:
        raise WildtallyError(f"no survey in {store.root} is counted yet: run `season` again")
    series = SeriesPlan.load(store.root) if with_audit else None
    plans = [
        (counts[folder], own.plan)
        for survey, folder in (comparable_counts(plan, store) if series else ())
        if series and (own := series.of(survey))
    ]
    return list(counts.values()), plans


def _at(counted: Counted, place: SurveyKey) -> Counted:
    """With all of its survey's names, so that the surveys' totals make one table."""
    images, failures, doubts = (
        rows.drop(columns=places_in(rows)).assign(**place._asdict())
        for rows in (counted.images, counted.failures, counted.doubts)
    )
    return replace(counted, images=images, failures=failures, doubts=doubts)


def _refining(folder: AnyPath, observer: str | None) -> Refining:
    """One sheet, or those in a study's folder of them that are still open."""
    if (folder / PLAN).is_file() and (folder / SHEET).is_file():
        plans = {folder: SheetPlan.read(folder / PLAN, cure="restore it from a copy")}
    elif not (plans := read_plans(folder)):
        raise WildtallyError(
            f"{folder} has no {COUNTS}: give the folder that `count` or `season` wrote, "
            "or that of a sheet from `refine`"
        )
    first, last = None, None
    for sheet, plan in reversed(plans.items()):
        job = Refining(sheet, plan, observer, first)
        job.catch_up()
        first, last = first if job.is_finished else job, last or job
    assert last
    return first or last
