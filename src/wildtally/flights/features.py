"""A photo's SIFT features, and whether two photos show the same ground by them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from wildtally.flights.cameras import (
    TIES,
    Plane,
    Size,
    as_plane,
    as_points,
    to_pixels,
    to_spots,
)
from wildtally.imagery.image import Image
from wildtally.imagery.preview import thumbnail

Indices = NDArray[np.intp]

# SIFT begins by doubling a picture, so one at half its size loses little.
_LEAST_SIDE_PX = 200
_MOST_FEATURES, _PX_A_FEATURE = 1500, 120
_LEAST_CONTRAST = 0.015
_CELLS = 8
DESCRIPTOR_LENGTH = 128

# Photos are worked on side by side, which keeps to the cores that this process may use.
cv2.setNumThreads(1)


@dataclass(frozen=True)
class Features:
    """In an order such that the first few of any number are spread over the photo."""

    size: Size
    spots: Plane
    arrows: Plane
    """Each feature's size and direction."""
    descriptors: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.spots)


def find_features(image: Image, most_side_px: int) -> Features:
    """In a reduced picture, whose area is at most the square of `most_side_px`."""
    size = image.facts.width, image.facts.height
    side_px = math.sqrt(math.prod(size))
    scale = min(max(side_px / 2, _LEAST_SIDE_PX), most_side_px, side_px) / side_px
    grey = cv2.cvtColor(thumbnail(image, math.ceil(max(size) * scale)), cv2.COLOR_RGB2GRAY)
    reduced = grey.shape[1], grey.shape[0]
    wanted = min(_MOST_FEATURES, grey.size // _PX_A_FEATURE)
    sift = cv2.SIFT.create(2 * wanted, 3, _LEAST_CONTRAST, 10, 1.6, cv2.CV_8U, True)
    found, descriptors = sift.detectAndCompute(grey, None) if wanted else ((), None)
    if not found:
        none = np.zeros(0, complex)
        return Features(size, none, none, np.zeros((0, DESCRIPTOR_LENGTH), np.uint8))
    x, y, width, angle, strength = np.transpose(
        [(*k.pt, k.size, k.angle, k.response) for k in found]
    )
    spots = to_spots((np.column_stack([x, y]) + 0.5) * np.divide(size, reduced), size)
    arrows = width / (math.hypot(*reduced) / 2) * np.exp(-1j * np.radians(angle))
    kept = _in_turns(_cells(spots, size), np.lexsort([angle, x, y, -strength]))[:wanted]
    # The roots of a histogram compare better than its values (Arandjelović and Zisserman, 2012).
    counts = np.asarray(descriptors, np.float32)[kept]
    roots = np.sqrt(counts / counts.sum(axis=1, keepdims=True).clip(1))
    return Features(size, spots[kept], arrows[kept], (512 * roots).clip(0, 255).astype(np.uint8))


def _cells(spots: Plane, size: Size) -> Indices:
    column, row = (to_pixels(spots, size) / size * _CELLS).astype(np.intp).clip(0, _CELLS - 1).T
    return np.asarray(row * _CELLS + column)


def _in_turns(cells: Indices, order: Indices) -> Indices:
    """`order` with the first of every cell, then the second of every cell, and so on."""
    by_cell = np.argsort(cells[order], kind="stable")
    sorted_cells = cells[order][by_cell]
    turns = np.empty(len(order), np.intp)
    turns[by_cell] = np.arange(len(order)) - np.searchsorted(sorted_cells, sorted_cells)
    return order[np.argsort(turns, kind="stable")]


_RATIO = 0.85
_LEAST_TIES, _TIES_FOR_PERSPECTIVE = 6, 14
# In spots: what a tilt leaves of a match, what relief leaves, and what is no movement at all.
_LOOSE, _TIGHT, _STILL = 0.04, 0.008, 0.003
_SAME_ARROW = 0.45
_MOST_ZOOM = 4
_LEAST_SPREAD = 0.25


def find_ties(first: Features, second: Features, *, is_expected: bool = False) -> Plane | None:
    """The spots at which two photos show the same ground, or None if they share none.

    What stays in its place is no ground that was flown over, but a caption, a scale bar or the
    view of a fixed camera. One object in two pictures is none either: the matches must be spread
    over what the two would share, unless GPS says that an overlap `is_expected`.
    """
    if min(len(first), len(second)) < _LEAST_TIES:
        return None
    here, there = _matches(first, second)
    moves = abs(first.spots[here] - second.spots[there]) > _STILL
    here, there = here[moves], there[moves]
    source, target = first.spots[here], second.spots[there]
    agreed = _agreeing(source, target, second.arrows[there] / first.arrows[here])
    if agreed is None:
        return None
    homography, is_tie = agreed
    source, target = source[is_tie], target[is_tie]
    if not is_expected and np.median(abs(source - target)) < 2 * _STILL:
        return None
    sides = (first, source, homography, second), (second, target, np.linalg.inv(homography), first)
    cells = _cells(source, first.size)
    spread = max(_spread(*side) for side in sides)
    if len(set(cells)) < 3 or (spread < _LEAST_SPREAD and not is_expected):
        return None
    return np.stack([source, target])[:, _in_turns(cells, np.arange(len(cells)))[:TIES]]


def _matches(first: Features, second: Features) -> tuple[Indices, Indices]:
    """Features that are each other's nearest by a margin, the best first, and one to a spot."""
    likeness = _unit(first.descriptors) @ _unit(second.descriptors).T
    rows, nearest = np.arange(len(first)), likeness.argmax(axis=1)
    best = likeness[rows, nearest]
    is_mutual = best >= likeness.max(axis=0)[nearest]
    likeness[rows, nearest] = -1
    ratios = (1 - best) / np.maximum(1 - likeness.max(axis=1), 1e-6)
    here = np.flatnonzero(is_mutual & (ratios < _RATIO**2))
    here = here[np.unique(first.spots[here], return_index=True)[1]]
    here = here[np.argsort(ratios[here], kind="stable")]
    return here, nearest[here]


def _unit(descriptors: NDArray[np.uint8]) -> NDArray[np.float32]:
    values = descriptors.astype(np.float32)
    return np.asarray(values / np.linalg.norm(values, axis=1, keepdims=True).clip(1))


_TRIED_MATCHES = 40


def _agreeing(
    source: Plane, target: Plane, turns: Plane
) -> tuple[NDArray[np.float64], NDArray[np.bool_]] | None:
    """A homography, and the matches that bear it out in place, size and direction."""
    if len(source) < _LEAST_TIES:
        return None
    a, b = np.triu_indices(min(len(source), _TRIED_MATCHES), 1)
    factors = (target[a] - target[b]) / (source[a] - source[b])
    is_likely = (abs(turns[a] - factors) < _SAME_ARROW * abs(factors)) & (
        (abs(factors) > 1 / _MOST_ZOOM) & (abs(factors) < _MOST_ZOOM)
    )
    if not is_likely.any():
        return None
    a, factors = a[is_likely][:100, None], factors[is_likely][:100, None]
    shifts = target[a] - factors * source[a]
    is_alike = abs(turns / factors - 1) < _SAME_ARROW
    is_near = is_alike & (abs(factors * source + shifts - target) < _LOOSE)
    best = int(is_near.sum(axis=1).argmax())
    if is_near[best].sum() < _LEAST_TIES:
        return None
    if is_alike[best].sum() >= _TIES_FOR_PERSPECTIVE:
        ends = (as_points(spots[is_alike[best]]) for spots in (source, target))
        homography = cv2.findHomography(next(ends), next(ends), cv2.RANSAC, _TIGHT, maxIters=300)[0]
        if homography is not None:
            is_tie = is_alike[best] & (abs(_carried(source, homography) - target) < _TIGHT)
            if is_tie.sum() >= _TIES_FOR_PERSPECTIVE:
                return np.asarray(homography, float), is_tie
    factor, shift = factors[best, 0], shifts[best, 0]
    rows = [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]]
    return np.array([*rows, [0, 0, 1]]), is_near[best]


