"""A count for imagery that has only moved or been renamed: the earlier one, with the new names."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wildtally.counting.folder import (
    COUNTS,
    DETECTIONS,
    DRIFT,
    GEOPACKAGE,
    MODEL_RECORD,
    OWN_AREAS,
    SUMMARY,
    read_summary,
)
from wildtally.labels.marks import PLACE_COLUMNS
from wildtally.storage.files import copy_file, write_json
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import read_table, write_table
from wildtally.storage.transfers import on_disk
from wildtally.storage.workspace import REPORT


def copy_count(
    earlier: AnyPath,
    draft: Path,
    moves: Mapping[str, str],
    names: Mapping[str, str],
    passed_over: object,
) -> None:
    """Of one survey. `moves` has each file's new path, and `names` the site, season and survey."""
    counts = read_table(earlier / COUNTS, expected=["image", "count"]).rows
    with on_disk(earlier / COUNTS) as table, table.open(encoding="utf-8") as file:
        counts.columns = next(csv.reader(file))  # Classes keep their spelling.
    counts = counts.drop(columns=PLACE_COLUMNS, errors="ignore")
    moved = pd.DataFrame(_moved(counts.to_dict("records"), moves))
    write_table(draft / COUNTS, moved.assign(**names))

    summary = _moved(read_summary(earlier), moves)
    totals = {key: it for key, it in summary["by_survey"][0].items() if key not in PLACE_COLUMNS}
    write_json(
        draft / SUMMARY, {**summary, "passed_over": passed_over, "by_survey": [{**names, **totals}]}
    )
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
        for image in np.flatnonzero(about["fields"] == "image"):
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
