"""From a photo's pixels to flat ground, and fitting every photo of a flight to that ground at once.

A point on a plane is a complex number here, with the imaginary axis upwards or to the north, so
that a turn with a change of scale is one multiplication. A spot is a point of a photo, from its
centre and in units of half its diagonal.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.geo import Points

Plane = NDArray[np.complex128]
Size = tuple[int, int]

TIES = 24
"""How many points tie two photos together. More would cost time and add little."""


def to_spots(xy: Points, size: Size) -> Plane:
    x, y = (np.reshape(xy, (-1, 2)) - np.divide(size, 2)).T
    return np.asarray((x - 1j * y) / (math.hypot(*size) / 2))


def to_pixels(spots: Plane, size: Size) -> Points:
    return np.asarray(as_points(spots.conj()) * (math.hypot(*size) / 2) + np.divide(size, 2))


def as_points(plane: Plane) -> Points:
    return np.stack([plane.real, plane.imag], axis=-1)


def as_plane(xy: Points) -> Plane:
    return np.asarray(xy[..., 0] + 1j * xy[..., 1])


@dataclass(frozen=True)
class Link:
    """Two photos, by number, and the spots at which each shows the same points of the ground."""

    first: int
    second: int
    spots: Plane
    """A row for each of the two photos, with at most `TIES` columns."""

    def similarity(self) -> tuple[complex, complex]:
        return fit_similarity(self.spots[0], self.spots[1])


def fit_similarity(source: Plane, target: Plane) -> tuple[complex, complex]:
    """The factor and the shift that take `source` nearest to `target`."""
    centred = source - source.mean()
    factor = np.vdot(centred, target) / np.vdot(centred, centred)
    return complex(factor), complex(target.mean() - factor * source.mean())


@dataclass(frozen=True)
class Camera:
    """A homography and a lens, in terms that each have a usual value.

    >>> camera = Camera((400, 300), centre=10 + 20j, reach=5)
    >>> camera.to_ground(np.array([[400, 0]])).tolist(), camera.pixel_size
    ([[14.0, 23.0]], 0.02)
    """

    size: Size
    centre: complex = 0
    reach: complex = 1
    """On the ground, the step from the centre to the right by half the photo's diagonal."""
    stretch: complex = 0
    tilt: complex = 0
    barrel: float = 0

    @property
    def pixel_size(self) -> float:
        """At the centre, in the ground's units."""
        return abs(self.reach) / (math.hypot(*self.size) / 2)

    def to_ground(self, xy: Points) -> Points:
        terms = np.array(self._terms())
        return as_points(_project(terms, to_spots(xy, self.size))[0])

    def to_pixels(self, ground: Points) -> Points:
        """For ground that the photo shows, or nearly."""
        level = (as_plane(ground) - self.centre) / self.reach
        level = (level - self.stretch * level.conj()) / (1 - abs(self.stretch) ** 2)
        spots = straight = level / (1 - (self.tilt.conjugate() * level).real)
        for _ in range(6):
            bend = self.barrel * abs(spots) ** 2
            spots = spots - (spots * (1 + bend) - straight) / np.maximum(1 + 3 * bend, 0.2)
        return to_pixels(spots, self.size)

    def moved(self, factor: complex, shift: complex) -> "Camera":
        return replace(self, centre=self.centre * factor + shift, reach=self.reach * factor)

    def _terms(self) -> list[float]:
        pairs = (self.centre, complex(np.log(complex(self.reach))), self.stretch, self.tilt)
        return [*(part for pair in pairs for part in (pair.real, pair.imag)), self.barrel]


_OWN_TERMS = 8


def _project(terms: NDArray[np.float64], spots: Plane) -> tuple[Plane, NDArray[np.float64]]:
    """Where spots lie on the ground, and the scale there. The last axis of `terms` is a camera."""
    centre, log_reach, stretch, tilt = (as_plane(terms[..., None, k : k + 2]) for k in (0, 2, 4, 6))
    bend = terms[..., None, _OWN_TERMS] * (spots.real**2 + spots.imag**2)
    straight = spots * (1 + bend)
    depth = np.maximum(1 + (tilt.conj() * straight).real, 0.1)
    reach = np.exp(log_reach)
    ground = centre + reach * (straight + stretch * straight.conj()) / depth
    return ground, abs(reach) * np.maximum(1 + 2 * bend, 0.1) / (depth * np.sqrt(depth))


