"""Which units to recount: priority sampling (Duffield, Lund and Thorup 2007).

Each unit keeps one random number for good. So a sample of any size holds all the smaller ones,
and an audit can be extended without wasting a recount.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Mask = NDArray[np.bool_]
Strata = NDArray[np.int64]

# A unit's stratum is the sum of what holds for it.
ORDINARY, LOOKS_EMPTY, DRIFTED = 0, 1, 2

# What is assumed before any recount. It sets only how well recounts are spent, not what they show.
_BLIND_SHARE, _BLIND_IF_ORDINARY, _BLIND_AT_MOST = 0.05, 0.03, 0.5
_VARIANCE_PER_ANIMAL, _RELATIVE_ERROR = 0.25, 0.1


@dataclass(frozen=True)
class Suspicion:
    """Where a model may be blind, as far as its predictions and the drift flags show."""

    predicted: Values
    strata: Strata
    typical: float
    """The mean prediction where there are animals."""

    @classmethod
    def of(cls, predicted: Values, drifted: Mask | None = None) -> Self:
        """A unit looks empty if it is, or is far below the rest.

        >>> Suspicion.of(np.array([0, 50, 90, 95, 100, 100, 105, 110, 110.0])).strata.tolist()
        [1, 1, 0, 0, 0, 0, 0, 0, 0]
        """
        occupied = predicted[predicted >= 0.5]
        lower, upper = map(float, np.quantile(occupied if occupied.size else [0], [0.25, 0.75]))
        # Counts scatter at least as chance does, however alike these are.
        far_below = lower - 2 * max(upper - lower, math.sqrt(lower))
        strata = LOOKS_EMPTY * (predicted < max(0.5, 0.4 * lower, far_below))
        strata += 0 if drifted is None else DRIFTED * drifted
        return cls(predicted, strata, max(float(occupied.mean()), 1) if occupied.size else 1)

    @property
    def drifted(self) -> Mask:
        return self.strata >= DRIFTED

    def misses(self, typical: float) -> Values:
        """How many animals each unit would hide, were the model blind there."""
        misses: Values = np.maximum(typical - self.predicted, self.drifted * self.predicted / 2)
        return misses

    def sizes(self) -> Values:
        """Chances follow the expected error, of ordinary counting and of blindness together."""
        predicted, strata = self.predicted, self.strata
        # The more units look alike, the less likely it is that any one of them is the blind spot.
        blind_units = _BLIND_SHARE * max(int((predicted >= 0.5).sum()), 1)
        blind = np.minimum(blind_units / np.bincount(strata)[strata], _BLIND_AT_MOST)
        blind[strata == DRIFTED] /= 3  # Chance flags some.
        blind[strata == ORDINARY] = _BLIND_IF_ORDINARY
        animals = predicted + np.where(strata & LOOKS_EMPTY, 0.1, 0.5)
        ordinary = _VARIANCE_PER_ANIMAL * animals + (_RELATIVE_ERROR * predicted) ** 2
        # Doubled, they are on the scale of √(prediction + ½), which audits of format 1 hold.
        sizes: Values = 2 * np.sqrt(ordinary + blind * self.misses(self.typical) ** 2)
        return sizes


@dataclass(frozen=True)
class AuditSample:
    sizes: Values
    strata: Strata
    drawn: NDArray[np.intp]
    """Indices of units, the highest priority first."""
    threshold: float
    """The highest priority that was not drawn, or 0 if all were."""

    @property
    def probabilities(self) -> Values:
        """Each unit's chance of being drawn, given the other units' random numbers."""
        return self.sizes / np.maximum(self.sizes, self.threshold)

    def threshold_for(self, n: int) -> float:
        """The one at which the probabilities add up to `n`, with the largest units certain."""
        return float((np.cumsum(np.sort(self.sizes))[::-1][:n] / (n - np.arange(n))).min())


def draw(sizes: Values, strata: Strata, random_numbers: Values, n: int) -> AuditSample:
    """`random_numbers` are uniform on (0, 1].

    >>> sample = draw(np.array([1.0, 1.0, 4.0]), np.zeros(3, int), np.array([0.5, 0.1, 0.9]), 2)
    >>> sample.drawn.tolist(), sample.probabilities.tolist()
    ([1, 2], [0.5, 0.5, 1.0])
    """
    priorities = sizes / random_numbers
    order = np.argsort(-priorities)
    threshold = float(priorities[order[n]]) if n < len(order) else 0.0
    return AuditSample(sizes, strata, order[:n], threshold)
