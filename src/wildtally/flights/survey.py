"""The photos of each survey in an image table, linked and placed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import pandas as pd

from wildtally.flights.linking import link_photos, name_order
from wildtally.flights.metadata import read_tags
from wildtally.flights.placing import THE_MAP, Layout, place_photos
from wildtally.imagery.files import is_known_to_be_plain
from wildtally.imagery.questions import Question
from wildtally.storage.digests import DigestMemo
from wildtally.storage.prefetch import fetched_ahead
from wildtally.storage.threads import map_ahead
from wildtally.versions import LINK_VERSION


@dataclass(frozen=True)
class Flight:
    survey: tuple[str, ...]
    rows: list[int]
    """The table's row for each of the layout's shots."""
    layout: Layout

    def measured_rows(self) -> list[int]:
        """Those of a flight whose size on the ground is known by links and GPS."""
        on_map = set(self.layout.planes().get(THE_MAP, ()))
        is_measured = any(link.first in on_map for link in self.layout.links)
        return [self.rows[photo] for photo in on_map] if is_measured else []


def find_flights(images: pd.DataFrame, by: Sequence[str]) -> list[Flight]:
    """Among rows that agree in the columns `by`. Surveys of separate pictures are left out."""
    flights = []
    photos = images[images["pan"] == ""]
    for survey, own in photos.groupby(list(by)) if by else [((), photos)]:
        paths = own["image"].to_dict()
        rows = sorted(paths, key=lambda row: name_order(paths[row]))
        if linked := link_photos([paths[row] for row in rows]):
            stated = pd.to_numeric(own["resolution_m"][rows], errors="coerce").fillna(0)
            flights.append(Flight(survey, rows, place_photos(linked, stated.tolist())))
    return flights


_SAMPLED = 8


def photo_resolutions(images: pd.DataFrame, flights: Sequence[Flight] | None) -> pd.Series:
    """In metres, or NaN: as the table states it, else as the flight shows it, else by the tags.

    Where no `flights` were looked for, the tags are read here, if a few photos have any.
    """
    if flights is None:
        photos = images["image"][images["image"].map(is_known_to_be_plain).astype(bool)]
        is_tagged = any(_tagged_m(photos[:: len(photos) // _SAMPLED + 1]))
        found = dict(zip(photos.index, _tagged_m(photos), strict=True)) if is_tagged else {}
    else:
        found = {
            row: flight.layout.resolution_m(photo)
            for flight in flights
            for photo, row in enumerate(flight.rows)
        }
    measured = pd.Series(found, dtype=float).map(lambda metres: float(f"{metres:.4g}"))
    return pd.to_numeric(images["resolution_m"], errors="coerce").astype(float).fillna(measured)


def _tagged_m(paths: pd.Series) -> list[float | None]:
    def answer(question: Question[float | None]) -> float | None:
        with suppress(OSError):  # Counting says what is wrong with a photo that is not there.
            return question.answer(memo)
        return None

    with DigestMemo() as memo:
        asked = fetched_ahead(map(_tagging, paths), lambda question: question.to_fetch(memo))
        return list(map_ahead(answer, asked))


def _tagging(path: str) -> Question[float | None]:
    def work() -> float | None:
        return read_tags(path).resolution_m

    return Question([path], "resolution by tags", work, cast(Any, float | None), given=LINK_VERSION)
