"""A count for imagery that has only moved or been renamed: the earlier one, with the new names."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wildtally.storage import places
from wildtally.storage.files import copy_file, read_json, write_json
from wildtally.storage.outputs import REPORT
from wildtally.storage.results import (
    COUNTS,
    DETECTIONS,
    DRIFT,
    GEOPACKAGE,
    MODEL_RECORD,
    OWN_AREAS,
    SUMMARY,
)
from wildtally.storage.tables import read_table, write_table
from wildtally.storage.transfers import on_disk
from wildtally.surveys.counts.contents import PATH_COLUMNS
from wildtally.surveys.seasons.archive import Place

_FILES = "files.json"


def record_files(folder: Path, images: pd.DataFrame) -> None:
    write_json(folder / _FILES, images.set_index("content")[PATH_COLUMNS].to_dict("index"))


def copy_counts(earlier: places.Place, draft: Path, images: pd.DataFrame, place: Place) -> None:
    """An audit stays where it was planned, and is found there."""
    before = read_json(earlier / _FILES)
    moves = {
        before[row["content"]][column]: row[column]
        for row in images.to_dict("records")
        for column in PATH_COLUMNS
    }
    names = {column: name for column, name in place._asdict().items() if name}

    counts = read_table(earlier / COUNTS, expected=["image", "count"]).rows
    with on_disk(earlier / COUNTS) as table, table.open(encoding="utf-8") as file:
        counts.columns = next(csv.reader(file))  # Classes keep their spelling.
    counts = counts.drop(columns=list(Place._fields), errors="ignore")
    moved = pd.DataFrame(_moved(counts.to_dict("records"), moves))
    write_table(draft / COUNTS, moved.assign(**names))

    summary = _moved(read_json(earlier / SUMMARY), moves)
    totals = {key: it for key, it in summary["by_survey"][0].items() if key not in Place._fields}
    write_json(draft / SUMMARY, {**summary, "by_survey": [{**names, **totals}]})
    for name in (MODEL_RECORD, REPORT):
        copy_file(earlier / name, draft / name)
    for area in (earlier / OWN_AREAS).glob("*"):
        copy_file(area, draft / OWN_AREAS / area.name)
    for name, copy in [(DETECTIONS, _copy_table), (DRIFT, _copy_table), (GEOPACKAGE, _copy_layers)]:
        if (earlier / name).is_file():
            with on_disk(earlier / name) as source:
                copy(source, draft / name, moves)


def _moved(value: Any, moves: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        if "note" in value:
            old = value["image"]
            value = {**value, "note": value["note"].replace(old, moves.get(old, old))}
        return {key: _moved(item, moves) for key, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, moves) for item in value]
    return moves.get(value, value)


def _copy_table(source: Path, target: Path, moves: Mapping[str, str]) -> None:
    with (
        source.open(encoding="utf-8", newline="") as old,
        target.open("w", encoding="utf-8", newline="") as new,
    ):
        csv.writer(new, lineterminator="\n").writerows(
            _moved(row, moves) for row in csv.reader(old)
        )


def _copy_layers(source: Path, target: Path, moves: Mapping[str, str]) -> None:
    import pyogrio.raw

    for layer, _ in pyogrio.list_layers(source):
        about, _, shapes, fields = pyogrio.raw.read(source, layer=layer)
        image = list(about["fields"]).index("image")
        fields[image] = np.array(_moved(list(fields[image]), moves), dtype=object)
        pyogrio.raw.write(
            target,
            shapes,
            fields,
            about["fields"],
            layer=layer,
            driver="GPKG",
            geometry_type=about["geometry_type"],
            crs=about["crs"],
            dataset_options={"VERSION": "1.2"},
        )
