"""Checks of the recounts themselves: slips of the hand, and how well two people agree."""

import math
from collections.abc import Sequence

import numpy as np

from wildtally.recounts.intervals import student_quantile
from wildtally.recounts.sampling import Values
from wildtally.recounts.sheets import SECOND_SHEET, RecountSheet
from wildtally.results import ObserverError, RecountToCheck

# A digit too many or too few is a factor of ten, and a model is seldom off by four.
_WILD_FACTOR, _WILD_ANIMALS = 4, 10


def wild_recounts(
    sheet: RecountSheet, names: Sequence[str], recounts: Values, predicted: Values
) -> list[RecountToCheck]:
    """Those that are far from their predictions, by the sheet's rows. No prediction is given."""
    larger, smaller = np.maximum(recounts, predicted), np.minimum(recounts, predicted)
    is_wild = (larger >= _WILD_FACTOR * (smaller + 0.5)) & (larger - smaller >= _WILD_ANIMALS)
    lines = dict(zip(sheet.names, sheet.names.index, strict=True))
    found: list[RecountToCheck] = [
        {"row": int(lines[names[i]]), "image": names[i], "count": float(recounts[i])}
        for i in np.flatnonzero(is_wild).tolist()
    ]
    return sorted(found, key=lambda one: one["row"])


def observer_error(
    sheet: RecountSheet, classes: tuple[str, ...], notes: list[str]
) -> ObserverError | None:
    """From a second person's sheet beside the first, in which any rows are filled in."""
    if not (path := sheet.table.path.with_name(SECOND_SHEET)).is_file():
        return None
    names = [name for name in sheet.names.unique() if name]
    again = RecountSheet.read(path, names, classes)
    notes += again.left_out(names)
    first, second = (
        one.to_numpy(float)
        for one in sheet.recounts["count"].align(again.recounts["count"], join="inner")
    )
    mean = (first + second) / 2
    if (rows := len(mean)) < 2 or not (total := float(mean.sum())):
        notes.append(f"{SECOND_SHEET} needs two rows or more, with animals, to compare observers")
        return None
    differences = second - first
    share = float(differences.sum()) / total
    spread = float(np.std(differences - share * mean, ddof=1))
    margin = student_quantile(rows - 1) * spread * math.sqrt(rows) / total
    if abs(share) > margin:
        notes.append(
            "The two observers differ by more than chance, and the interval does not allow for "
            "that: have them go through the pictures together"
        )
    return {
        "rows": rows,
        "difference": round(share, 4),
        "low": round(share - margin, 4),
        "high": round(share + margin, 4),
        # Each of the two adds an equal part to the variance of a difference.
        "error_per_image": round(math.sqrt(np.mean(differences**2) / 2), 2),
    }
