"""From a network's map to one point for each animal."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

Map = NDArray[np.float32]

# A detector's fainter peaks are kept for scoring, to give a whole precision-recall curve.
SCORE_FLOOR = 0.02


@dataclass(frozen=True)
class Detections:
    xy: NDArray[np.float64]
    scores: NDArray[np.float32]
    classes: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: NDArray[Any]) -> "Detections":
        return Detections(self.xy[which], self.scores[which], self.classes[which])

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        return cls(
            np.concatenate([np.empty((0, 2)), *(part.xy for part in parts)]),
            np.concatenate([np.empty(0, np.float32), *(part.scores for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.classes for part in parts)]),
        )


def animal_logits(logits: Map) -> Map:
    """The log-odds of an animal of any class, from logits whose last axis is the class."""
    planes = list(np.moveaxis(logits, -1, 0))
    if len(planes) == 1:
        return np.asarray(planes[0])
    top = np.maximum(reduce(np.maximum, planes), np.finfo(np.float32).min)
    with np.errstate(divide="ignore"):
        return np.asarray(top + np.log(sum(np.exp(plane - top) for plane in planes)))


def sigmoid(logits: Map) -> Map:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-logits)))


def find_peaks(logits: Map, *, radius: int, min_score: float) -> Detections:
    """The cells that are highest within `radius` rows and columns, in reading order.

    Of equal cells the first wins. A position is refined within its cell and never leaves it.
    Logits are compared, because the sigmoid rounds confident neighbours to the same score.

    >>> logits = np.full((3, 4, 1), -9, np.float32)
    >>> logits[1, 2] = 9
    >>> find_peaks(logits, radius=1, min_score=0.5).xy
    array([[2.5, 1.5]])
    """
    animal = animal_logits(logits)
    border = max(radius, 1)
    padded = np.pad(animal, border, constant_values=-np.inf)
    flat, stride = padded.ravel(), padded.shape[1]
    cells = np.flatnonzero(flat > _surely_below(min_score))
    # Nearest neighbours first: they rule out most cells, which leaves little for the others.
    offsets = itertools.product(range(-radius, radius + 1), repeat=2)
    for down, across in sorted(offsets, key=lambda offset: math.hypot(*offset))[1:]:
        step = down * stride + across
        beats = np.greater if step < 0 else np.greater_equal
        cells = cells[beats(flat[cells], flat[cells + step])]
    cells = cells[sigmoid(flat[cells]) >= min_score]
    rows, cols = np.divmod(cells, stride)
    rows, cols = rows - border, cols - border
    xy = np.column_stack([cols + _summit(flat, cells, 1), rows + _summit(flat, cells, stride)])
    return Detections(xy, sigmoid(flat[cells]), logits[rows, cols].argmax(axis=-1))


def _surely_below(score: float) -> float:
    """A logit that falls short of `score` however its sigmoid is rounded."""
    nearly = 0.999 * min(score, 1)
    return math.log(nearly / (1 - nearly)) if nearly > 0 else -math.inf


def _summit(flat: Map, cells: NDArray[np.intp], step: int) -> NDArray[np.float64]:
    """Where in each cell, from 0 to just under 1, a parabola through its neighbours peaks."""
    before, centre, after = (flat[cells + shift].astype(np.float64) for shift in (-step, 0, step))
    with np.errstate(divide="ignore", invalid="ignore"):
        shift = 0.5 * (after - before) / (2 * centre - before - after)
    return np.clip(0.5 + np.nan_to_num(shift), 0, 1 - 1e-6)
