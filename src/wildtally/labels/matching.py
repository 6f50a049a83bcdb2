"""One-to-one matching of two sets of points within a radius.

Only pairs within the radius are ever listed, so the cost follows their number. SciPy's sparse
assignment takes minutes on a colony, where those pairs chain into one piece; a search for the
nearest way to make room does not.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from wildtally.errors import WildtallyError

Points = NDArray[np.float64]
Indices = NDArray[np.intp]

MAX_PAIRS = 50_000_000
_MAX_EXACT_GROUP = 2000


def match(truth: Points, predicted: Points, radius: float) -> tuple[Indices, Indices]:
    """Indices of as many pairs within `radius` as can be made.

    Of such matchings it is the one of least total distance, except within a chain of more than
    2,000 points in reach of each other, where near partners are only preferred.

    >>> match(np.array([[0, 0], [3, 0]]), np.array([[1, 0], [-2, 0], [9, 9]]), radius=2)
    (array([0, 1]), array([1, 0]))
    """
    prediction, animal = _pairs_in_reach(predicted, truth, radius)
    candidates, nearest = np.unique(prediction, return_index=True)
    distance = np.linalg.norm(predicted[candidates] - truth[animal[nearest]], axis=1)
    order = candidates[np.argsort(distance, kind="stable")]
    partner = _seat(order, prediction, animal, len(predicted), len(truth))

    for rows, columns in _contested_groups(prediction, animal, len(predicted), len(truth)):
        distances = cdist(predicted[rows], truth[columns])
        # One more pair must outweigh any saving in distance.
        out_of_reach = radius * (len(rows) + 1)
        row, column = linear_sum_assignment(np.where(distances > radius, out_of_reach, distances))
        partner[rows] = -1
        partner[rows[row]] = np.where(distances[row, column] > radius, -1, columns[column])

    paired = np.flatnonzero(partner >= 0)
    paired = paired[np.argsort(partner[paired])]
    return partner[paired], paired


def hits_by_score(
    truth: Points, predicted: Points, scores: NDArray[np.floating], radius: float
) -> NDArray[np.bool_]:
    """Which predictions are hits, so that at every threshold they number as in `match`.

    Predictions join from the best score down. One is a hit if the earlier hits can make room
    for it by changing partners, so a hit stays a hit and one pass serves a whole curve.
    """
    prediction, animal = _pairs_in_reach(predicted, truth, radius)
    candidates = np.unique(prediction)
    order = candidates[np.argsort(-scores[candidates], kind="stable")]
    return _seat(order, prediction, animal, len(predicted), len(truth)) >= 0


def require_few_neighbours(first: KDTree, second: KDTree, radius: float) -> None:
    """A radius in the wrong unit reaches every point, and listing the pairs would fill memory."""
    if first.n * second.n > MAX_PAIRS and first.count_neighbors(second, radius) > MAX_PAIRS:
        raise WildtallyError(
            f"over {MAX_PAIRS:,} pairs of points are within the matching radius: "
            "it should be about the size of one animal"
        )


def _pairs_in_reach(predicted: Points, truth: Points, radius: float) -> tuple[Indices, Indices]:
    """Ordered by prediction, and then nearest first."""
    trees = KDTree(predicted), KDTree(truth)
    require_few_neighbours(*trees, radius)
    pairs = trees[0].sparse_distance_matrix(trees[1], radius, output_type="ndarray")
    order = np.lexsort((pairs["v"], pairs["i"]))
    return pairs["i"][order], pairs["j"][order]


def _seat(
    order: Indices, prediction: Indices, animal: Indices, n_predicted: int, n_truth: int
) -> Indices:
    """Each prediction's animal or -1, giving one to each in `order` for which room can be made."""
    starts = np.searchsorted(prediction, np.arange(n_predicted + 1)).tolist()
    in_reach = animal.tolist()
    holder, held, exhausted = [-1] * n_truth, [-1] * n_predicted, [False] * n_truth

    def make_room(newcomer: int) -> None:
        reached_from: dict[int, int] = {}
        queue = [newcomer]
        for seeker in queue:
            for seat in in_reach[starts[seeker] : starts[seeker + 1]]:
                if exhausted[seat] or seat in reached_from:
                    continue
                reached_from[seat] = seeker
                if holder[seat] < 0:
                    while seat >= 0:
                        taker = holder[seat] = reached_from[seat]
                        held[taker], seat = seat, held[taker]
                    return
                queue.append(holder[seat])
        # No later search can find a free animal through these, which keeps a colony fast.
        for seat in reached_from:
            exhausted[seat] = True

    for newcomer in order.tolist():
        make_room(newcomer)
    return np.array(held, np.intp)


def _contested_groups(
    prediction: Indices, animal: Indices, n_predicted: int, n_truth: int
) -> list[tuple[Indices, Indices]]:
    """The predictions and animals of each chain that offers a choice and is small enough."""
    n = n_predicted + n_truth
    links = coo_array((np.ones(len(animal), bool), (prediction, n_predicted + animal)), (n, n))
    group = connected_components(links, directed=False)[1]
    size = np.bincount(group)[group]
    members = np.flatnonzero((size > 2) & (size <= _MAX_EXACT_GROUP))
    members = members[np.argsort(group[members], kind="stable")]
    edges = np.flatnonzero(np.diff(group[members], prepend=-1, append=-1))
    groups = (members[start:stop] for start, stop in pairwise(edges))
    return [(ids[ids < n_predicted], ids[ids >= n_predicted] - n_predicted) for ids in groups]


def spacing(sets: Sequence[Points]) -> float:
    """The usual distance from a point to the next of its own set."""
    gaps = [KDTree(xy).query(xy, k=2)[0][:, 1] for xy in sets if len(xy) > 1]
    return float(np.median(np.concatenate(gaps))) if gaps else 0
