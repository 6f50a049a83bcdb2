"""The totals of a count, and whether they are whole."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from wildtally.counting.duplicates import without_copies
from wildtally.labels.marks import places_in


def summarise(counts: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    """From the rows of counts.csv. A total with a failed image says that it is not complete."""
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

    by_class = {name: total(f"count_{name}") for name in classes} if len(classes) > 1 else None
    return {
        "total": total("count"),
        "complete": not failed,
        "images": len(counts),
        "failed": failed,
        "copies": len(counts) - len(distinct),
        "flagged": int((distinct["drift"] != "").sum()),
        **({"by_class": by_class} if by_class else {}),
        "surveyed_m2": total("surveyed_m2"),
    }
