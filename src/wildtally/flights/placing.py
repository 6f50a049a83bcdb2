"""Where each photo of a survey lies: by its links, else by its tags, else nowhere that is known."""

import cmath
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from wildtally.flights.cameras import (
    GPS_ERROR_M,
    Camera,
    Link,
    Plane,
    as_plane,
    as_points,
    fit_cameras,
    fit_similarity,
    link_errors,
    rough_cameras,
)
from wildtally.flights.linking import Linked, Shot, shooting_order
from wildtally.flights.metadata import map_positions
from wildtally.imagery.geo import reproject

THE_MAP = -1


@dataclass(frozen=True)
class Placement:
    camera: Camera
    block: int
    """Photos that links hold together have one number. A lone photo is a block too."""
    is_on_map: bool = False
    """The camera's ground is then in the metres of the layout's CRS."""

    @property
    def plane(self) -> int:
        """Only photos on one plane can be compared."""
        return THE_MAP if self.is_on_map else self.block


@dataclass(frozen=True)
class Layout:
    """A survey's photos, by their number among its shots."""

    shots: Sequence[Shot]
    placements: dict[int, Placement]
    crs: str = ""
    unplaced: frozenset[int] = frozenset()
    """Those that probably overlap others, and cannot be laid beside them."""
    links: Sequence[Link] = field(default=(), repr=False)

    def planes(self) -> dict[int, list[int]]:
        photos: dict[int, list[int]] = {}
        for photo, placed in sorted(self.placements.items()):
            photos.setdefault(placed.plane, []).append(photo)
        return photos

    def resolution_m(self, photo: int) -> float | None:
        """What the flight shows comes first, since a height tag is from the take-off."""
        if (placed := self.placements.get(photo)) and placed.is_on_map:
            return placed.camera.pixel_size
        return self.shots[photo].tags.resolution_m


def place_photos(linked: Linked, stated_m: Sequence[float | None] | None = None) -> Layout:
    """`stated_m` has the resolution that the user gave for each shot, if any."""
    shots = linked.shots
    stated_m = stated_m or [None] * len(shots)
    pixels_m = [
        stated or shot.tags.resolution_m for stated, shot in zip(stated_m, shots, strict=True)
    ]
    positions, crs = map_positions([shot.tags for shot in shots])
    steps = list(_steps(shots))
    fixes = _believable(positions, shots, steps)
    blocks = list(_fitted_blocks(shots, linked.links, fixes))
    placements = {
        photo: Placement(camera, block.photos[0], block.is_on_map)
        for block in blocks
        for photo, camera in zip(block.photos, block.cameras, strict=True)
    }
    if crs and not _is_gps_wrong(blocks):
        tagged = _tagged_cameras(shots, fixes, pixels_m, placements, crs)
        placements |= _placed_by_tags(blocks, tagged, fixes)
    links = [link for block in blocks for link in block.links]
    unplaced = _near_by_gps(placements, positions, shots, pixels_m)
    is_known = np.isfinite(fixes) & any(placed.is_on_map for placed in placements.values())
    unplaced |= _breaks_in_series(placements, shots, steps, links, is_known.tolist())
    return Layout(shots, placements, crs, frozenset(unplaced), links)


_PAUSE_STEPS, _LEAST_PAUSE_S = 4, 10


def _steps(shots: Sequence[Shot]) -> Iterator[tuple[int, int]]:
    """Photos that one camera took one after the other, with no pause between them."""
    pairs = [
        (a, b) for a, b in pairwise(shooting_order(shots)) if _lens(shots[a]) == _lens(shots[b])
    ]
    gaps = [abs((shots[b].tags.time_s or 0) - (shots[a].tags.time_s or 0)) for a, b in pairs]
    pause_s = max(_PAUSE_STEPS * float(np.median(gaps or 0)), _LEAST_PAUSE_S)
    return (pair for pair, gap in zip(pairs, gaps, strict=True) if gap <= pause_s)


