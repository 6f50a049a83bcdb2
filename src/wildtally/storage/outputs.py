"""What results are called, and where they go when the user names no folder."""

from pathlib import Path

from wildtally.storage.places import Place, place

METRICS = "metrics.json"
REPORT = "report.html"
DEMO = Path("demo")
VALIDATION_REPORT = "validation.html"


def results_of(
    pipeline: str, study_name: str, out: str | Place | None, *, under: Place | None = None
) -> Place:
    """
    >>> str(results_of("season", "seals", "", under=place("s3://store")))
    's3://store/runs/seals/season'
    """
    if out:
        return place(out)
    return (under or Path()) / "runs" / study_name / ("" if pipeline == "train" else pipeline)
