"""The report's map: where a survey's scenes and photos lie, and how many animals are there."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from wildtally.counting.folder import DISTINCT
from wildtally.counting.highlights import Ground
from wildtally.errors import ImageError
from wildtally.flights.survey import Flight
from wildtally.imagery.geo import Points, reproject
from wildtally.labels.marks import places_in
from wildtally.reports.page import (
    Block,
    Circles,
    Gallery,
    Label,
    Line,
    Picture,
    counted,
    total_text,
)

_DEGREES = "EPSG:4326"
_METRES_A_DEGREE = 111_195
_WIDTH_PX, _MOST_HEIGHT_PX, _MARGIN_PX, _CELL_PX = 1000, 560, 56, 14
_LEAST_SPAN_M = 20
_MOST_MAPS, _MOST_OUTLINES, _LEAST_OUTLINE_PX = 4, 500, 2 * _CELL_PX
_ANIMALS, _EMPTY = "#d9480f", "#7d8b94"


def photo_grounds(
    flights: Sequence[Flight], counts: pd.DataFrame, pictured: Collection[int]
) -> dict[int, Ground]:
    """Photos that have a position and are in no mosaic on the map, as `pictured` are."""
    return {
        row: Ground(_DEGREES, np.tile(position, (4, 1)), np.array([position]), np.array([count]))
        for flight in flights
        for row, shot in zip(flight.rows, flight.layout.shots, strict=True)
        if (position := shot.tags.position) and row in counts.index and row not in pictured
        for count in [float(counts.at[row, DISTINCT if DISTINCT in counts else "count"])]
    }


def map_blocks(grounds: Mapping[int, Ground], counts: pd.DataFrame) -> list[Block]:
    """One map for each of a few surveys, or else one for all. `counts` has the rows that count."""
    placed, places = counts[counts.index.isin(grounds)], places_in(counts)
    surveys = dict(list(placed.groupby(places))) if places else {}
    surveys = surveys if 0 < len(surveys) <= _MOST_MAPS else {(): placed}
    pictures = [
        picture
        for names, rows in surveys.items()
        if (picture := _map(" ".join(names).strip(), [grounds[row] for row in rows.index]))
    ]
    caption = (
        "North is at the top. A circle's area follows the count there, and a grey dot is an image "
        "in which nothing was found."
    )
    return [Gallery(caption=caption, pictures=pictures, is_wide=True)] if pictures else []


def _in_degrees(grounds: Sequence[Ground]) -> Iterator[tuple[Points, Points, Points]]:
    """Corners, places and counts. Images on a site's own grid have no longitudes."""
    by_crs = defaultdict(list)
    for ground in grounds:
        by_crs[ground.crs].append(ground)
    for crs, own in by_crs.items():
        corners = np.vstack([one.corners for one in own])
        places, counts = np.vstack([it.places for it in own]), np.hstack([it.counts for it in own])
        with suppress(ImageError):
            corners = reproject(corners, source=crs, target=_DEGREES)
            places = reproject(places, source=crs, target=_DEGREES)
            if np.isfinite(corners).all() and np.isfinite(places).all():
                yield corners, places, counts


