"""Taking back what people have filled in. A row that is blanked or deleted keeps its recount."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd

from wildtally.datasets.expectations import MAX_COUNT
from wildtally.datasets.recounts import Recount, read_recounts
from wildtally.errors import WildtallyError
from wildtally.storage.numbers import BLANKS
from wildtally.storage.places import Place
from wildtally.storage.tables import Table
from wildtally.surveys.audits.sheet import Sheet
from wildtally.surveys.refinement.plans import Plan
from wildtally.surveys.refinement.points import read_points
from wildtally.surveys.refinement.pool import Pool
from wildtally.surveys.refinement.sheets import COLUMNS

_YES = ("x", "yes", "y", "true", "1", "1.0", "unusable", "✓")
_NO = (*BLANKS, "no", "n", "false", "0", "0.0", "-")


def new_recounts(plans: Mapping[Place, Plan], pool: Pool) -> list[Recount]:
    """Those in the sheets that have not been recorded, or have been corrected since."""
    found = {
        recount.picture: recount
        for folder, plan in plans.items()
        for recount in read_sheet(folder, plan, pool)
    }
    known = read_recounts(pool.study)
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return [
        recount.model_copy(update={"taken": now})
        for picture, recount in found.items()
        if picture not in known or known[picture].model_copy(update={"taken": ""}) != recount
    ]


def read_sheet(folder: Place, plan: Plan, pool: Pool) -> Iterator[Recount]:
    sheet = Sheet.read(folder, plan.names, ())
    table = Table(sheet.table.path, sheet.table.rows.reindex(columns=COLUMNS, fill_value=""))
    unusable = _unusable(table)
    sheet = replace(sheet, table=Table(table.path, table.rows[~unusable]))
    stray = (sheet.names == "") & (table.rows["image"] != "")
    stray &= unusable | table.rows["count"].str.contains(r"\d")
    # A row of totals is the one row that may stand beside ours.
    stray &= ~table.rows["image"].str.lower().str.match(r"(grand )?(total|sum)\b")
    table.refuse("image", stray, "is not one of this sheet's pictures: correct its name")
    counts = replace(sheet, names=sheet.names[~unusable]).recounts()["count"]
    typed = sheet.names.map(counts).astype(float)
    table.refuse("count", typed > MAX_COUNT, "is too high")
    table.refuse("count", typed % 1 > 0, "is not a whole number")

    refused = set(sheet.names[unusable])
    remarks = table.rows.groupby(sheet.names)[["counted_by", "note"]].max().to_dict("index")
    points = read_points(folder, plan, pool) if pool.study.task == "detection" else None
    for name, request in zip(plan.names, plan.requests, strict=True):
        facts = {**dict(request), **remarks.get(name, {}), "model_uri": plan.model_uri}
        blank = Recount(**facts, sheet=folder.name, outcome="unusable")
        count, marks = counts.get(name), (points or {}).get(name, ())
        if name in refused:
            yield blank
        elif marks and count not in (None, len(marks)):
            raise WildtallyError(
                f"{table.path}: {name} has a count of {count:g} and {len(marks)} points. "
                "Correct one of them, or leave the count blank"
            )
        elif marks or count == 0 or (count is not None and points is None):
            counted = {"outcome": "counted", "count": len(marks) or int(count), "points": marks}
            yield blank.model_copy(update=counted)


def _unusable(table: Table) -> pd.Series:
    marks = table.rows["unusable"].str.lower()
    table.refuse("unusable", ~marks.isin([*_YES, *_NO]), "should be x or blank: say why under note")
    return marks.isin(_YES) | (table.rows["count"].str.lower() == "unusable")
