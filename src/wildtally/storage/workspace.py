"""The folder that holds local tracking, caches, locks and logs, and the store that pods share."""

import os
from pathlib import Path

from wildtally.errors import WildtallyError
from wildtally.storage.places import S3Path, place

HOME_VARIABLE = "WILDTALLY_HOME"
STORE_VARIABLE = "WILDTALLY_STORE"


def home() -> Path:
    return Path(os.environ.get(HOME_VARIABLE, ".wildtally")).absolute()


def workspace(*folders: str) -> Path:
    """A folder under ``./.wildtally``, made if it is missing."""
    path = home().joinpath(*folders)
    path.mkdir(parents=True, exist_ok=True)
    return path


def store() -> S3Path | None:
    """Where machines that share no disk keep leases, checkpoints and finished work."""
    if not (text := os.environ.get(STORE_VARIABLE)):
        return None
    if isinstance(found := place(text), S3Path):
        return found
    raise WildtallyError(f"{STORE_VARIABLE} must be like s3://bucket/prefix, and is {text}")
