"""From a filled recount sheet to totals with intervals."""

import shlex
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from wildtally.errors import WildtallyError
from wildtally.labels.marks import places_in
from wildtally.storage.places import Place, place
from wildtally.surveys.audits.availability import Availability
from wildtally.surveys.audits.estimator import Estimator
from wildtally.surveys.audits.intervals import Interval
from wildtally.surveys.audits.plan import Plan
from wildtally.surveys.audits.sampling import Values
from wildtally.surveys.audits.sheet import Sheet
from wildtally.surveys.audits.units import predict_units
from wildtally.surveys.counts.counted import Counted, count_columns

PRECISION = 0.1


class UnfinishedAuditError(WildtallyError):
    """These images have no audit yet, or it lacks recounts."""


def audit_estimate(
    folder: str | Place,
    *,
    precision: float = PRECISION,
    availability: tuple[float, float, float] | None = None,
    audit: str | Place | None = None,
) -> dict[str, Any]:
    """The true total of a count folder with its 95% interval: overall, by site and by class.

    `precision` is the wanted half-width as a share of the total. `availability` is the share of
    the population that can be seen, with its low and high limits. `audit` is the folder in which
    the audit was planned, if that is another count of the same images.
    """
    if not 0 < precision < 1:
        raise WildtallyError(f"the precision is a share, such as 0.1 for ±10%, not {precision:g}")
    factor = Availability(*availability) if availability else None
    home = place(audit or folder)
    counted, plan = Counted.load(place(folder)), Plan.load(home)
    if plan is None:
        raise UnfinishedAuditError(f"{home} has no audit: start one with {_planning(home, 30)}")
    notes: list[str] = []
    recounts = _recounts(home, plan, counted.classes, notes)
    rows = _rows_of_units(counted, plan)
    predicted, model_uri = _predictions(counted, plan, rows, notes)
    sample = plan.sample()
    overall = Estimator.fit(sample, predicted[:, 0], recounts[:, 0])

    def figures(interval: Interval) -> dict[str, Any]:
        population = {"population": _rounded(factor.population(interval))} if factor else {}
        return {**_rounded(interval), **population}

    total = overall.total()
    estimate = {
        **figures(total),
        "complete": len(counted.failures) == 0,
        "failed": len(counted.failures),
        "model_total": round(float(counted.predicted[:, 0].sum()), 2),
        "model_uri": model_uri,
        "recounts": plan.n,
        "units": len(plan.entries),
        "precision": round(total.margin / total.total, 4) if total.total else None,
        "wanted_precision": precision,
        "more_recounts": overall.recounts_for(precision) - plan.n,
    }
    if places := places_in(counted.images):
        estimate["by_site"] = [
            {
                **dict(zip(places, names, strict=True)),
                **figures(overall.total(part)),
                "complete": not (counted.failures == list(names)).all(axis=1).any(),
                "model_total": round(float(counted.predicted[images.index, 0].sum()), 2),
                "recounts": int(part[sample.drawn].sum()),
            }
            for names, images in counted.images.groupby(places)
            if (part := np.isin(rows, images.index)).any()
        ]
    if counted.classes and np.isfinite(recounts).all():
        estimate["by_class"] = {
            name: figures(Estimator.fit(sample, predicted[:, k], recounts[:, k]).total())
            for k, name in enumerate(counted.classes, start=1)
        }
    elif counted.classes:
        notes.append("There are no totals by class, because not every recount gives its classes")
    return {**estimate, "notes": notes}


def finished_estimate(folder: Place, *, audit: Place) -> dict[str, Any] | None:
    """`audit_estimate`, or None where `audit` holds no finished audit of just these images."""
    try:
        return audit_estimate(folder, audit=audit) if Plan.load(audit) else None
    except UnfinishedAuditError:
        return None


def _planning(home: Place, n: int) -> str:
    """
    >>> print(_planning(place("North beach"), 30))
    `wildtally audit plan 'North beach' -n 30`
    """
    return f"`wildtally audit plan {shlex.quote(str(home))} -n {n}`"


def _recounts(home: Place, plan: Plan, classes: tuple[str, ...], notes: list[str]) -> Values:
    sheet = Sheet.read(home, [cut_out.name for cut_out in plan.cut_outs.values()], classes)
    wanted = [plan.cut_outs[key].name for key in plan.drawn_keys()]
    recounts, path = sheet.recounts(), sheet.table.path
    if blank := sorted(set(wanted) - set(recounts.index)):
        lost = sorted(set(blank) - set(sheet.names))
        cure = (
            f"It has no row for {lost[0]}: {_planning(home, plan.n)} puts rows back"
            if lost
            else f"Fill in every row, with 0 where there is no animal, starting with {blank[0]}"
        )
        raise UnfinishedAuditError(f"{path} lacks {len(blank)} of its {plan.n} recounts. {cure}")
    if spare := int((sheet.written_in & ~sheet.names.isin(wanted)).sum()):
        notes.append(f"{path.name} has rows that are not in the sample and are left out: {spare}")
    values: Values = recounts.loc[wanted].to_numpy(float)
    return values


def _rows_of_units(counted: Counted, plan: Plan) -> list[int]:
    """The count that the plan was drawn from is known without reading its images again."""
    keys = plan.image_keys if counted.digest == plan.count_digest else counted.image_keys
    if set(keys) != set(plan.image_keys):
        new, gone = set(keys) - set(plan.image_keys), set(plan.image_keys) - set(keys)
        raise UnfinishedAuditError(
            f"the audit was planned for other images or masks than {counted.folder} now counts "
            f"({len(new)} new, {len(gone)} gone). Run `wildtally audit plan` with -n {plan.n} "
            "again: it keeps the recounts that it can use"
        )
    rows = {key: row for row, key in enumerate(keys)}
    return [rows[entry.unit.image_key] for entry in plan.entries]


def _predictions(
    counted: Counted, plan: Plan, rows: list[int], notes: list[str]
) -> tuple[Values, str]:
    """A model that learnt from the recounts gets them right, which would hide its errors."""
    model = counted.model
    recounted = {picture for key in plan.drawn_keys() for picture in plan.cut_outs[key].pictures}
    if model.digest == plan.model_digest or recounted.isdisjoint(model.training_pictures):
        units = [entry.unit for entry in plan.entries]
        return predict_units(counted, units, rows, plan.tile_px), model.uri
    notes.append(
        f"{model.uri} trained on recounted images, so the estimate still rests on the "
        f"predictions of {plan.model_uri}"
    )
    planned = pd.DataFrame(entry.predicted for entry in plan.entries)
    return planned.reindex(columns=count_columns(counted.classes)).fillna(
        0
    ).to_numpy(), plan.model_uri


def _rounded(interval: Interval) -> dict[str, float]:
    return {name: round(value, 2) for name, value in asdict(interval).items()}