def rough_cameras(sizes: Sequence[Size], links: Sequence[Link]) -> list[Camera]:
    """Level cameras for photos that are all linked together, in the first one's spots."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import breadth_first_order
    from scipy.sparse.linalg import splu

    ends = np.array([(link.first, link.second) for link in links])
    steps = np.log([link.similarity()[0] for link in links])
    # Turns add up only to within whole circles, which a first guess along a tree settles.
    step = dict(zip(map(tuple, ends.tolist()), steps, strict=True))
    graph = coo_array((np.ones(len(ends)), ends.T), shape=(len(sizes),) * 2)
    order, parents = breadth_first_order(graph.tocsr(), 0, directed=False)
    guess = np.zeros(len(sizes), complex)
    for photo, parent in zip(order[1:].tolist(), parents[order[1:]].tolist(), strict=True):
        onward = step[photo, parent] if (photo, parent) in step else -step[parent, photo]
        guess[photo] = guess[parent] + onward
    rows = np.repeat(np.arange(len(ends)), 2)
    differences = coo_array((np.tile([1.0, -1], len(ends)), (rows, ends.ravel()))).tocsc()[:, 1:]

    def agreeing(wanted: Plane) -> Plane:
        """Values whose differences are near those wanted, but for those of a few false links."""
        weights = np.array([link.spots.shape[1] / TIES for link in links]) ** 2
        trust = np.ones(len(links))
        for _ in range(4):
            weighted = differences.T.multiply(weights * trust)
            solved = splu((weighted @ differences).tocsc()).solve(weighted @ as_points(wanted))
            misses = abs(differences @ as_plane(solved) - wanted)
            trust = 1 / (1 + (misses / max(3 * float(np.median(misses)), 0.05)) ** 2)
        return np.append(0, as_plane(solved))

    left = np.log(np.exp(steps - (guess[ends[:, 0]] - guess[ends[:, 1]])))
    reaches = np.exp(guess + agreeing(left))
    middles = reaches[ends] * np.array([link.spots.mean(axis=1) for link in links])
    centres = agreeing(middles[:, 1] - middles[:, 0])
    return list(map(Camera, sizes, centres.tolist(), reaches.tolist()))


# How far a tie is expected to miss, in spots. Relief causes most of that, and is shared by ties.
_TIE_ERROR = 0.004
_USUAL_STRETCH, _USUAL_TILT, _USUAL_BARREL = 0.01, 0.05, 0.03
GPS_ERROR_M = 4.0
_MOST_STEPS = 20
_LINKS_AT_ONCE = 1000
_NUDGE = 1e-6


def fit_cameras(
    cameras: Sequence[Camera], links: Sequence[Link], lenses: Sequence[object], fixes: Plane
) -> list[Camera]:
    """Move all cameras until their ties meet on the ground, by Gauss-Newton with a Cauchy loss.

    Photos with equal `lenses` share one distortion. `fixes` are where GPS puts their centres, in
    the ground's metres, or NaN. They keep a long flight from bending.
    """
    from scipy.sparse import diags_array

    count, solve = len(cameras), _Solver()
    lens = np.unique(list(map(str, lenses)), return_inverse=True)[1]
    own = np.arange(count * _OWN_TERMS).reshape(count, _OWN_TERMS)
    places = np.column_stack([own, own.size + lens]).astype(np.int32)
    values = np.zeros(own.size + lens.max() + 1)
    values[places] = [camera._terms() for camera in cameras]
    has_fix, reach = np.isfinite(fixes), np.abs([camera.reach for camera in cameras])
    usual, firmness = np.zeros_like(values), np.zeros_like(values)
    firmness[places[:, 4:]] = (
        np.repeat([_USUAL_STRETCH, _USUAL_TILT, _USUAL_BARREL], [2, 2, 1]) ** -2
    )
    usual[places[has_fix, :2]] = as_points(fixes[has_fix])
    # Without GPS nothing holds the whole in place, but for this slight drag on each step.
    drag = np.full_like(values, 1e-2)
    drag[places[:, :2]] /= reach[:, None] ** 2
    for step in range(_MOST_STEPS):
        # At first every tie is far off, and none should be taken for a false one.
        tolerance = _TIE_ERROR * max(16 / 2**step, 1)
        off = abs(as_plane(values[places[has_fix, :2]]) - fixes[has_fix])
        firmness[places[has_fix, :2]] = 1 / (GPS_ERROR_M**2 + off[:, None] ** 2)
        normal, slope = diags_array(firmness + drag).tocsc(), firmness * (values - usual)
        for start in range(0, len(links), _LINKS_AT_ONCE):
            some = links[start : start + _LINKS_AT_ONCE]
            more, steeper = _normal_equations(values, places, some, tolerance)
            normal, slope = normal + more, slope + steeper
        change = solve(normal, slope)
        values -= change / max(1, 4 * abs(change[places[:, 2:]]).max())
        if tolerance == _TIE_ERROR and abs(change[places[:, 2:]]).max() < _TIE_ERROR / 4:
            break
    fitted = []
    for camera, terms in zip(cameras, values[places], strict=True):
        centre, log_reach, stretch, tilt = as_plane(terms[:-1].reshape(-1, 2)).tolist()
        step_right = complex(np.exp(log_reach))
        fitted.append(Camera(camera.size, centre, step_right, stretch, tilt, float(terms[-1])))
    return fitted


_QUICK_TO_FACTOR, _MOST_ITERATIONS = 300 * _OWN_TERMS, 50


class _Solver:
    """Solves each step's equations. To factor them costs more for each photo as a flight grows,
    so a large one's are factored once, and that leads conjugate gradients on the later steps."""

    def __init__(self) -> None:
        self._factors: Any = None

    def __call__(self, normal: Any, slope: NDArray[np.float64]) -> NDArray[np.float64]:
        from scipy.sparse.linalg import LinearOperator, cg, splu

        if self._factors is not None and len(slope) > _QUICK_TO_FACTOR:
            guide = LinearOperator(normal.shape, self._factors.solve, dtype=float)
            change, is_unsettled = cg(normal, slope, rtol=1e-4, maxiter=_MOST_ITERATIONS, M=guide)
            if not is_unsettled:
                return np.asarray(change)
            del guide
        self._factors = None  # Two sets would double the memory.
        self._factors = splu(
            normal, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
        return np.asarray(self._factors.solve(slope))


def link_errors(cameras: Sequence[Camera], links: Sequence[Link]) -> NDArray[np.float64]:
    """By how much each link's ties miss each other on the ground, in spots: their median."""
    ends, spots, is_tie = _stacked(links)
    terms = np.array([camera._terms() for camera in cameras])
    misses = abs(_misses(*_project(terms[ends], spots)))
    return np.asarray(np.nanmedian(np.where(is_tie, misses, np.nan), axis=1))


def _stacked(links: Sequence[Link]) -> tuple[NDArray[np.intp], Plane, NDArray[np.bool_]]:
    spots, is_tie = np.zeros((len(links), 2, TIES), complex), np.zeros((len(links), TIES), bool)
    for row, link in enumerate(links):
        spots[row, :, : link.spots.shape[1]] = link.spots
        is_tie[row, : link.spots.shape[1]] = True
    return np.array([(link.first, link.second) for link in links]), spots, is_tie


def _misses(ground: Plane, scales: NDArray[np.float64]) -> Plane:
    """In the photos' own units, or the best fit would be to shrink the ground to a point."""
    return np.asarray((ground[:, 0] - ground[:, 1]) / np.sqrt(scales[:, 0] * scales[:, 1]))


def _normal_equations(
    values: NDArray[np.float64], places: NDArray[np.int32], links: Sequence[Link], tolerance: float
) -> tuple[Any, NDArray[np.float64]]:
    from scipy.sparse import coo_array

    ends, spots, is_tie = _stacked(links)
    terms = values[places[ends]]
    ground, scales = _project(terms, spots)
    misses = _misses(ground, scales)
    slopes = np.empty((*terms.shape, TIES), complex)
    for term, nudge in enumerate(np.eye(terms.shape[-1]) * _NUDGE):
        nudged_ground, nudged_scales = _project(terms + nudge, spots)
        for side, is_side in enumerate(np.eye(2, dtype=bool)[..., None]):
            nudged = (
                np.where(is_side, nudged_ground, ground),
                np.where(is_side, nudged_scales, scales),
            )
            slopes[:, side, term] = (_misses(*nudged) - misses) / _NUDGE
    weights = np.sqrt(is_tie / (1 + abs(misses / tolerance) ** 2)) / _TIE_ERROR
    jacobian = (slopes.reshape(len(links), -1, TIES) * weights[:, None]).view(float)
    where = places[ends].reshape(len(links), -1)
    blocks = jacobian @ jacobian.transpose(0, 2, 1)
    rows, columns = np.broadcast_arrays(where[:, :, None], where[:, None, :])
    normal = coo_array((blocks.ravel(), (rows.ravel(), columns.ravel())), shape=(len(values),) * 2)
    slope = jacobian @ (misses * weights).view(float)[..., None]
    return normal.tocsc(), np.bincount(where.ravel(), slope.ravel(), len(values)).astype(float)
