"""An image that one observer's labels claim twice, whose animals would count twice."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from wildtally.errors import WildtallyError
from wildtally.labels.marks import ambiguous, where
from wildtally.labels.matching import spacing
from wildtally.labels.placement import upload_prefixes
from wildtally.labels.readers.vectors import parse_crs
from wildtally.labels.sources import UNKNOWN_CRS, LabelSet

_METRES_A_DEGREE = 111_000


def without_repeats(labels: LabelSet, marks: pd.DataFrame) -> pd.DataFrame:
    """Refuse an image that is labelled twice by one observer, or keep the labels that replace.

    Each of `marks` has a `target`, which stands for the image that it lies on.
    """
    if (labels.files["repeats"] == "add").all():
        return marks
    keys = pd.DataFrame(
        {"origin": marks["origin"], "entry": marks["entry"], "as": upload_prefixes(marks["image"])}
    )
    claim = keys.groupby(list(keys), sort=False).ngroup()
    is_shared = claim.groupby(marks["target"]).transform("nunique") > 1
    if not is_shared.any():
        return marks
    shared = marks[is_shared].assign(claim=claim)
    shared = shared.assign(
        repeats=labels.setting("repeats", shared),
        lists_visits=labels.setting("lists_visits", shared),
        on_map=labels.setting("space", shared) == "map",
    )
    claims = _Claims(shared)
    replaced = set()
    for target, rows in shared.groupby("target").indices.items():
        for one, other in claims.rivals(rows):
            first, second = shared.iloc[one], shared.iloc[other]
            if "replace" in (first["repeats"], second["repeats"]):
                loser = first if second["repeats"] == "replace" else second
                replaced.add((target, loser["claim"], loser["observer"]))
            elif "add" not in (first["repeats"], second["repeats"]):
                raise _labelled_twice(first, second)
    triples = pd.MultiIndex.from_frame(shared[["target", "claim", "observer"]])
    return marks.drop(shared.index[triples.isin(list(replaced))]) if replaced else marks


class _Claims:
    """A claim is one part of one file, such as a task, a layer, or all of a table."""

    def __init__(self, marks: pd.DataFrame) -> None:
        self._columns = {name: marks[name].to_numpy() for name in marks}
        in_degrees = [
            crs for crs in set(marks["crs"]) - {"", UNKNOWN_CRS} if parse_crs(crs).is_geographic
        ]
        unit = np.where(marks["crs"].isin(in_degrees), _METRES_A_DEGREE, 1)
        self._xy = marks[["x", "y"]].to_numpy(float) * unit[:, None]

    def rivals(self, rows: NDArray[np.intp]) -> Iterator[tuple[int, int]]:
        """Among one image's rows, the first of each two claims that cannot both be right."""
        claim, observer, origin = (self._columns[n] for n in ("claim", "observer", "origin"))
        parts: dict[tuple[str, int], list[int]] = {}
        for row in rows.tolist():
            parts.setdefault((observer[row], claim[row]), []).append(row)
        own = sorted(parts.values())
        on_map = self._columns["on_map"]
        alike = self._alike(own)
        if on_map[rows].all():
            yield from ((own[a][0], own[b][0]) for a, b in sorted(alike))
            return
        for (a, one), (b, other) in combinations(enumerate(own), 2):
            first, second = one[0], other[0]
            if on_map[first] or on_map[second]:
                are_rivals = (a, b) in alike
            elif origin[first] == origin[second]:
                are_rivals = claim[first] != claim[second]
            else:
                are_rivals = observer[first] == observer[second] and (
                    (a, b) in alike or self._contradict(one, other)
                )
            if are_rivals:
                yield first, second

    def _contradict(self, one: list[int], other: list[int]) -> bool:
        """A file for each class is common, and its blank rows speak only for that class."""
        if "replace" in self._columns["repeats"][[one[0], other[0]]]:
            return True
        if empty := [rows for rows in (one, other) if np.isnan(self._xy[rows]).all()]:
            return len(empty) == 1 and bool(self._columns["lists_visits"][empty[0][0]])
        return self._share_a_class(one, other)

    def _share_a_class(self, one: list[int], other: list[int]) -> bool:
        ours, theirs = (set(self._columns["class"][rows]) for rows in (one, other))
        return bool(ours & theirs) or {""} in (ours, theirs)

    def _alike(self, parts: list[list[int]]) -> set[tuple[int, int]]:
        """The pairs of one observer's claims that mark the same animals."""
        observers = [self._columns["observer"][rows[0]] for rows in parts]
        found = set()
        for observer in (name for name, n in Counter(observers).items() if n > 1):
            own = [index for index, name in enumerate(observers) if name == observer]
            points = [(xy := self._xy[parts[index]])[~np.isnan(xy[:, 0])] for index in own]
            exact = _coinciding(points, 1)
            for a, b in exact | _coinciding(points, spacing(points) / 4):
                # A pup lies close to its mother.
                if (a, b) in exact or self._share_a_class(parts[own[a]], parts[own[b]]):
                    found.add((own[a], own[b]))
        return found


def _coinciding(sets: Sequence[NDArray[np.float64]], radius: float) -> set[tuple[int, int]]:
    """The pairs of sets in which most points of the smaller have a partner in the other."""
    owner = np.repeat(np.arange(len(sets)), [len(xy) for xy in sets])
    xy = np.concatenate(sets)
    if not len(xy):
        return set()
    # The few nearest, since thousands of points may lie on one spot.
    gaps, partners = KDTree(xy).query(xy, k=[1, 2, 3, 4], distance_upper_bound=radius + 1e-9)
    point, rank = np.nonzero(np.isfinite(gaps))
    met = np.unique(np.column_stack([point, owner[partners[point, rank]]]), axis=0)
    pairs = Counter(
        (int(owner[index]), int(other)) for index, other in met if owner[index] != other
    )
    # One point near another may be chance.
    least = 1 if radius <= 1 else 2
    return {
        (min(pair), max(pair))
        for pair, n in pairs.items()
        if n >= least and 2 * n > len(sets[pair[0]])
    }


def _labelled_twice(first: pd.Series, second: pd.Series) -> WildtallyError:
    choices = {
        "repeats=replace": "if the later one corrects the other",
        "repeats=add": "if they mark different animals on one image",
    }
    if first["origin"] != second["origin"]:
        choices["observer=NAME"] = "for each file if they are by different people"
    elif not second["image"]:
        choices = {"layer=NAME": "to read only one of its folders", **choices}
    what = f"the image {second['image']!r}" if second["image"] else "the same ground"
    return ambiguous(
        f"{where(first)} and {where(second)} both label {what}",
        choices,
        otherwise="if they are of two images with one name, name them apart, or give each "
        "its `site`",
    )