def _carried(spots: Plane, homography: NDArray[np.generic]) -> Plane:
    moved = cv2.perspectiveTransform(as_points(spots)[None], np.asarray(homography, float))
    return as_plane(np.asarray(moved[0], float))


def _spread(own: Features, ties: Plane, homography: NDArray[np.float64], other: Features) -> float:
    """Of the cells of a photo that have features which the other should show, the share tied."""
    pixels = to_pixels(_carried(own.spots, homography), other.size)
    shared = own.spots[((pixels > 0) & (pixels < other.size)).all(axis=1)]
    return len(set(_cells(ties, own.size))) / max(len(set(_cells(shared, own.size))), 1)


_INDEXED, _DIMENSIONS, _NEIGHBOURS = 400, 32, 8
_SAMPLED_PHOTOS = 50
_DIRECTIONS = 12
_LEAST_VOTES = 3
_MOST_IN_A_TREE = 250_000


def look_alikes(features_of: Callable[[int], Features], count: int, most: int) -> list[list[int]]:
    """For each photo, the others with which it shares the most features, in that order.

    Search trees hold some features of every photo, so that no pairs have to be tried.
    """
    sample = [
        features_of(k).descriptors[:_INDEXED] for k in range(0, count, count // _SAMPLED_PHOTOS + 1)
    ]
    described = _unit(np.concatenate(sample))
    axes = np.linalg.eigh(np.cov(described.T) if len(described) > 1 else np.eye(DESCRIPTOR_LENGTH))[
        1
    ]
    axes = axes[:, -_DIMENSIONS:].astype(np.float32)
    points = np.empty((count * _INDEXED, _DIMENSIONS), np.float32)
    angles, starts = np.empty(len(points), np.float32), [0]
    for photo in map(features_of, range(count)):
        own = slice(starts[-1], starts[-1] + min(len(photo), _INDEXED))
        points[own] = _unit(photo.descriptors[:_INDEXED]) @ axes
        angles[own] = np.angle(photo.arrows[:_INDEXED]) / (2 * np.pi) * _DIRECTIONS
        starts.append(own.stop)
    if starts[-1] <= _NEIGHBOURS:
        return [[] for _ in range(count)]
    owners = np.repeat(np.arange(count, dtype=np.int32), np.diff(starts))
    found_for, is_near = _nearest_features(points[: starts[-1]])

    def alike(photo: int) -> list[int]:
        own = slice(starts[photo], starts[photo + 1])
        if own.start == own.stop:
            return []
        found = found_for[own]
        is_vote = is_near[own] & (owners[found] != photo)
        # Features of the same ground have all turned by the same angle.
        turns = (angles[found] - angles[own, None])[is_vote]
        others, voters = np.unique(owners[found][is_vote], return_inverse=True)
        votes = np.zeros((len(others), _DIRECTIONS), int)
        for rounded in (np.floor(turns), np.floor(turns) + 1):
            np.add.at(votes, (voters, rounded.astype(int) % _DIRECTIONS), 1)
        best = votes.max(axis=1, initial=0)
        order = np.argsort(-best, kind="stable")[:most]
        return list(others[order[best[order] >= _LEAST_VOTES]].tolist())

    return [alike(photo) for photo in range(count)]


def _nearest_features(points: NDArray[np.float32]) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Each point's neighbours, and which of them are clearly nearer than the last.

    OpenCV clears a mark for every point of a tree at each query, so one tree for a large flight
    would take time as the square of its size. The points are first halved along their widest axes.
    """
    found = np.empty((len(points), _NEIGHBOURS), np.int32)
    is_near, parts = np.empty(found.shape, bool), [(np.arange(len(points)), _DIMENSIONS - 1)]
    while parts:
        own, axis = parts.pop()
        if len(own) > _MOST_IN_A_TREE:
            halves = np.array_split(own[np.argsort(points[own, axis], kind="stable")], 2)
            parts += [(half, axis - 1) for half in halves]
            continue
        cv2.setRNGSeed(0)
        tree = cv2.flann.Index(held := points[own], {"algorithm": 1, "trees": 2})
        nearest, squares = tree.knnSearch(held, _NEIGHBOURS, params={"checks": 32})
        found[own], is_near[own] = (
            own[np.asarray(nearest, np.intp)],
            squares < 0.6 * squares[:, -1:],
        )
    return found, is_near
