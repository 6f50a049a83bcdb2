"""Checking a study without training on it."""

from collections.abc import Sequence
from typing import Any

from wildtally.storage.outputs import VALIDATION_REPORT, results_of
from wildtally.storage.places import Place
from wildtally.study.loading import load_study


def validate(
    study: str | Place, *, out: str | Place | None = None, overrides: Sequence[str] = ()
) -> dict[str, Any]:
    """Check a study's images and labels, and write `out`/validation.html."""
    from wildtally.datasets.validation import validate_study
    from wildtally.evaluation.findings import validation_report

    loaded = load_study(study, overrides)
    validation = validate_study(loaded)
    report = results_of("train", loaded.name, out) / VALIDATION_REPORT
    validation_report(loaded.name, validation).write(report)
    dataset = validation.dataset
    return {
        "valid": dataset is not None,
        "errors": list(validation.errors),
        "warnings": list(dataset.warnings) if dataset else [],
        "images": len(dataset.images) if dataset else None,
        "animals": int(dataset.images["count"].sum()) if dataset else None,
        "report": str(report),
    }
