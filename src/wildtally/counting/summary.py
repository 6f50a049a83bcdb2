"""The totals of a count, and whether they are whole."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from wildtally.counting.duplicates import without_copies
from wildtally.counting.folder import DISTINCT, DOUBT, PLACED
from wildtally.labels.marks import places_in


def summarise(counts: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    """From the rows of counts.csv. With an image that failed or is in doubt, it is incomplete."""
    counts = counts.assign(**{column: counts.get(column, "") for column in (PLACED, DOUBT)})
    summary = _totals(counts, classes)
    if places := places_in(counts):
        summary["by_survey"] = [
            {**dict(zip(places, names, strict=True)), **_totals(rows, classes)}
            for names, rows in counts.groupby(places)
        ]
    noted = counts[counts["note"] != ""]
    for key, status in [("failures", "failed"), ("warnings", "ok")]:
        summary[key] = noted[noted["status"] == status][["image", "note"]].to_dict("records")
    counts = without_copies(counts)
    doubts = counts[counts[DOUBT] != ""]
    summary["doubts"] = doubts[["image"]].assign(note=doubts[DOUBT]).to_dict("records")
    by_tags = counts[counts[PLACED] == "tags"]
    summary["overlap"] = {
        "linked": int((counts[PLACED] != "").sum()) - len(by_tags),
        "placed_by_tags": len(by_tags),
        "count_by_tags": round(float(by_tags[DISTINCT].sum()), 4) if len(by_tags) else 0,
    }
    summary["drift"] = {
        "checked": int(counts["drift_share"].notna().sum()),
        "images": counts[counts["drift"] != ""][["image", "drift", "drift_share"]].to_dict(
            "records"
        ),
    }
    return summary


def _totals(counts: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    distinct, failed = without_copies(counts), int((counts["status"] != "ok").sum())
    counted = distinct[distinct["status"] == "ok"]

    def total(column: str) -> float | None:
        """Where nothing could be counted there is no total, which is not a total of zero."""
        values = counted[column].astype(float)
        return None if values.empty or values.isna().any() else round(float(values.sum()), 4)

    once, in_doubt = DISTINCT if DISTINCT in counts else "count", int((counted[DOUBT] != "").sum())
    by_class = {name: total(f"{once}_{name}") for name in classes} if len(classes) > 1 else None
    return {
        "total": total(once),
        "sum_over_images": total("count"),
        "complete": not (failed or in_doubt),
        "images": len(counts),
        "failed": failed,
        "in_doubt": in_doubt,
        "copies": len(counts) - len(distinct),
        "flagged": int((distinct["drift"] != "").sum()),
        **({"by_class": by_class} if by_class else {}),
        "surveyed_m2": total("surveyed_m2"),
    }
