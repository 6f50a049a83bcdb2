"""An audit's filled sheet, as totals with intervals."""

import html
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self, cast

import numpy as np
import pandas as pd

from wildtally.counting.folder import AUDIT, Counted, count_columns
from wildtally.errors import WildtallyError, explain
from wildtally.labels.marks import places_in
from wildtally.recounts.checks import observer_error, wild_recounts
from wildtally.recounts.estimator import Estimator
from wildtally.recounts.intervals import Availability, Estimate, Interval
from wildtally.recounts.planning import planning_command
from wildtally.recounts.sampling import Values
from wildtally.recounts.sheets import SHEET, RecountSheet, UnfinishedAuditError
from wildtally.recounts.units import AuditPlan, predict_units
from wildtally.reports.page import counted as counted_text
from wildtally.results import AuditedSurvey, AuditedTotal, AuditEstimate, RecountToCheck
from wildtally.storage.files import write_json
from wildtally.storage.leases import folder_lease
from wildtally.storage.ownership import Output, amend, drafting, publish
from wildtally.storage.paths import AnyPath
from wildtally.storage.workspace import REPORT

ESTIMATE = Path(AUDIT, "estimate.json")


@dataclass(frozen=True)
class Audit:
    """A plan's recounts, beside a count of its images."""

    plan: AuditPlan
    rows: list[int]
    """The image of each unit, in the count."""
    estimators: list[Estimator]
    """Of the count, and then of each class if every recount gives them."""
    model_uri: str
    to_check: list[RecountToCheck]
    notes: list[str]

    @classmethod
    def fit(cls, counted: Counted, plan: AuditPlan, sheet: RecountSheet, *, n: int) -> Self:
        """`n` is the size of the whole sheet."""
        names, notes = [one.name for one in plan.drawn_cut_outs()], list[str]()
        planning = planning_command(sheet.table.path.parent, n)
        recounts, rows = sheet.recounts_of(names, planning), rows_of_units(counted, plan, planning)
        predicted, model_uri = _predictions(counted, plan, rows, notes)
        sample, columns = plan.sample(), recounts.shape[1] if np.isfinite(recounts).all() else 1
        estimators = [
            Estimator.fit(sample, predicted[:, k], recounts[:, k]) for k in range(columns)
        ]
        to_check = wild_recounts(sheet, names, recounts[:, 0], predicted[sample.drawn, 0])
        return cls(plan, rows, estimators, model_uri, to_check, notes)

    def estimate(self, shares: Values | None = None) -> Estimate:
        grounds = [entry.ground or entry.unit.key for entry in self.plan.drawn()]
        return self.estimators[0].estimate(shares, grounds)


def read_audit(home: AnyPath, counted: Counted) -> tuple[Audit, RecountSheet]:
    """The audit that was planned in the count folder `home`."""
    if (plan := AuditPlan.load(home)) is None:
        start = planning_command(home, 30)
        raise UnfinishedAuditError(f"{home} has no audit: start one with {start}")
    sheet = RecountSheet.read(home / SHEET, plan.sheet_names(), counted.classes)
    audit = Audit.fit(counted, plan, sheet, n=plan.n)
    audit.notes.extend(sheet.left_out([one.name for one in plan.drawn_cut_outs()]))
    return audit, sheet


