"""Picks the reader for a label file, by its extension and then by what it holds."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from wildtally.errors import WildtallyError
from wildtally.labels.marks import TEXT_COLUMNS, Marks, mark_rows
from wildtally.labels.readers import coco, cvat, dotdotgoose, imagej, label_studio, pascal_voc
from wildtally.labels.readers.mark import Mark, Shape
from wildtally.labels.readers.tables import POSITIONS, read_point_table
from wildtally.labels.readers.vectors import VECTOR_SUFFIXES, read_vectors
from wildtally.storage.files import read_bytes, read_text
from wildtally.storage.paths import AnyPath
from wildtally.storage.prefetch import at_hand

TOOL_SUFFIXES = {".pnt", ".json", ".xml"}
_MAPPABLE = (*TEXT_COLUMNS, *POSITIONS)


@dataclass(frozen=True)
class _Tool:
    name: str
    read: Callable[[Any], Iterator[Mark]]
    lists_visits: bool = False


_XML_ROOTS = {
    "CellCounter_Marker_File": _Tool("ImageJ's Cell Counter", imagej.read, lists_visits=True),
    "annotation": _Tool("Pascal VOC", pascal_voc.read, lists_visits=True),
    "annotations": _Tool("CVAT", cvat.read),
}
_JSON_KEYS = {"points": _Tool("DotDotGoose", dotdotgoose.read), "images": _Tool("COCO", coco.read)}
_JSON_LIST = _Tool("Label Studio", label_studio.read, lists_visits=True)


def read_marks(
    path: AnyPath,
    *,
    crs: str | None = None,
    header: Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
) -> Marks:
    """`columns` gives the file's own names for our columns."""
    if unknown := set(columns or ()) - set(_MAPPABLE):
        raise WildtallyError(f"`columns` maps {min(unknown)!r}; it can map {', '.join(_MAPPABLE)}")
    with at_hand(path, WildtallyError) as file:
        return replace(_read(file, crs, header, columns or {}), path=path)


def _read(
    path: Path, crs: str | None, header: Sequence[str] | None, columns: Mapping[str, str]
) -> Marks:
    if path.suffix.lower() in TOOL_SUFFIXES:
        document = _parse(path)
        if tool := _tool_for(document):
            return _collect(path, tool, document)
        if not (isinstance(document, dict) and "type" in document):
            names = [tool.name for tool in (*_XML_ROOTS.values(), *_JSON_KEYS.values(), _JSON_LIST)]
            raise WildtallyError(f"{path} is not GeoJSON, nor a file of {', '.join(names)}")
    if path.suffix.lower() in VECTOR_SUFFIXES:
        return read_vectors(path, crs=crs, columns=columns)
    return read_point_table(path, header=header, columns=columns)


def _parse(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".xml":
            return ElementTree.fromstring(read_bytes(path))
        return json.loads(read_text(path))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise WildtallyError(f"cannot read {path} ({error}): export it again") from None
    except RecursionError:
        raise WildtallyError(f"{path} is nested too deeply to be a label file") from None


def _tool_for(document: Any) -> _Tool | None:
    if isinstance(document, ElementTree.Element):
        return _XML_ROOTS.get(document.tag)
    if isinstance(document, dict):
        return next((tool for key, tool in _JSON_KEYS.items() if key in document), None)
    return _JSON_LIST if isinstance(document, list) else None


def _collect(path: Path, tool: _Tool, document: Any) -> Marks:
    """Rows are the marks in file order, from 1."""
    marks: list[Mark] = []
    try:
        marks.extend(tool.read(document))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise WildtallyError(
            f"{path}, read as {tool.name}, mark {len(marks) + 1}: {fault}"
        ) from None
    names = (*Shape._fields, "frame_width", "frame_height", "as_stored", "score")
    values = np.array([(*m.shape, *m.frame, m.as_stored, m.score) for m in marks], np.float64)
    text = pd.DataFrame(
        [[str(name).strip() for name in (m.image, m.kind, m.observer)] for m in marks],
        index=range(1, len(marks) + 1),
        columns=["image", "class", "observer"],
        dtype="str",
    )
    numbers = dict(zip(names, values.reshape(-1, len(names)).T, strict=True))
    return Marks(path, mark_rows(path, numbers, text), "pixels", lists_visits=tool.lists_visits)
