"""A survey's overlapping photos: what each answers for, and its share of the distinct animals."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from wildtally.counting.folder import COVERED, DISTINCT, DOUBT, OWN_AREAS, PLACED, count_columns
from wildtally.counting.visits import Visits
from wildtally.counting.writers import PointWriter
from wildtally.flights.cameras import Camera
from wildtally.flights.ground import (
    count_once,
    find_gaps,
    frame_of,
    heat_share,
    in_photo,
    on_ground,
    share_out,
)
from wildtally.flights.placing import THE_MAP
from wildtally.flights.survey import Flight
from wildtally.imagery.geo import Points
from wildtally.inference.counter import Tally
from wildtally.storage.files import write_text

BY_LINKS, BY_TAGS = "links", "tags"


@dataclass(frozen=True)
class Share:
    """One photo's part in a count. Ground is in its plane's units, and areas are in its pixels."""

    tally: Tally
    camera: Camera
    footprint: Any
    ground: Any
    counts: NDArray[np.float64]
    """Of distinct animals, by class."""
    is_distinct: NDArray[np.bool_] | None
    """For each of a detector's detections."""
    placed: str
    crs: str = ""
    doubt: str = ""

    @property
    def image(self) -> str:
        return self.tally.target.files.image

    @property
    def cedes(self) -> bool:
        return bool(self.ground.area < self.footprint.area * (1 - 1e-6))

    @property
    def surveyed_m2(self) -> float:
        """Of its own ground; NaN if nothing gives that a size."""
        pixel_m = self.tally.facts.resolution_m or math.nan
        return float(self.ground.area * (1 if self.crs else pixel_m / self.camera.pixel_size) ** 2)

    def to_map(self, xy: Points) -> Points:
        return self.camera.to_ground(xy)


@dataclass(frozen=True)
class Mosaic:
    """Photos that lie on one plane, by their row. With a `crs`, that is the map."""

    survey: tuple[str, ...]
    shares: dict[int, Share]
    crs: str
    gaps: list[Any] = field(default_factory=list)


def worth_holding(flights: Sequence[Flight]) -> set[int]:
    """The rows whose results must wait for those of the photos around them."""
    return {
        flight.rows[photo]
        for flight in flights
        for plane, photos in flight.layout.planes().items()
        for photo in photos
        if plane == THE_MAP or len(photos) > 1
    }


def held(tally: Tally) -> Tally:
    """No more of a result than sharing needs, since those of a whole flight are kept."""
    heat: Any = None if tally.heat is None else tally.heat.astype(np.float16)
    return replace(tally, heat=heat, regions=(), region_counts={})


def share_flight(flight: Flight, tallies: Mapping[int, Tally]) -> Iterator[Mosaic]:
    """Among the photos in `tallies`, so that the ground of one that failed goes to the others."""
    layout = flight.layout
    for plane, photos in layout.planes().items():
        if not (photos := [photo for photo in photos if flight.rows[photo] in tallies]):
            continue
        own = [tallies[flight.rows[photo]] for photo in photos]
        cameras = [layout.placements[photo].camera for photo in photos]
        footprints = list(map(on_ground, map(_surveyed, own, cameras), cameras))
        grounds = share_out(footprints, cameras)
        blocks = np.array([layout.placements[photo].block for photo in photos])
        pairs = shapely.STRtree(footprints).query(footprints, "intersects")
        times_s = [layout.shots[photo].tags.time_s for photo in photos]
        images = [tally.target.files.image for tally in own]
        doubts = _revisits(images, times_s, cameras, footprints, has_season=bool(flight.survey[1]))
        crs = layout.crs if plane == THE_MAP else ""
        parts = zip(
            own, cameras, footprints, grounds, _distinct(own, cameras, grounds), strict=True
        )
        by_tags = _rest_on_tags(blocks, pairs)
        shares = {
            flight.rows[photos[k]]: Share(
                *part[:4], *part[4], BY_TAGS if by_tags[k] else BY_LINKS, crs, doubts.get(k, "")
            )
            for k, part in enumerate(parts)
        }
        is_mesh = len(photos) > 2 and pairs.shape[1] > len(photos)
        yield Mosaic(flight.survey, shares, crs, find_gaps(footprints) if is_mesh else [])


def _surveyed(tally: Tally, camera: Camera) -> Any:
    area = tally.target.where_to_count(tally.facts)
    return frame_of(camera) if area is None else area & frame_of(camera)


def _distinct(
    tallies: Sequence[Tally], cameras: Sequence[Camera], grounds: Sequence[Any]
) -> Iterator[tuple[NDArray[np.float64], NDArray[np.bool_] | None]]:
    found = [tally.detections for tally in tallies if tally.detections is not None]
    if found:
        kept = count_once([own.xy for own in found], cameras, grounds)
        for tally, own, is_kept in zip(tallies, found, kept, strict=True):
            by_class = np.bincount(own.classes[is_kept], minlength=len(tally.counts))
            yield by_class.astype(float), is_kept
        return
    for tally, camera, ground in zip(tallies, cameras, grounds, strict=True):
        assert tally.heat is not None
        heat = tally.heat.astype(np.float32)
        part = heat_share(heat, in_photo(ground, camera), camera.size)
        # What a mask blanks out holds a little heat too, which is in the photo's count.
        whole = heat_share(heat, _surveyed(tally, camera), camera.size)
        yield tally.counts * min(part / whole, 1) if whole else tally.counts * 0, None


