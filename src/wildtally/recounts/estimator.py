"""An audit's statistics: the sample, the corrected total, its interval, and availability.

Units are drawn by priority sampling (Duffield, Lund and Thorup 2007). Each keeps one random number
for good. So a sample of any size holds all the smaller ones, and an audit can be extended without
wasting a recount.

A t interval fails where a few large errors make up much of the total, because the samples that
miss them are both wrong and sure. So, as in Fay and Feuer's (1997) gamma interval for weighted
counts, each error stands for a gamma-distributed number of others, and each limit allows for one
more bad unit that the sample happened to miss.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from wildtally.errors import WildtallyError

Values = NDArray[np.float64]

# What a unit that the model calls empty is taken to hold, so that it too can be drawn.
_UNSEEN_ANIMALS = 0.5


def sizes_for(predicted: Values) -> Values:
    """Chances follow the expected error, which for a count grows as its square root."""
    return np.sqrt(predicted + _UNSEEN_ANIMALS)


@dataclass(frozen=True)
class AuditSample:
    sizes: Values
    drawn: NDArray[np.intp]
    """Indices of units, the highest priority first."""
    threshold: float
    """The highest priority that was not drawn, or 0 if all were."""

    @property
    def probabilities(self) -> Values:
        """Each unit's chance of being drawn, given the other units' random numbers."""
        return self.sizes / np.maximum(self.sizes, self.threshold)


def draw(sizes: Values, random_numbers: Values, n: int) -> AuditSample:
    """`random_numbers` are uniform on (0, 1].

    >>> sample = draw(np.array([1.0, 1.0, 4.0]), np.array([0.5, 0.1, 0.9]), 2)
    >>> sample.drawn.tolist(), sample.probabilities.tolist()
    ([1, 2], [0.5, 0.5, 1.0])
    """
    priorities = sizes / random_numbers
    order = np.argsort(-priorities)
    return AuditSample(sizes, order[:n], float(priorities[order[n]]) if n < len(order) else 0.0)


TAIL = 0.025
# An overcount is bounded by its prediction, which also makes it likely to be drawn. A miss is not.
_UNSEEN_MISSES, _UNSEEN_OVERCOUNTS = 1.0, 0.5
# In the heaviest tail that has a variance, the next record is on average twice the last.
_NEXT_RECORD = 2.0
_SIZE_OF_EMPTY, _SIZE_OF_ONE_ANIMAL = sizes_for(np.array([0.5, 1.0])).tolist()


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% limits."""

    total: float
    low: float
    high: float

    @property
    def margin(self) -> float:
        return (self.high - self.low) / 2


@dataclass(frozen=True)
class Doubt:
    sample: AuditSample
    recounts: Values
    errors: Values
    """Recount less corrected prediction, for each drawn unit."""

    def margins(self, part: NDArray[np.bool_]) -> tuple[float, float]:
        """How far the truth may lie below and above the estimate for some of the units."""
        sample = self.sample
        unseen_size = sample.sizes[part].sum() - sample.sizes[sample.drawn] @ part[sample.drawn]
        return self._margins(part[sample.drawn].astype(float), unseen_size)

    def foreseen_margin(self, n: int) -> float:
        """Half the width with `n` recounts, if the new ones are like those so far."""
        sample = self.sample
        ordered = np.sort(sample.sizes)[::-1]
        # The threshold at which the probabilities add up to n, with the k largest units certain.
        threshold = (np.cumsum(ordered[::-1])[::-1][:n] / (n - np.arange(n))).min()
        larger = replace(sample, threshold=float(threshold))
        copies = (larger.probabilities / sample.probabilities)[sample.drawn]
        unseen_size = float(sample.sizes @ (1 - larger.probabilities))
        return sum(replace(self, sample=larger)._margins(copies, unseen_size)) / 2

    def _margins(self, copies: Values, unseen_size: float) -> tuple[float, float]:
        sample = self.sample
        probabilities = sample.probabilities[sample.drawn]
        scales, shapes = self.errors / probabilities, copies * (1 - probabilities)

        def margin(sign: int, worst: float, unseen: float) -> float:
            # A small site can do no worse than to have every unit as bad as the worst.
            scale = worst * min(sample.threshold, unseen_size / _upper_gamma_quantile(unseen))
            every = np.append(sign * scales, scale), np.append(shapes, unseen)
            return float(unseen * scale + _upper_deviation(*every))

        overcount, miss = self._worst_errors()
        return margin(-1, overcount, _UNSEEN_OVERCOUNTS), margin(1, miss, _UNSEEN_MISSES)

    def _worst_errors(self) -> tuple[float, float]:
        """The overcount and the miss to allow for, as multiples of a unit's size."""
        sizes = self.sample.sizes
        standardised = np.abs(self.errors) / sizes[self.sample.drawn]
        worst, least_size = float(standardised.max()), float(sizes.min())
        overcount = max(min(worst, sizes.max()), 1 / max(least_size, _SIZE_OF_ONE_ANIMAL))

        # Animals missed one by one give a dispersion of at most 1. More means whole groups.
        dispersion = math.sqrt(np.mean(standardised**2))
        next_record = worst * min(max(dispersion, 1), _NEXT_RECORD)
        # Where most units look empty, a sample without an error may still have passed by a group.
        groups = self.recounts[self.recounts > 0]
        empty_share = sizes[sizes < _SIZE_OF_EMPTY].sum() / sizes.sum()
        passed_by = max(empty_share * np.median(groups), 1) if groups.size else 1
        return overcount, max(next_record, passed_by / least_size)


