"""Sharing out the ground that several photos show, so that each piece and each animal counts once.

Ground goes to the photo whose centre is nearest, which sees it from most nearly above.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from wildtally.flights.cameras import Camera, as_plane, as_points
from wildtally.imagery.geo import Points

# A lens bends a straight edge, so it is carried over in pieces.
_PIECES_A_SIDE = 8


def frame_of(camera: Camera) -> Any:
    return shapely.box(0, 0, *camera.size)


def on_ground(area: Any, camera: Camera) -> Any:
    pieces = shapely.segmentize(area, max(camera.size) / _PIECES_A_SIDE)
    return _polygons(shapely.transform(pieces, camera.to_ground))


def in_photo(area: Any, camera: Camera) -> Any:
    pieces = shapely.segmentize(area, abs(camera.reach) / _PIECES_A_SIDE)
    return _polygons(_polygons(shapely.transform(pieces, camera.to_pixels)) & frame_of(camera))


def _polygons(shape: Any) -> Any:
    parts = shapely.get_parts(shapely.make_valid(shape, method="structure", keep_collapsed=False))
    return shapely.multipolygons(parts[shapely.area(parts) > 0]) if len(parts) else shape


def share_out(footprints: Sequence[Any], cameras: Sequence[Camera]) -> list[Any]:
    """The ground that each photo answers for. Together they cover the footprints exactly once."""
    centres = np.array([camera.centre for camera in cameras], complex)
    # Photos from one spot would each leave their ground to the other.
    centres += np.arange(len(centres)) * 1e-7 * abs(cameras[0].reach)
    tree, shares = shapely.STRtree(footprints), []
    for photo, own in enumerate(footprints):
        others = tree.query(own, "intersects")
        others = others[others != photo]
        corners = as_plane(shapely.get_coordinates(own))
        for other in others[np.argsort(abs(centres[others] - centres[photo]))]:
            middle, step = (centres[other] + centres[photo]) / 2, centres[other] - centres[photo]
            if len(corners) and (((corners - middle) * step.conjugate()).real > 0).any():
                ahead = step / abs(step) * 2 * abs(corners - middle).max()
                beyond = shapely.Polygon(
                    as_points(middle + ahead * np.array([1j, 1 + 1j, 1 - 1j, -1j]))
                )
                own = _polygons(own - _polygons(beyond & footprints[other]))
                corners = as_plane(shapely.get_coordinates(own))
        shares.append(own)
    return shares


# In spots: how far apart two photos may put one animal.
_SAME_ANIMAL = 0.02


def count_once(
    points: Sequence[Points], cameras: Sequence[Camera], shares: Sequence[Any]
) -> list[NDArray[np.bool_]]:
    """Which of each photo's detections, given in its pixels, stand for a distinct animal.

    They are those on the photo's own ground. But two photos never agree exactly on a place, so an
    animal on a seam may fall to both or to neither: there, its sightings count as one.
    """
    grounds = [camera.to_ground(xy) for camera, xy in zip(cameras, points, strict=True)]
    is_own = [shapely.contains_xy(share, *xy.T) for share, xy in zip(shares, grounds, strict=True)]
    reach = _SAME_ANIMAL * float(np.median([abs(camera.reach) for camera in cameras]))
    sightings = [
        (photo, number)
        for photo, (share, xy) in enumerate(zip(shares, grounds, strict=True))
        if len(xy) and not share.is_empty
        for number in np.flatnonzero(
            shapely.contains_xy(share.boundary.buffer(reach, quad_segs=2), *xy.T)
        ).tolist()
    ]
    places = np.array([grounds[photo][number] for photo, number in sightings]).reshape(-1, 2)
    for animal in _animals(places, [photo for photo, _ in sightings], reach):
        middle = shapely.Point(places[animal].mean(axis=0))
        seen = [sightings[member] for member in animal]
        if sum(is_own[photo][number] for photo, number in seen) != 1:
            nearest = min(seen, key=lambda sighting: shares[sighting[0]].distance(middle))
            for photo, number in seen:
                is_own[photo][number] = (photo, number) == nearest
    return is_own


def _animals(places: Points, photos: Sequence[int], reach: float) -> list[list[int]]:
    """Groups of sightings by different photos, joined from the nearest pair on."""
    from scipy.spatial import KDTree

    pairs = KDTree(places).query_pairs(reach, output_type="ndarray")
    apart = np.linalg.norm(places[pairs[:, 0]] - places[pairs[:, 1]], axis=1)
    groups: dict[int, list[int]] = {}
    for a, b in pairs[np.argsort(apart, kind="stable")].tolist():
        joined = groups.get(a, [a]) + groups.get(b, [b])
        if len({photos[member] for member in joined}) == len(joined):
            groups |= dict.fromkeys(joined, joined)
    return [group for member, group in groups.items() if member == group[0]]


def heat_share(heat: NDArray[np.floating], area: Any, size: tuple[int, int]) -> float:
    """The part of a regressor's count that lies in `area`, by its map over a photo of `size`.

    >>> heat_share(np.array([[3.0, 1.0]]), shapely.box(0, 0, 5, 10), (20, 10))
    0.375
    """
    rows, columns = np.indices(heat.shape)
    width, height = np.divide(size, heat.shape[::-1])
    cells = shapely.box(columns * width, rows * height, (columns + 1) * width, (rows + 1) * height)
    shapely.prepare(area)
    inside = shapely.covers(area, cells).astype(float)
    is_cut = shapely.intersects(area, cells) & (inside == 0)
    inside[is_cut] = shapely.area(shapely.intersection(cells[is_cut], area)) / (width * height)
    weights = heat.clip(0) if heat.max() > 0 else np.ones(heat.shape)
    return float(np.average(inside, weights=weights))


_LEAST_GAP = 0.01


def find_gaps(footprints: Sequence[Any]) -> list[Any]:
    """Ground that no photo shows, though photos lie around it or on both sides of it."""
    usual_area = float(np.median(shapely.area(footprints)))
    reach = usual_area**0.5 / 2
    covered = shapely.union_all(footprints).simplify(reach / 100)
    closed = covered.buffer(reach, join_style="mitre").buffer(-reach, join_style="mitre")
    outline = shapely.union_all(
        shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(closed)))
    )
    missed = shapely.get_parts(outline - covered.buffer(reach / 1000, join_style="mitre"))
    # The notches of a ragged edge are open to the outside along much of their own.
    rim = outline.boundary.buffer(reach / 100)
    return [
        gap
        for gap in missed
        if gap.area >= _LEAST_GAP * usual_area and (gap.boundary & rim).length < gap.length / 5
    ]