def _rest_on_tags(blocks: NDArray[np.int64], pairs: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Lone photos, and those that overlap a larger block with nothing but GPS to say where."""
    _, block, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    rank = (sizes * len(sizes) - np.arange(len(sizes)))[block]
    by_tags: NDArray[np.bool_] = sizes[block] == 1
    by_tags[pairs[0, rank[pairs[0]] < rank[pairs[1]]]] = True
    return by_tags


def write_shared(
    write: PointWriter, tallies: Mapping[int, Tally], mosaics: Sequence[Mosaic]
) -> None:
    """The points that were held back. A photo without a share has turned out to be a copy."""
    shares = {row: share for mosaic in mosaics for row, share in mosaic.shares.items()}
    for row, tally in tallies.items():
        share = shares.get(row)
        is_distinct = False if not share or share.is_distinct is None else share.is_distinct
        write(tally, share if share and share.crs else None, is_distinct)


_NEXT_VISIT_S = 8 * 3600


def _revisits(
    images: Sequence[str],
    times_s: Sequence[float | None],
    cameras: Sequence[Camera],
    footprints: Sequence[Any],
    *,
    has_season: bool,
) -> dict[int, str]:
    """Photos of another day's flight over the same ground, whose animals are not the same ones.

    A large site may take several days, whose flights then meet only at their edges.
    """
    if all(times_s):
        times = np.array(times_s, float)
        order = np.argsort(times, kind="stable")
        visits = np.split(order, np.flatnonzero(np.diff(times[order]) > _NEXT_VISIT_S) + 1)
    else:
        folders = pd.Series([str(Path(image).parent) for image in images])
        by_folder = folders.groupby(folders).indices
        visits = [by_folder[folder] for folder in sorted(by_folder)]
    doubts, signs = dict[int, str](), Visits()
    for later, own in enumerate(visits[1:], start=1):
        earlier = np.concatenate(visits[:later])
        centres = shapely.points([(cameras[k].centre.real, cameras[k].centre.imag) for k in own])
        again, seen = shapely.STRtree([footprints[k] for k in earlier]).query(centres, "within")
        if len(set(again)) <= min(len(own), len(earlier)) / 2:
            continue
        first, second = images[earlier[seen[0]]], images[own[again[0]]]
        if all(times_s) or signs.difference(first, second, in_one_season=has_season):
            doubt = (
                "it shows ground that another visit's photos show too: count each visit by itself, "
                "or tell them apart with a `season` or `survey` column"
            )
            doubts |= dict.fromkeys(own[again].tolist(), doubt)
    return doubts


UNPLACED = (
    "it probably overlaps other photos, but neither its features nor its tags say where, so its "
    "animals may be in the total twice: leave it out, or give --overlap none if no photos overlap"
)


def with_flights(
    counts: pd.DataFrame,
    flights: Sequence[Flight],
    mosaics: Sequence[Mosaic],
    classes: Sequence[str],
    out: Path,
) -> pd.DataFrame:
    """The rows of counts.csv, with each photo's share and the area that a recount looks at."""
    shares = {row: share for mosaic in mosaics for row, share in mosaic.shares.items()}
    doubts = {row: share.doubt for row, share in shares.items() if share.doubt}
    for flight in flights:
        doubts |= {flight.rows[photo]: UNPLACED for photo in flight.layout.unplaced}
    counts = with_doubts(counts, doubts)
    if not shares:
        return counts
    several = tuple(classes) if len(classes) > 1 else ()
    own, distinct = count_columns(several), count_columns(several, DISTINCT)
    counts = counts.assign(**dict(zip(distinct, (counts[column] for column in own), strict=True)))
    counts = counts.assign(**{PLACED: ""}, labelled_area=counts.get("labelled_area", ""))
    for row, share in shares.items():
        numbers = [share.counts.sum(), *share.counts][: len(own)]
        is_whole = share.is_distinct is not None
        for column, number in zip(distinct, numbers, strict=True):
            counts.at[row, column] = int(number) if is_whole else round(float(number), 4)
        counts.at[row, PLACED] = share.placed
        counts.at[row, "surveyed_m2"] = round(share.surveyed_m2, 2)
        if share.cedes:
            area = shapely.set_precision(in_photo(share.ground, share.camera).simplify(0.1), 0.01)
            if area.area < 1:
                counts.at[row, PLACED] = COVERED
                continue
            counts.at[row, "labelled_area"] = name = f"{OWN_AREAS}/{row}.geojson"
            write_text(out / name, shapely.to_geojson(area))
    return counts


def with_doubts(counts: pd.DataFrame, doubts: Mapping[int, str]) -> pd.DataFrame:
    """An image in doubt is counted, but its survey's total is incomplete. One reason is enough."""
    new = pd.Series(doubts, dtype=object).reindex(counts.index).where(counts["status"] == "ok")
    if new.isna().all():
        return counts
    earlier = counts.get(DOUBT, pd.Series("", counts.index))
    return counts.assign(**{DOUBT: earlier.where(earlier != "", new.fillna(""))})