def _lens(shot: Shot) -> object:
    return shot.tags.camera, sorted(shot.size or ()), shot.tags.focal_px


_JUMP_STEPS = 8


def _believable(positions: Plane, shots: Sequence[Shot], steps: list[tuple[int, int]]) -> Plane:
    """Positions that are those of a photo's centre: not stale, no jump, and of no far view."""
    fixes = np.where([shot.tags.is_oblique or not shot.size for shot in shots], math.nan, positions)
    moves = {pair: abs(positions[pair[1]] - positions[pair[0]]) for pair in steps}
    moves = {pair: move for pair, move in moves.items() if math.isfinite(move)}
    far_m = _JUMP_STEPS * max(float(np.median([*moves.values()] or 0)), GPS_ERROR_M)
    shortest: dict[int, float] = {}
    for pair, move in moves.items():
        shortest |= {photo: min(shortest.get(photo, math.inf), move) for photo in pair}
        if move == 0:
            fixes[pair[1]] = math.nan
    fixes[[photo for photo, move in shortest.items() if move > far_m]] = math.nan
    return np.asarray(fixes)


@dataclass(frozen=True)
class _Block:
    photos: list[int]
    cameras: list[Camera]
    links: list[Link]
    is_on_map: bool = False
    contradicts_gps: bool = False


# In spots. Tall trees leave less than this of a true link.
_FALSE_LINK = 0.05


def _fitted_blocks(
    shots: Sequence[Shot], links: Sequence[Link], fixes: Plane, photos: Sequence[int] = ()
) -> Iterator[_Block]:
    """Links that the others contradict are dropped, which may part a block."""
    for members, own in _connected(photos or sorted(shooting_order(shots)), links):
        sizes = [shots[photo].size or (0, 0) for photo in members]
        if not own:
            yield _Block(members, [Camera(sizes[0])], [])
            continue
        number = {photo: place for place, photo in enumerate(members)}
        ties = [Link(number[link.first], number[link.second], link.spots) for link in own]
        cameras, places = rough_cameras(sizes, ties), fixes[members]
        is_wide = _spread_m(places) >= _WIDE_M
        move = _onto_map(cameras, places) if is_wide else None
        factor, origin = move or (1, 0)
        cameras = fit_cameras(
            [camera.moved(factor, 0) for camera in cameras],
            ties,
            [_lens(shots[photo]) for photo in members],
            places - (origin if move else math.nan),
        )
        errors = link_errors(cameras, ties)
        # A false link strains its true neighbours too, so the worst go first.
        is_false = ~(errors <= max(_FALSE_LINK, errors.max() / 4))
        if is_false.any():
            true = [link for link, dropped in zip(own, is_false, strict=True) if not dropped]
            yield from _fitted_blocks(shots, true, fixes, members)
        else:
            cameras = [camera.moved(1, origin) for camera in cameras]
            yield _Block(members, cameras, own, bool(move), is_wide and not move)


def _connected(
    photos: Sequence[int], links: Sequence[Link]
) -> Iterator[tuple[list[int], list[Link]]]:
    groups = {photo: [photo] for photo in photos}
    for link in links:
        smaller, larger = sorted((groups[link.first], groups[link.second]), key=len)
        if smaller is not larger:
            larger += smaller
            groups |= dict.fromkeys(smaller, larger)
    own: dict[int, list[Link]] = {group[0]: [] for group in groups.values()}
    for link in links:
        own[groups[link.first][0]].append(link)
    return ((sorted(groups[first]), its) for first, its in own.items())


# Photos that GPS spreads this far take their scale and direction from it, or only their direction.
_WIDE_M, _APART_M = 2.5 * GPS_ERROR_M, GPS_ERROR_M
_MOST = 0.6


def _median(values: Plane) -> complex:
    return complex(np.median(values.real), np.median(values.imag))


