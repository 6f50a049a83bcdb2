"""From a detector's density to as many points as it sums to.

Each peak takes the density around it, and breaks it into shares of at most one animal, each with
a place. That needs only the neighbourhood, so it is done window by window. The shares of an image
are then rounded together, as seats are by the largest remainder.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.image import Scales
from wildtally.inference.peaks import Detections, Map, find_peaks
from wildtally.models.files import ANIMALS_PER_UNIT

if TYPE_CHECKING:
    from wildtally.models.bundle import Density

# Away from even so faint a peak there is only noise, which would add up over empty ground.
_FAINTEST_PEAK = 0.03
_LEAST_SHARE = 0.1
# No heap is as deep as this. It bounds the work on imagery that the network cannot read.
_MOST_AT_A_PEAK = 12
# Shares are rounded in fixed squares, so that a colony's count owes nothing to distant ground.
_SQUARE_PX = 512


def reach_for(peak_radius: int) -> int:
    """Cells that span an animal. The limit bounds the work where `model.scale` leaves them huge."""
    return min(4 * max(peak_radius, 1), 12)


def sight_cells(density: Density | None, *, radius: int) -> int:
    """How far a detection depends on the map. A peak is compared with its neighbours. A share
    looks to its peak, that peak's furthest cell, a rival for the cell, and its neighbours."""
    return (3 * density.reach if density else 0) + max(radius, 1)


def find_shares(logits: Map, density: Density, *, radius: int) -> Detections:
    """Places, each with a score that is the part of an animal there, from 0 to 1.

    The last of the `logits` is the density's. Its cells go to the nearest peak in reach.

    >>> from wildtally.models.bundle import Density
    >>> logits = np.full((5, 5, 2), -20, np.float32)
    >>> logits[2, 2], logits[2, 3] = (3, 12), (1, 8)
    >>> find_shares(logits, Density(reach=2), radius=1).scores.round(2).tolist()
    [1.0, 1.0, 0.5]
    """
    classes = logits[..., :-1]
    peaks = find_peaks(classes, radius=radius, min_score=_FAINTEST_PEAK)
    cells, offsets = peaks.xy.astype(int), _offsets(density.reach)
    held = _held_by_peaks(logits[..., -1], cells, offsets)
    left = density.factor * held.sum(axis=1, dtype=np.float64)
    parts = [replace(peaks, scores=np.minimum(left, 1).astype(np.float32))]

    # A further animal goes where there is much density, far from those that are placed.
    apart = ((offsets[:, None] - offsets) ** 2).sum(axis=2).astype(np.float32) + 0.1
    nearest = np.broadcast_to(apart[0], held.shape)
    for _ in range(1, _MOST_AT_A_PEAK):
        more = left > 1
        if not more.any():
            break
        cells, held, nearest, left = cells[more], held[more], nearest[more], left[more] - 1
        chosen = (held * nearest).argmax(axis=1)
        nearest = np.minimum(nearest, apart[chosen])
        places, shares = cells + offsets[chosen], np.minimum(left, 1).astype(np.float32)
        kinds = classes[places[:, 1], places[:, 0]].argmax(axis=-1)
        parts.append(Detections(places + 0.5, shares, kinds))
    return Detections.joined(parts)


def _offsets(reach: int) -> NDArray[np.int64]:
    """As x and y, nearest first."""
    square = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    lengths = np.hypot(*square.T)
    return square[np.argsort(lengths, kind="stable")[: (lengths <= reach).sum()]]


def _held_by_peaks(logits: Map, cells: NDArray[np.int64], offsets: NDArray[np.int64]) -> Map:
    """For each peak and offset, the animals in that cell, unless a nearer peak has them."""
    reach = offsets.max()
    unclaimed = np.pad(logits, reach, constant_values=-np.inf)
    flat, steps = unclaimed.ravel(), (1, unclaimed.shape[1])
    centres, held = (cells + reach) @ steps, np.empty((len(offsets), len(cells)), np.float32)
    for row, step in zip(held, offsets @ steps, strict=True):
        row[:], flat[centres + step] = flat[centres + step], -np.inf
    return np.asarray(np.logaddexp(0, held.T, order="C") * ANIMALS_PER_UNIT)


def round_shares(shares: Detections, *, scale: Scales, threshold: float) -> Detections:
    """In each square, the greatest shares become animals, as many as all of them sum to.

    Those are scored from `threshold` up and the others under it, as any detector's are.
    `scale` is working pixels for each of those that the shares are placed in.

    >>> shares = Detections(np.zeros((3, 2)), np.float32([0.4, 0.45, 0.4]), np.zeros(3, int))
    >>> (round_shares(shares, scale=(1, 1), threshold=0.5).scores >= 0.5).tolist()
    [False, True, False]
    """
    cols, rows = (shares.xy * scale / _SQUARE_PX).astype(np.int64).T
    squares = rows * (cols.max(initial=0) + 1) + cols
    order = np.lexsort((-shares.scores, squares))
    places = np.empty(len(shares))
    places[order] = np.arange(len(shares)) - np.searchsorted(squares[order], squares[order])
    counted = places < np.bincount(squares, shares.scores).round()[squares]
    counted &= shares.scores >= _LEAST_SHARE
    # Cubed, so that half an animal scores near the threshold, where a doubtful peak does.
    parts = shares.scores.clip(0, 0.999)
    scores = np.where(counted, threshold + (1 - threshold) * parts**3, threshold * parts)
    return replace(shares, scores=scores.astype(np.float32))