def _upper_deviation(scales: Values, shapes: Values) -> float:
    """From the mean of a sum of gamma variables to its upper limit, by its first three moments."""
    variance = float(shapes @ scales**2)
    # Skew may widen an interval, but is too poorly known to narrow one.
    skew = min(max(2 * float(shapes @ scales**3) / variance**1.5, 1e-3), math.sqrt(8))
    shape = 4 / skew**2
    return float((_upper_gamma_quantile(shape) - shape) * math.sqrt(variance / shape))


# The correction starts from this many imagined recounts that agree with the model.
_PRIOR_RECOUNTS = 2


@dataclass(frozen=True)
class Estimator:
    sample: AuditSample
    recounts: Values
    """In the order of `sample.drawn`."""
    expected: Values
    """Each unit's corrected prediction."""

    @classmethod
    def fit(cls, sample: AuditSample, predicted: Values, recounts: Values) -> Self:
        """Regress the model's errors on its predictions and the sizes, leaving each unit out.

        A unit's correction rests on the n − 1 other units of highest priority, whether or not it
        was drawn itself. That keeps the total exactly unbiased, which a regression is not.
        """
        sizes, drawn = sample.sizes, sample.drawn
        features = np.column_stack([predicted / sizes, np.ones_like(sizes)])
        seen, errors = features[drawn], (recounts - predicted[drawn]) / sizes[drawn]
        squares, products = seen[:, :, None] * seen[:, None, :], seen * errors[:, None]
        prior = np.diag(_PRIOR_RECOUNTS * np.average(features**2, axis=0, weights=sizes) + 1e-9)
        slopes = np.linalg.solve(
            squares.sum(0) - squares + prior, (products.sum(0) - products)[..., None]
        )[..., 0]
        corrections = features @ slopes[-1]
        corrections[drawn] = (seen * slopes).sum(1)
        return cls(sample, recounts, predicted + corrections * sizes)

    def contributions(self) -> Values:
        """Their sum over any set of units is design-unbiased for that set's true total."""
        drawn = self.sample.drawn
        contributions = self.expected.copy()
        contributions[drawn] += self._errors / self.sample.probabilities[drawn]
        return contributions

    def total(self, part: NDArray[np.bool_] | None = None) -> Interval:
        """Of all units, or of a part such as a site. It is never less than was recounted there."""
        part = np.ones(len(self.expected), bool) if part is None else part
        inside = part[self.sample.drawn]
        recounted = float(self.recounts[inside].sum())
        if inside.sum() == part.sum():
            return Interval(recounted, recounted, recounted)
        total = float(self.contributions()[part].sum())
        below, above = self._doubt.margins(part)
        # A total that is raised to the recounts takes its upper margin along.
        least = max(total, recounted)
        return Interval(least, max(total - below, recounted), least + above)

    def recounts_for(self, precision: float) -> int:
        """About how many recounts in all bring the margin down to this share of the total."""
        total, n, units = self.total(), len(self.recounts), len(self.expected)
        wanted = precision * total.total
        if total.margin <= wanted:
            return n
        too_few, enough = n, units
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if self._doubt.foreseen_margin(middle) <= wanted:
                enough = middle
            else:
                too_few = middle
        return enough

    @property
    def _errors(self) -> Values:
        errors: Values = self.recounts - self.expected[self.sample.drawn]
        return errors

    @property
    def _doubt(self) -> Doubt:
        return Doubt(self.sample, self.recounts, self._errors)


@dataclass(frozen=True)
class Availability:
    """The share of a population that is there to be counted, with its 95% limits."""

    share: float
    low: float
    high: float

    def __post_init__(self) -> None:
        if not 0 < self.low <= self.share <= self.high <= 1:
            raise WildtallyError(
                "the availability is a share above 0 and at most 1, then its low and its high "
                f"limit, such as 0.68 0.47 0.85; it cannot be {self.share} {self.low} {self.high}"
            )

    def population(self, seen: Interval) -> Interval:
        """Limits of a ratio from those of its parts: Donner and Zou's (2012) MOVER-R.

        >>> Availability(0.5, 0.25, 1).population(Interval(100, 100, 100))
        Interval(total=200.0, low=100.0, high=400.0)
        """
        total, share = seen.total, self.share

        def terms(count: float, available: float) -> tuple[float, float, float]:
            above, below = count * (2 * total - count), available * (2 * share - available)
            root = math.sqrt(max((total * share) ** 2 - above * below, 0))
            return above, total * share + root, below

        above, middle, _ = terms(seen.low, self.high)
        low = above / middle if middle else 0.0
        _, middle, below = terms(seen.high, self.low)
        return Interval(total / share, low, middle / below)


def _upper_gamma_quantile(shape: float) -> float:
    from scipy.special import gammaincinv  # Drawing a sample does not need scipy.

    return float(gammaincinv(shape, 1 - TAIL))