def _map(title: str, grounds: Sequence[Ground]) -> Picture | None:
    if not (parts := list(_in_degrees(grounds))):
        return None
    corners, places, counts = (np.concatenate(part) for part in zip(*parts, strict=True))
    if not np.ptp(places, axis=0).any():
        return None
    for degrees in (corners, places):  # A survey may straddle the date line.
        degrees[:, 0] -= 360 * np.round((degrees[:, 0] - parts[0][0][0, 0]) / 360)
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
    metres = _METRES_A_DEGREE * np.array([math.cos(math.radians(middle[1])), -1])
    span_m = np.maximum(np.ptp(corners, axis=0) * abs(metres), _LEAST_SPAN_M)
    px_a_metre = float(min(np.subtract((_WIDTH_PX, _MOST_HEIGHT_PX), 2 * _MARGIN_PX) / span_m))
    size = _WIDTH_PX, round(max(span_m[1] * px_a_metre, 2 * _MARGIN_PX)) + 2 * _MARGIN_PX
    scale = metres * px_a_metre
    origin = np.divide(size, 2) - middle * scale

    outlines = (corners * scale + origin).reshape(-1, 4, 2)
    is_large = np.ptp(outlines, axis=1).max(axis=1) >= _LEAST_OUTLINE_PX
    lines, labels = _graticule(size, origin, scale)
    lines += [
        Line(style="outline", points=one.round(1).tolist())
        for one in outlines[is_large][:_MOST_OUTLINES]
    ]
    bar_m, y = _round_step(_WIDTH_PX / 5 / px_a_metre), 22
    left = _WIDTH_PX - 16 - bar_m * px_a_metre
    lines.append(Line(style="bar", points=[(round(left, 1), y), (_WIDTH_PX - 16, y)]))
    bar = f"{bar_m / 1000:,g} km" if bar_m >= 1000 else f"{bar_m:g} m"
    labels.append(Label(x=round(left), y=y + 18, text=bar))
    marks, most = _bubbles(places * scale + origin, counts)
    detail = f"{total_text(counts.sum())} in {counted(len(outlines), 'image')}."
    detail += f" The largest circle stands for {total_text(most)}." * bool(round(most))
    return Picture(title=title, detail=detail, size=size, marks=marks, lines=lines, labels=labels)


def _bubbles(xy: Points, counts: Points) -> tuple[list[Circles], float]:
    """Places that would hide each other are joined, which also bounds their number."""
    cell = np.unique(xy // _CELL_PX @ (1, _WIDTH_PX), return_inverse=True)[1]
    sums, weights = np.bincount(cell, counts), counts + 1e-9
    x, y = (np.bincount(cell, weights * axis) / np.bincount(cell, weights) for axis in xy.T)
    largest_px = np.clip(120 / math.sqrt(len(sums)), 0.6 * _CELL_PX, 24)
    radii = np.maximum(largest_px * np.sqrt(sums / (sums.max() or 1)), 2)
    circles, is_empty = np.column_stack([x, y, radii]).round(1), sums < 0.5
    return [
        Circles(colour=colour, style="filled", circles=circles[which].tolist())
        for colour, which in [(_EMPTY, is_empty), (_ANIMALS, ~is_empty)]
    ], float(sums.max())


def _graticule(
    size: tuple[int, int], origin: Points, scale: Points
) -> tuple[list[Line], list[Label]]:
    lines, labels = [], []
    for axis, sides in enumerate(["EW", "NS"]):
        step = _round_step(_WIDTH_PX / 4 / abs(scale[axis]))
        low, high = sorted((np.array([0, size[axis]]) - origin[axis]) / scale[axis] / step)
        for degrees in np.arange(math.ceil(low), high) * step:
            at = round(degrees * scale[axis] + origin[axis])
            degrees = (degrees + 180) % 360 - 180
            places = max(-math.floor(math.log10(step)), 0)
            text = f"{abs(degrees):.{places}f}° {sides[int(degrees < 0)]}"
            ends = [(0, at), (size[0], at)] if axis else [(at, 0), (at, size[1])]
            lines.append(Line(style="grid", points=ends))
            x, y = (6, at - 5) if axis else (at + 5, size[1] - 8)
            if x < size[0] - 90 and 16 < y < size[1] - 24 * axis:  # It has room.
                labels.append(Label(x=x, y=y, text=text))
    return lines, labels


def _round_step(most: float) -> float:
    """
    >>> _round_step(730), _round_step(0.031)
    (500.0, 0.02)
    """
    power = 10.0 ** math.floor(math.log10(most))
    return max(power * digit for digit in (1, 2, 5) if digit == 1 or power * digit <= most)
