"""Where things go: the workspace, the store that pods share, and the folders of results."""

import os
from contextlib import suppress
from pathlib import Path

from wildtally.errors import WildtallyError
from wildtally.storage.paths import AnyPath, S3Path, as_path

HOME_VARIABLE = "WILDTALLY_HOME"
STORE_VARIABLE = "WILDTALLY_STORE"


class WorkspaceError(WildtallyError):
    """The workspace cannot be written to. Work that would only cache there goes on without it."""


def home() -> Path:
    return Path(os.environ.get(HOME_VARIABLE, ".wildtally")).absolute()


def workspace(*folders: str) -> Path:
    """A folder under ``./.wildtally``, made if it is missing."""
    path = home().joinpath(*folders)
    with suppress(OSError):
        path.mkdir(parents=True, exist_ok=True)
    if not os.access(path, os.W_OK):
        raise WorkspaceError(
            f"cannot write to the workspace {home()}: work in another folder, or set "
            f"{HOME_VARIABLE} to one that you may write to"
        )
    return path


def store() -> S3Path | None:
    """Where machines that share no disk keep leases, checkpoints and finished work."""
    if not (text := os.environ.get(STORE_VARIABLE)):
        return None
    if isinstance(found := as_path(text), S3Path):
        return found
    raise WildtallyError(f"{STORE_VARIABLE} must be like s3://bucket/prefix, and is {text}")


METRICS = "metrics.json"
REPORT = "report.html"
DEMO = Path("demo")
VALIDATION_REPORT = "validation.html"


def results_of(
    pipeline: str, study_name: str, out: str | AnyPath | None, *, under: AnyPath | None = None
) -> AnyPath:
    """
    >>> str(results_of("season", "seals", "", under=as_path("s3://store")))
    's3://store/runs/seals/season'
    """
    if out:
        return as_path(out)
    return (under or Path()) / "runs" / study_name / ("" if pipeline == "train" else pipeline)
