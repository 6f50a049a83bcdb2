"""Audits as a user asks for them: of one count, or of a whole series."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from wildtally.arguments import public
from wildtally.counting.folder import COUNTS, Counted
from wildtally.errors import WildtallyError, explain
from wildtally.recounts.audit import (
    Audit,
    estimate_count,
    figures,
    head_report,
    save_estimate,
)
from wildtally.recounts.checks import observer_error
from wildtally.recounts.intervals import Availability, recounts_to_narrow
from wildtally.recounts.planning import plan_count, planning_command
from wildtally.recounts.sheets import SHEET, RecountSheet, UnfinishedAuditError
from wildtally.recounts.units import LEAST_TILE_PX
from wildtally.results import AuditDraw, AuditedSurvey, AuditEstimate, SeriesEstimate
from wildtally.seasons.audit_plan import GOOD_START, SeriesPlan, comparable_counts, plan_series
from wildtally.seasons.store import SeasonStore
from wildtally.storage.files import read_json
from wildtally.storage.paths import AnyPath, as_path
from wildtally.storage.workspace import METRICS

PRECISION = 0.1


@public
def audit_plan(
    folder: str | AnyPath, *, n: int, seed: int | None = None, tile_px: int | None = None
) -> AuditDraw:
    """Draw images or tiles for a person to recount, and write their recount.csv and pictures.

    Args:
        folder: What `count` wrote, or what `season` wrote for one audit of all its surveys.
        n: The recounts in all. With more than before, an audit is extended and keeps its recounts.
        seed: Another seed draws another sample.
        tile_px: The side of the tiles that a scene is drawn by.

    Returns:
        Where the sheet and its pictures are, and how many rows it has.

    Example:
        wildtally.count("elephant-seals", "survey", out="audited")
        planned = wildtally.audit_plan("audited", n=10, seed=1)
        assert planned["to_recount"] == 10
    """
    folder = as_path(folder).absolute()
    if n < 1:
        raise WildtallyError(f"cannot recount {n} images: 30 is a good start")
    if tile_px is not None and tile_px < LEAST_TILE_PX:
        raise WildtallyError(f"a tile must be at least {LEAST_TILE_PX} px across")
    plan = plan_series if _is_series(folder) else plan_count
    return plan(folder, n=n, seed=seed, tile_px=tile_px)


@public
def audit_estimate(
    folder: str | AnyPath,
    *,
    precision: float = PRECISION,
    availability: tuple[float, float, float] | None = None,
    audit: str | AnyPath | None = None,
) -> AuditEstimate | SeriesEstimate:
    """The true totals with 95% intervals, from the recounts. For a series, each site's change too.

    Args:
        folder: The folder of `audit_plan`, once its recount.csv is filled in.
        precision: The wanted half-width, as a share of the total or of a change.
        availability: The share of the population that can be seen, then its 95% limits.
        audit: Where the audit was planned, if that is another count of the same images.

    Returns:
        What is also saved as audit/estimate.json.

    Example:
        import pandas as pd

        wildtally.count("elephant-seals", "survey", out="recounted")
        sheet = wildtally.audit_plan("recounted", n=4)["sheet"]
        pd.read_csv(sheet).assign(count=[3, 0, 7, 2]).to_csv(sheet, index=False)
        found = wildtally.audit_estimate("recounted")
        assert found["low"] <= found["total"] <= found["high"]
    """
    if not 0 < precision < 1:
        raise WildtallyError(f"the precision is a share, such as 0.1 for ±10%, not {precision:g}")
    folder, factor = as_path(folder), Availability(*availability) if availability else None
    if not _is_series(folder):
        home = as_path(audit or folder)
        return estimate_count(folder, home, precision=precision, availability=factor)
    if audit:
        raise WildtallyError(f"{folder} is a series, which has its own audit: leave out --audit")
    return _estimate_series(folder.absolute(), precision, factor)


def _is_series(folder: AnyPath) -> bool:
    return not (folder / COUNTS).is_file() and SeasonStore(folder).is_claimed


def _estimate_series(
    root: AnyPath, precision: float, availability: Availability | None
) -> SeriesEstimate:
    from wildtally.seasons.report import publish  # A single count's audit draws no figures.

    store = SeasonStore(root)
    plan = store.latest_plan()
    if (planned := SeriesPlan.load(root)) is None:
        start = planning_command(root, GOOD_START * len(plan.surveys))
        raise UnfinishedAuditError(f"{root} has no audit of its series: start one with {start}")
    classes = plan.model.classes if len(plan.model.classes) > 1 else ()
    sheet = RecountSheet.read(root / SHEET, planned.sheet_names(), classes)
    parts = [
        (survey.place, folder, own.plan)
        for survey, folder in comparable_counts(plan, store)
        if (own := planned.of(survey))
    ]
    wanted = [*dict.fromkeys(one.name for *_, own in parts for one in own.drawn_cut_outs())]
    sheet.recounts_of(wanted, planning_command(root, len(wanted)))
    audits = [
        Audit.fit(Counted.load(folder), own, sheet, n=len(wanted)) for _, folder, own in parts
    ]
    notes = [*sheet.left_out(wanted), *dict.fromkeys(it for one in audits for it in one.notes)]
    observers = observer_error(sheet, classes, notes)

    with TemporaryDirectory() as draft:
        run_id = read_json(store.series(plan.model) / METRICS)["run_id"]
        series = publish(plan, root, Path(draft), run_id=run_id)
    by_site = []
    for total in series.surveys:
        if total.audit and total.audited:
            is_complete, recounts = total.status != "incomplete", total.audit.recounts
            head_report(
                root / total.counts, total.audited, recounts=recounts, is_complete=is_complete
            )
            row = {"complete": is_complete, "model_total": total.total, "recounts": recounts}
            found = figures(total.audited, availability or plan.available)
            by_site.append({**total.place._asdict(), **found, **row})
        elif total.status == "complete":
            extend = planning_command(root, len(wanted))
            notes.append(f"{total.place} is not in the audit yet: {extend} adds it")
        else:
            notes.append(f"{total.place} is left out, since its status is {total.status}")
    margins = [
        (change["high"] - change["low"]) / 2 / change["ratio"]
        for change in series.changes
        if change["ratio"] and change["high"] and change["low"] is not None
    ]
    widest, units = max(margins, default=0), sum(len(own.entries) for *_, own in parts)
    failed = sum(total.failed for total in series.surveys)
    estimate: SeriesEstimate = {
        "by_site": cast(list[AuditedSurvey], by_site),
        "changes": series.changes,
        "trend": series.trend_with(availability or plan.available)[0],
        "complete": all(total.status != "incomplete" for total in series.surveys),
        "failed": failed,
        "model_uri": plan.model.uri,
        "recounts": len(wanted),
        "units": units,
        "precision": round(widest, 4) if margins else None,
        "wanted_precision": precision,
        "more_recounts": recounts_to_narrow(
            len(wanted), units, to=precision / (widest or precision)
        ),
        "to_check": sorted((it for one in audits for it in one.to_check), key=lambda it: it["row"]),
        "observers": observers,
        "notes": notes,
    }
    try:
        save_estimate(root, estimate)
    except (OSError, WildtallyError) as error:
        notes.append(f"The estimate could not be saved in {root}: {explain(error)}")
    return estimate