def _spread_m(places: Plane) -> float:
    known = places[np.isfinite(places)]
    return float(np.quantile(abs(known - _median(known)), 0.75)) if len(known) else 0


def _onto_map(cameras: Sequence[Camera], places: Plane) -> tuple[complex, complex] | None:
    """The factor and the shift that bring most cameras to where GPS puts them, if any do."""
    is_known = np.isfinite(places)
    centres, places = np.array([camera.centre for camera in cameras])[is_known], places[is_known]
    order = np.argsort(abs(centres - centres[abs(centres - centres.mean()).argmax()]))
    across = np.roll(order, len(order) // 2)
    factor = _median((places[order] - places[across]) / (centres[order] - centres[across] + 1e-9))
    misses = abs(factor * centres + _median(places - factor * centres) - places)
    spread_m = _spread_m(places)
    agrees = misses <= max(min(3 * GPS_ERROR_M, spread_m / 2), spread_m / 4)
    return fit_similarity(centres[agrees], places[agrees]) if agrees.mean() >= _MOST else None


def _is_gps_wrong(blocks: Sequence[_Block]) -> bool:
    return (
        sum(len(block.photos) * (block.contradicts_gps - block.is_on_map) for block in blocks) > 0
    )


_SAME_HEADING = math.radians(20)
_SAME_SCALE = 0.25
_WITNESSES = 5


def _tagged_cameras(
    shots: Sequence[Shot],
    fixes: Plane,
    pixels_m: Sequence[float | None],
    placements: dict[int, Placement],
    crs: str,
) -> dict[int, Camera]:
    """Cameras by the tags alone, for photos whose tags agree with the nearest linked photos.

    Those show how far the height is from that above the ground. A heading that is wrong on one
    strip is wrong by as much for its neighbours on that strip, and is corrected by them.
    """
    reaches = {}
    for photo, shot in enumerate(shots):
        tags, pixel_m = shot.tags, pixels_m[photo]
        if shot.size and pixel_m and tags.heading_deg is not None and cmath.isfinite(fixes[photo]):
            turn = cmath.exp(-1j * math.radians(tags.heading_deg))
            reaches[photo] = pixel_m * math.hypot(*shot.size) / 2 * turn
    if not reaches:
        return {}
    north = _north(fixes[next(iter(reaches))], crs)
    witnesses = np.array([photo for photo in reaches if placements[photo].is_on_map], int)
    tagged = np.array([reaches[photo] * north for photo in witnesses])
    errors = np.array([placements[photo].camera.reach for photo in witnesses]) / tagged
    cameras = {}
    for photo in reaches.keys() - set(witnesses.tolist()):
        reach, error = reaches[photo] * north, 1 + 0j
        if len(witnesses):
            is_other_way = abs(np.angle(tagged / reach)) > _SAME_HEADING
            nearest = np.lexsort([abs(fixes[witnesses] - fixes[photo]), is_other_way])[:_WITNESSES]
            nearest = nearest[is_other_way[nearest] == is_other_way[nearest[0]]]
            error = _median(errors[nearest])
            if np.mean(abs(errors[nearest] - error) < _SAME_SCALE * abs(error)) < _MOST:
                continue
        cameras[photo] = Camera(placements[photo].camera.size, fixes[photo], reach * error)
    return cameras


def _north(place: complex, crs: str) -> complex:
    """The turn from the map's own north to the true one."""
    degrees = reproject(as_points(np.array([place])), source=crs, target="EPSG:4326")
    step = (
        as_plane(reproject(degrees + np.array([0, 1e-4]), source="EPSG:4326", target=crs)) - place
    )
    return complex(step[0] / abs(step[0]) / 1j)


def _placed_by_tags(
    blocks: Sequence[_Block], tagged: dict[int, Camera], fixes: Plane
) -> dict[int, Placement]:
    """Lone photos, and blocks too small for GPS alone to give their size and direction."""
    placements = {}
    for block in blocks:
        if block.is_on_map or block.contradicts_gps:
            continue
        own = dict(zip(block.photos, block.cameras, strict=True))
        places = fixes[block.photos]
        by_gps = _onto_map(block.cameras, places) if _spread_m(places) >= _APART_M else None
        factors = np.array([tagged[k].reach / own[k].reach for k in own if k in tagged], complex)
        if by_gps:
            factor = by_gps[0] * (np.median(abs(factors / by_gps[0])) if len(factors) else 1)
        elif len(factors) and np.mean(abs(factors / factors[0] - 1) < _SAME_SCALE) >= _MOST:
            factor = _median(factors)
        else:
            continue
        shifts = places - factor * np.array([camera.centre for camera in block.cameras])
        shift = _median(shifts[np.isfinite(shifts)])
        for photo, camera in own.items():
            placements[photo] = Placement(camera.moved(factor, shift), block.photos[0], True)
    return placements


def _lesser(a: int, b: int, placements: dict[int, Placement], sizes: dict[int, int]) -> list[int]:
    """Of two photos on different planes, the one with fewer companions; both if they are alone."""
    one, other = sizes[placements[a].plane], sizes[placements[b].plane]
    return [a, b] if one == other == 1 else [a if one < other else b]


def _plane_sizes(placements: dict[int, Placement]) -> dict[int, int]:
    return Counter(placed.plane for placed in placements.values())


def _near_by_gps(
    placements: dict[int, Placement],
    positions: Plane,
    shots: Sequence[Shot],
    pixels_m: Sequence[float | None],
) -> set[int]:
    """Photos that are off the map, though GPS has them within a photo's width of another plane."""
    on_map = [one.camera.pixel_size for one in placements.values() if one.is_on_map]
    usual_m = float(np.median(on_map or 0))
    known = [photo for photo in placements if cmath.isfinite(positions[photo])]
    planes, sizes = np.array([placements[k].plane for k in known]), _plane_sizes(placements)
    places, doubtful = positions[known], set()
    for photo in known:
        width_m = (pixels_m[photo] or usual_m) * min(shots[photo].size or (0, 0))
        if width_m and not placements[photo].is_on_map:
            away = np.where(
                planes != placements[photo].plane, abs(places - positions[photo]), np.inf
            )
            if away.min() < width_m:
                doubtful.update(_lesser(photo, known[away.argmin()], placements, sizes))
    return doubtful


_FEW_FEATURES = 30
_LEAST_STEPS = 3
# In spots: photos this close share about a third.
_LONG_STEP = 0.9


def _breaks_in_series(
    placements: dict[int, Placement],
    shots: Sequence[Shot],
    steps: list[tuple[int, int]],
    links: Sequence[Link],
    gps_decides: Sequence[bool],
) -> set[int]:
    """Where each photo of a series overlaps the next as a rule, those at which the chain breaks.

    Names alone are weaker evidence than times. They are believed of a photo that shows nothing to
    link by, and of a lone one in a series whose photos overlap widely.
    """
    moves = {frozenset((link.first, link.second)): link for link in links}
    linked = [moves[frozenset(step)] for step in steps if frozenset(step) in moves]
    is_blank = [shot.features < _FEW_FEATURES for shot in shots]
    testable = sum(not (is_blank[a] or is_blank[b]) for a, b in steps)
    if len(linked) < max(_LEAST_STEPS, testable / 2):
        return set()
    is_dense = np.median([abs(link.similarity()[1]) for link in linked]) < _LONG_STEP
    sizes, doubtful = _plane_sizes(placements), set()
    for a, b in steps:
        if placements[a].plane != placements[b].plane and not (gps_decides[a] and gps_decides[b]):
            for photo in _lesser(a, b, placements, sizes):
                is_lone = sizes[placements[photo].plane] == 1
                if shots[photo].tags.time_s or is_blank[photo] or (is_lone and is_dense):
                    doubtful.add(photo)
    return doubtful
