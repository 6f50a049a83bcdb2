"""What is settled about a survey's images before any is counted: copies, overlap and scale."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from wildtally.counting.duplicates import find_copies
from wildtally.counting.overlaps import Overlap, find_overlaps
from wildtally.counting.scales import Scales, find_scales
from wildtally.datasets.catalog import as_cells, files_of_row
from wildtally.flights.survey import Flight, find_flights, photo_resolutions
from wildtally.inference.counter import Counter, Target
from wildtally.labels.marks import PLACE_COLUMNS
from wildtally.study.settings import OverlapRule


@dataclass(frozen=True)
class CountPlan:
    images: pd.DataFrame
    """With the resolution and the scale of each photo, where they have been found."""
    copies: pd.Series
    overlaps: dict[int, Overlap]
    """Of scenes."""
    flights: list[Flight]
    scales: Scales

    @classmethod
    def of(cls, images: pd.DataFrame, counter: Counter, overlap: OverlapRule) -> Self:
        copies = find_copies(images)
        usable = images[images["refusal"] == ""].drop(copies.index)
        overlaps = find_overlaps(usable, counter.suitability.card.imagery.open)
        flights = find_flights(usable, PLACE_COLUMNS) if overlap == "find" else None
        pixels_m = photo_resolutions(images, flights)
        pixels_m = pixels_m.fillna(copies.map(pixels_m.groupby(images["image"]).first()))
        trusted = set(images.index[images["resolution_m"] != ""])
        trusted.update(row for flight in flights or [] for row in flight.measured_rows())
        images = images.assign(resolution_m=as_cells(pixels_m))
        scales = find_scales(images, counter, trusted=trusted)
        images = images.assign(animal_scale=scales.animal_scale)
        return cls(images, copies, overlaps, flights or [], scales)

    def target(self, row: Any, map_path: Path | None = None) -> Target:
        """For one of `images.itertuples()`."""
        return target_of(row, self.overlaps.get(row.Index), map_path)


def target_of(row: Any, overlap: Overlap | None = None, map_path: Path | None = None) -> Target:
    if not overlap:
        return Target(files_of_row(row), map_path=map_path, refusal=row.refusal)
    return Target(files_of_row(row), overlap.own_area, map_path=map_path, refusal=overlap.refusal)
