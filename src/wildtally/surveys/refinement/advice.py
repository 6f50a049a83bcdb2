"""What to do next, in words and as JSON."""

from pathlib import Path
from typing import Any

from wildtally.evaluation.wording import counted
from wildtally.storage.places import Place
from wildtally.study.settings import Study
from wildtally.surveys.audits.sheet import SHEET
from wildtally.surveys.refinement.rounds import Standing
from wildtally.surveys.refinement.sheets import PAGE


def describe(standing: Standing, study: Study) -> dict[str, Any]:
    return {
        "recounted": standing.recounted,
        "unusable": standing.unusable,
        "unverified": standing.unverified,
        "sheets": [
            {"sheet": str(folder / SHEET), "page": str(folder / PAGE), "blank_rows": rows}
            for folder, rows in standing.blank_rows.items()
        ],
        "next": _next(standing, study),
    }


def _next(standing: Standing, study: Study) -> str:
    if not standing.blank_rows:
        return (
            "Nothing is left to recount: the model agrees with the unverified counts that remain, "
            "or they are unusable or belong with validation and test images."
        )
    images = counted(sum(standing.blank_rows.values()), "image")
    work = (
        f"Mark every animal on {images}, and save the points beside {SHEET}. In that sheet, give "
        "an empty image a count of 0, and put x under unusable where it cannot be marked."
        if study.task == "detection"
        else f"Recount {images}: fill in count, or put x under unusable."
    )
    strays = [
        f" {copy} is not read: save it as {SHEET}."
        for folder in standing.blank_rows
        for copy in _copies(folder)
    ]
    return f"{work}{''.join(strays)} Then run this command again."


def _copies(folder: Place) -> list[Place]:
    """Spreadsheets like to save under another ending, and downloads under another name."""
    return sorted({*folder.glob(f"{Path(SHEET).stem}*")} - {folder / SHEET}, key=str)
