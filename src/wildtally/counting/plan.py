"""What is settled about a survey's images before any is counted: copies, overlap and scale."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from wildtally.counting.duplicates import find_copies
from wildtally.counting.overlaps import Overlap, find_overlaps
from wildtally.datasets.catalog import as_cells, files_of_row
from wildtally.flights.survey import Flight, find_flights, photo_resolutions
from wildtally.inference.counter import Counter, Target
from wildtally.labels.marks import PLACE_COLUMNS
from wildtally.study.settings import OverlapRule


@dataclass(frozen=True)
class CountPlan:
    images: pd.DataFrame
    """With the resolution of each photo that has one."""
    copies: pd.Series
    overlaps: dict[int, Overlap]
    """Of scenes."""
    flights: list[Flight]

    @classmethod
    def of(cls, images: pd.DataFrame, counter: Counter, overlap: OverlapRule) -> Self:
        copies = find_copies(images)
        usable = images[images["refusal"] == ""].drop(copies.index)
        overlaps = find_overlaps(usable, counter.suitability.card.imagery.open)
        flights = find_flights(usable, PLACE_COLUMNS) if overlap == "find" else None
        pixels_m = photo_resolutions(images, flights)
        pixels_m = pixels_m.fillna(copies.map(pixels_m.groupby(images["image"]).first()))
        return cls(images.assign(resolution_m=as_cells(pixels_m)), copies, overlaps, flights or [])

    def target(self, row: Any, map_path: Path | None = None) -> Target:
        """For one of `images.itertuples()`."""
        return target_of(row, self.overlaps.get(row.Index), map_path)


def target_of(row: Any, overlap: Overlap | None = None, map_path: Path | None = None) -> Target:
    if not overlap:
        return Target(files_of_row(row), map_path=map_path, refusal=row.refusal)
    return Target(files_of_row(row), overlap.own_area, map_path=map_path, refusal=overlap.refusal)