def estimate_count(
    folder: AnyPath, home: AnyPath, *, precision: float, availability: Availability | None
) -> AuditEstimate:
    counted = Counted.load(folder)
    audit, sheet = read_audit(home, counted)
    plan, (overall, *by_class), notes = audit.plan, audit.estimators, audit.notes
    found = figures(total := overall.total(), availability)
    estimate: AuditEstimate = {
        "total": found["total"],
        "low": found["low"],
        "high": found["high"],
        "complete": counted.is_complete(),
        "failed": len(counted.failures),
        "model_total": round(float(counted.predicted[:, 0].sum()), 2),
        "model_uri": audit.model_uri,
        "recounts": plan.n,
        "units": len(plan.entries),
        "precision": round(total.margin / total.total, 4) if total.total else None,
        "wanted_precision": precision,
        "more_recounts": overall.recounts_for(precision) - plan.n,
        "to_check": audit.to_check,
        "observers": observer_error(sheet, counted.classes, notes),
        "notes": notes,
    }
    if "population" in found:
        estimate["population"] = found["population"]
    if places := places_in(counted.images):
        by_site = [
            {
                **dict(zip(places, names, strict=True)),
                **figures(overall.total(part), availability),
                "complete": counted.is_complete(names),
                "model_total": round(float(counted.predicted[images.index, 0].sum()), 2),
                "recounts": int(part[overall.sample.drawn].sum()),
            }
            for names, images in counted.images.groupby(places)
            if (part := np.isin(audit.rows, images.index)).any()
        ]
        estimate["by_site"] = cast(list[AuditedSurvey], by_site)
    if by_class:
        estimate["by_class"] = {
            name: figures(estimator.total(), availability)
            for name, estimator in zip(counted.classes, by_class, strict=True)
        }
    elif counted.classes:
        notes.append("There are no totals by class, because not every recount gives its classes")
    try:
        save_estimate(folder, estimate)
        head_report(folder, total, recounts=plan.n, is_complete=estimate["complete"])
    except (OSError, WildtallyError) as error:
        notes.append(f"The estimate could not be saved in {folder}: {explain(error)}")
    return estimate


def save_estimate(folder: AnyPath, estimate: object) -> None:
    with folder_lease(folder) as confirm, drafting(folder / ESTIMATE) as draft:
        write_json(draft / ESTIMATE.name, estimate)
        publish(draft, folder / AUDIT, Output("estimate"), confirm)


def figures(interval: Interval, availability: Availability | None) -> AuditedTotal:
    found = cast(AuditedTotal, interval.rounded())
    if availability:
        found["population"] = availability.population(interval).rounded()
    return found


def head_report(folder: AnyPath, total: Interval, *, recounts: int, is_complete: bool) -> None:
    """Put the audited total first in a count's report, which only counting can write afresh."""
    cells = [
        "Audited total" if is_complete else "Audited total (incomplete)",
        f"{total.total:,.0f}",
        f"95% interval: {total.limits_text}\nFrom {counted_text(recounts, 'recount')}.",
    ]
    headline = '<dl>\n<div id="audited"><dt>{}</dt><dd>{}</dd><dd>{}</dd></div>\n'.format(
        *map(html.escape, cells)
    )
    first = re.compile(r'<dl>\n(<div id="audited">.*?</div>\n)?', re.DOTALL)
    with folder_lease(folder):
        amend(folder, REPORT, lambda page: first.sub(lambda _: headline, page, count=1))


def rows_of_units(counted: Counted, plan: AuditPlan, planning: str) -> list[int]:
    """The count that the plan was drawn from is known without reading its images again."""
    is_same = counted.digest == plan.count_digest
    keys = plan.image_keys if is_same else plan.keyed(counted).image_keys
    if set(keys) != set(plan.image_keys):
        new, gone = set(keys) - set(plan.image_keys), set(plan.image_keys) - set(keys)
        raise UnfinishedAuditError(
            f"the audit was planned for other images or masks than {counted.folder} now counts "
            f"({len(new)} new, {len(gone)} gone). Run {planning} again: it keeps the recounts "
            "that it can use"
        )
    rows = {key: row for row, key in enumerate(keys)}
    return [rows[entry.unit.image_key] for entry in plan.entries]


def _predictions(
    counted: Counted, plan: AuditPlan, rows: list[int], notes: list[str]
) -> tuple[Values, str]:
    """A model that learnt from the recounts gets them right, which would hide its errors."""
    model = counted.model
    recounted = {picture for one in plan.drawn_cut_outs() for picture in one.pictures}
    if model.digest == plan.model_digest or recounted.isdisjoint(model.training_pictures):
        return predict_units(counted, [entry.unit for entry in plan.entries], rows), model.uri
    notes.append(
        f"{model.uri} trained on recounted images, so the estimate still rests on the "
        f"predictions of {plan.model_uri}"
    )
    planned = pd.DataFrame(entry.predicted for entry in plan.entries)
    return planned.reindex(columns=count_columns(counted.classes)).fillna(
        0
    ).to_numpy(), plan.model_uri
