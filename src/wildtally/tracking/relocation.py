"""A workspace that has been moved, copied or restored. MLflow stores absolute addresses."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from shutil import copytree
from urllib.parse import urlsplit
from urllib.request import url2pathname

from wildtally.storage.files import whole
from wildtally.storage.workspace import home

DATABASE, ARTIFACTS = "mlflow.db", "artifacts"
_ADDRESSES = {
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
    "experiments": "artifact_location",
}
# Other experiments in the database are the user's own, and keep their files where they chose.
_ELSEWHERE = f"""
    SELECT DISTINCT artifact_location FROM experiments
    WHERE artifact_location != ? AND artifact_location LIKE 'file://%/{ARTIFACTS}'
    AND EXISTS (
        SELECT 1 FROM runs JOIN tags USING (run_uuid)
        WHERE runs.experiment_id = experiments.experiment_id AND key = 'wildtally.pipeline'
    )
"""


def follow_workspace() -> None:
    """Point the workspace's database at the artifacts beside it. The caller holds a lease."""
    here = (home() / ARTIFACTS).as_uri()
    with closing(sqlite3.connect(home() / DATABASE, timeout=60)) as database, database:
        for (there,) in database.execute(_ELSEWHERE, [here]).fetchall():
            for table, column in _ADDRESSES.items():
                under = f"substr({column} || '/', 1, ?) = ?"
                query = f"SELECT DISTINCT {column} FROM {table} WHERE {under}"
                for (old,) in database.execute(query, [len(there) + 1, f"{there}/"]).fetchall():
                    new = here + old.removeprefix(there)
                    if old != there:
                        _bring_along(_path(old), _path(new))
                    change = f"UPDATE {table} SET {column} = ? WHERE {column} = ?"
                    database.execute(change, [new, old])


def _bring_along(old: Path, new: Path) -> None:
    """Under an earlier release, a copy wrote its runs and models into the original."""
    if not new.exists() and os.access(old, os.R_OK):
        with whole(new) as draft:
            copytree(old, draft)


def _path(uri: str) -> Path:
    return Path(url2pathname(urlsplit(uri).path))
