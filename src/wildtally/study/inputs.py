"""Studies and tables that are given from Python. They become files, which pipelines can read."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from wildtally.errors import WildtallyError
from wildtally.storage.digests import digest_of, file_digest
from wildtally.storage.files import copy_file, write_text
from wildtally.storage.listing import resolve
from wildtally.storage.paths import AnyPath, S3Path, as_path, in_s3
from wildtally.storage.workspace import workspace
from wildtally.study.settings import Study

StudyLike = str | AnyPath | Study | Mapping[str, Any]

PATH_COLUMNS = ("image", "pan", "mask", "labelled_area")
_STUDY_FILE = "study.yaml"


def study_file(study: StudyLike) -> AnyPath:
    """The file that was named, or one in the workspace that holds the settings given."""
    if isinstance(study, str | AnyPath):
        path = as_path(study)
        return path / _STUDY_FILE if path.is_dir() else path
    written = study.model_dump(mode="json") if isinstance(study, Study) else study
    text = yaml.safe_dump(_plain(_located(written)), allow_unicode=True)
    write_text(path := workspace("studies", digest_of(text)) / _STUDY_FILE, text)
    return path


@contextmanager
def as_file(table: Any, *, path_columns: Sequence[str] = ()) -> Iterator[AnyPath]:
    """The path that was given, or a DataFrame as a passing CSV file, to be read as any table is.

    The paths in its `path_columns` start from the working directory.
    """
    if not _is_frame(table):
        yield as_path(table)
        return
    from wildtally.storage.tables import column_name, write_table

    frame = table.reset_index(drop=table.index.name in (None, *table.columns)).astype(object)
    frame = frame.where(frame.notna(), "").rename(columns=str)
    for column in frame.columns:
        if column_name(column) in map(column_name, path_columns):
            frame[column] = frame[column].map(lambda cell: cell and _absolute(str(cell)))
    with TemporaryDirectory() as folder:
        write_table(path := Path(folder, "DataFrame.csv"), frame)
        yield path


def locate_model(reference: str | AnyPath, base: AnyPath) -> str:
    """A model's folder as an absolute path, and a registered name or an MLflow URI as it is.

    >>> [locate_model(it, Path("/study")) for it in ("run/model", "seals@champion", "models:/a/2")]
    ['/study/run/model', 'seals@champion', 'models:/a/2']
    """
    text = str(reference)
    if re.match(r"[a-z][\w+-]+:/", text) and not in_s3(text):
        return text
    is_folder = re.search(r"[/\\]", text) or (base / text / "model.json").is_file()
    return resolve(text, base) if is_folder else text


def _located(written: Mapping[str, Any]) -> dict[str, Any]:
    """With paths that start from the working directory, and with each DataFrame as a file."""
    located = dict(written)
    own_names = columns if isinstance(columns := written.get("columns"), Mapping) else {}
    if "images" in written:
        names = [str(own_names.get(name, name)) for name in PATH_COLUMNS]
        located["images"] = _source(written["images"], names)
    if "surveys" in written:
        located["surveys"] = _source(written["surveys"], PATH_COLUMNS)
    if (labels := written.get("labels")) is not None:
        located["labels"] = [
            {**entry, "path": _source(entry.get("path"))}
            if isinstance(entry, Mapping)
            else _source(entry)
            for entry in (labels if isinstance(labels, list | tuple) else [labels])
        ]
    if isinstance(model := written.get("model"), Mapping) and model.get("start_from"):
        located["model"] = {**model, "start_from": locate_model(model["start_from"], Path.cwd())}
    # Recounts outlive any change of settings, so they cannot lie beside this study's file.
    if isinstance(refinement := written.get("refinement") or {}, Mapping):
        folder = refinement.get("folder") or f"{written.get('name')}-recounts"
        located["refinement"] = {**refinement, "folder": _source(folder)}
    return located


def _source(given: Any, path_columns: Sequence[str] = ()) -> Any:
    if not _is_frame(given):
        return _absolute(str(given)) if given and isinstance(given, str | AnyPath) else given
    with as_file(given, path_columns=path_columns) as passing:
        kept = workspace("studies", file_digest(passing)) / passing.name
        if not kept.is_file():
            copy_file(passing, kept)
    return str(kept)


def _absolute(path: str) -> str:
    return resolve(path, Path.cwd())


def _is_frame(value: object) -> bool:
    """Without importing pandas, which a study that is a path never needs."""
    return hasattr(value, "reset_index") and getattr(value, "ndim", None) == 2


def _plain(value: Any) -> Any:
    """As YAML can hold it.

    >>> import numpy as np
    >>> _plain({"size": (np.int64(64), 64), "path": Path("a.csv")})
    {'size': [64, 64], 'path': 'a.csv'}
    """
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, os.PathLike | S3Path | str):
        return str(value)
    if isinstance(value, int | float | None):
        return value
    raise WildtallyError(f"a study holds text, numbers and paths, not a {type(value).__name__}")
