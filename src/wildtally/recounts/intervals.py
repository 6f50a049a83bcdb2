"""How far an estimate may be from the truth: a total, a sum of totals, or a ratio of two.

A t interval fails where a few large errors make up much of the total, because the samples that
miss them are both wrong and sure. So, as in Fay and Feuer's (1997) gamma interval for weighted
counts, each error stands for a gamma-distributed number of others, and each limit allows for bad
units that the sample happened to miss.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wildtally import results
from wildtally.errors import WildtallyError
from wildtally.recounts.sampling import Values

TAIL = 0.025
NORMAL_QUANTILE = 1.959964


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% limits."""

    total: float
    low: float
    high: float

    @property
    def margin(self) -> float:
        return (self.high - self.low) / 2

    @property
    def limits_text(self) -> str:
        """Rounded outwards, so that a narrow interval does not read as none.

        >>> Interval(1203.4, 1100.7, 1350.2).limits_text
        '1,100 to 1,351'
        """
        return f"{math.floor(self.low):,} to {math.ceil(self.high):,}"

    def rounded(self) -> results.Estimate:
        total, low, high = (round(value, 2) for value in (self.total, self.low, self.high))
        return {"total": total, "low": low, "high": high}


@dataclass(frozen=True)
class Unseen:
    """What a sample may have passed by, on one side of its estimate."""

    record: float
    """The worst error seen, times the units that it would stand for."""
    records: float
    """How many more like it to expect."""
    blind_spot: float
    """The largest that so many recounts could well have missed altogether."""
    suspected: float = 0
    """The same among units that look empty or have drifted, which it was likelier still to miss."""


@dataclass(frozen=True)
class Doubt:
    """Of the total that one sample gives."""

    errors: Mapping[str, float]
    """By ground, weighted so that their squares add up to the variance."""
    degrees_of_freedom: int
    below: Unseen
    above: Unseen


@dataclass(frozen=True)
class Estimate:
    """A weighted sum of totals. Errors on the same ground cancel in a difference."""

    total: float
    doubts: tuple[tuple[float, Doubt], ...] = ()
    """Each with the weight of its total."""
    least: float = 0.0
    """What the recounts alone show to be there."""

    @staticmethod
    def sum(terms: Iterable[tuple[float, "Estimate"]]) -> "Estimate":
        total, least = 0.0, 0.0
        weights, doubts = defaultdict[int, float](float), dict[int, Doubt]()
        for weight, term in terms:
            total += weight * term.total
            least += weight * term.least if weight >= 0 else -math.inf
            for own, doubt in term.doubts:
                weights[id(doubt)] += weight * own
                doubts[id(doubt)] = doubt
        return Estimate(total, tuple((weights[key], one) for key, one in doubts.items()), least)

    @property
    def variance(self) -> float:
        """By the errors that were seen."""
        return float((self._errors**2).sum())

    @cached_property
    def _errors(self) -> Values:
        by_ground = defaultdict[str, float](float)
        for weight, doubt in self.doubts:
            for ground, error in doubt.errors.items():
                by_ground[ground] += weight * error
        return np.fromiter(by_ground.values(), float)

    def interval(self) -> Interval:
        low = min(max(self.total - self.margin(-1), self.least), self.total)
        return Interval(self.total, low, self.total + self.margin(1))

    def margin(self, side: int) -> float:
        """How far the truth may lie above the total (1), or below it (-1)."""
        errors = side * self._errors * self._widening(len(self._errors))
        unseen = [(abs(w), one.above if w * side > 0 else one.below) for w, one in self.doubts]
        records = np.array([weight * one.record for weight, one in unseen])
        shapes = np.array([one.records for _, one in unseen])
        seen = math.hypot(*(records * shapes)) + _upper_deviation(
            variance=float(errors @ errors + shapes @ records**2),
            cubes=float((errors**3).sum() + shapes @ records**3),
        )
        blind_spot = math.hypot(*(weight * one.blind_spot for weight, one in unseen))
        # Little more than the larger: the worst blind spot and the worst luck seldom coincide.
        either = float((seen**4 + blind_spot**4) ** 0.25)
        suspected = math.hypot(*(weight * one.suspected for weight, one in unseen))
        return max(either, suspected + 0.75 * seen)

    def _widening(self, grounds: int) -> float:
        """From a normal quantile to Student's, with Welch's degrees of freedom."""
        variances = np.array(
            [(w * math.hypot(*doubt.errors.values())) ** 2 for w, doubt in self.doubts]
        )
        if not variances.any():
            return 1.0
        own = np.array([doubt.degrees_of_freedom for _, doubt in self.doubts])
        welch = 1 / ((variances / variances.sum()) ** 2 / own).sum()
        return student_quantile(min(welch, max(grounds - 1, own.max()))) / NORMAL_QUANTILE


def ratio(later: Estimate, earlier: Estimate) -> Interval:
    """Fieller's limits: the ratios r at which `later` − r × `earlier` may still be 0.

    What has no bound is infinite.

    >>> ratio(Estimate(80, least=80), Estimate(100, least=100))
    Interval(total=0.8, low=0.8, high=0.8)
    """
    from scipy.optimize import brentq

    top, bottom = later.interval(), earlier.interval()

    def divided(above: float, below: float) -> float:
        return above / below if below > 0 else math.inf

    def limit(side: int, near: float, far: float) -> float:
        def room(r: float) -> float:
            doubt = Estimate.sum([(1, later), (-r, earlier)])
            return side * (top.total - r * bottom.total) + doubt.margin(side)

        if not math.isfinite(near + far) or room(far) >= 0 or room(near) <= 0:
            return far
        return float(brentq(room, near, far, rtol=1e-4))

    middle = divided(top.total, bottom.total)
    low = limit(-1, middle, divided(top.low, bottom.high) if bottom.high else 0.0)
    return Interval(middle, low, limit(1, middle, divided(top.high, bottom.low)))


def recounts_to_narrow(recounts: int, units: int, *, to: float) -> int:
    """About how many more bring a margin down to this share of itself.

    >>> recounts_to_narrow(30, 10_000, to=0.5), recounts_to_narrow(30, 60, to=0.5)
    (89, 18)
    """
    if to >= 1 or not 0 < recounts < units:
        return 0
    return math.ceil(round(1 / (to**2 * (1 / recounts - 1 / units) + 1 / units), 6)) - recounts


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


def student_quantile(degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit  # Drawing a sample does not need scipy.

    return float(stdtrit(degrees_of_freedom, 1 - TAIL))


def gamma_quantile(shape: float) -> float:
    from scipy.special import gammaincinv

    return float(gammaincinv(shape, 1 - TAIL))


def _upper_deviation(*, variance: float, cubes: float) -> float:
    """From the mean of a sum of gamma variables to its upper limit, by its first three moments."""
    if (cubed_spread := variance**1.5) == 0:
        return 0.0
    # Skew may widen an interval, but is too poorly known to narrow one.
    shape = 4 / min(max(2 * cubes / cubed_spread, 1e-3), math.sqrt(8)) ** 2
    return (gamma_quantile(shape) - shape) * math.sqrt(variance / shape)
