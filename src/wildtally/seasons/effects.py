"""Poisson models of a table of counts, with a row for each site and a column for each season.

A missing count is NaN. Each fit also gives how its results move with every count, so that any
doubt about the counts can be carried into them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse.csgraph import connected_components

from wildtally.recounts.sampling import Mask, Values

_MOST_STEPS, _CONVERGED = 200, 1e-10
# Errors that last longer than this are a site's own trend.
_MOST_MEMORY = 0.7


def are_linked(present: Mask) -> bool:
    """Whether every season can be compared with every other, through sites that they share."""
    shared = present.T.astype(float) @ present
    return bool(present.any(0).all() and connected_components(shared)[0] == 1)


@dataclass(frozen=True)
class Scatter:
    """How far counts lie from a fit."""

    degrees_of_freedom: int
    overdispersion: float
    """Their variance over their mean, by Pearson's χ². It is not taken to be below 1."""
    relative_variance: float
    """The c of a variance of μ + cμ², as where large colonies vary by as many percent as small."""
    degrees_of_relative: float
    memory: float
    """The correlation of a site's errors in successive seasons."""

    def lasting(self, weights: Values) -> float:
        """By how much `memory` widens the margin of a contrast of the seasons."""
        seasons = np.arange(n := len(weights))
        correlations = self.memory ** np.abs(seasons[:, None] - seasons)
        # What lasts is partly taken for the site's effect, and so is missing from the scatter.
        unseen = (n - 1) / (n - correlations.sum() / n)
        return float(max(unseen * weights @ correlations @ weights / (weights @ weights), 1) ** 0.5)

    @classmethod
    def of(cls, counts: Values, fitted: Values, leverage: Values, parameters: int) -> Self | None:
        """None where the fit has used up every count."""
        seen = ~np.isnan(counts)
        if (freedom := int(seen.sum()) - parameters) < 1:
            return None
        mean, left = fitted[seen], (1 - leverage[seen]).clip(1e-9)
        squares, weights = (counts[seen] - mean) ** 2, left * mean**2
        evenness = weights.sum() ** 2 / (weights @ weights) / len(weights)
        overdispersion = max(float((squares / mean).sum()) / freedom, 1)
        relative = max(float((squares.sum() - left @ mean) / weights.sum()), 0)

        errors = (counts - fitted) / np.sqrt(np.where(seen, fitted, 1))
        products = errors[:, 1:] * errors[:, :-1]
        pairs = max(int((~np.isnan(products)).sum()), 1)
        # A site's errors add up to nothing, which by itself makes neighbours differ.
        bias = len(counts) / seen.sum()
        memory = (np.nansum(products) / pairs / overdispersion + bias) / max(1 - 3 * bias, 0.5)
        return cls(
            freedom,
            overdispersion,
            relative,
            degrees_of_relative=min(max(freedom * float(evenness), 3), freedom),
            memory=float(np.clip(memory, 0, _MOST_MEMORY)),
        )


@dataclass(frozen=True)
class SiteAndSeason:
    """TRIM's third model: each count is a site's effect times a season's."""

    counts: Values
    season_effects: Values

    @classmethod
    def fit(cls, counts: Values) -> Self:
        """By Newton's method. The counts above 0 must link the seasons, and each site have one."""
        model = cls(counts, np.nanmean(counts / np.nanmean(counts, axis=1)[:, None], axis=0))
        for _ in range(_MOST_STEPS):
            step = model._covariance @ (np.nansum(counts, axis=0) - model.fitted.sum(0))
            largest = float(np.abs(step).max())
            model = cls(counts, model.season_effects * np.exp(step / max(largest, 1)))
            if largest < _CONVERGED:
                break
        return model

    @cached_property
    def expected(self) -> Values:
        """Of every site in every season."""
        return np.outer(np.nansum(self.counts, axis=1) / self._exposure, self.season_effects)

    @cached_property
    def fitted(self) -> Values:
        """The same, with 0 where there is no count."""
        return np.where(np.isnan(self.counts), 0, self.expected)

    def scatter(self) -> Scatter | None:
        leverage = 1 - (1 - self._shares) * (1 - self.fitted / self.fitted.sum(0))
        return Scatter.of(self.counts, self.fitted, leverage, sum(self.counts.shape) - 1)

    def gradient(self, weights: Values) -> Values:
        """How a weighted sum of the seasons' totals moves with each count."""
        by_site = self.expected @ weights
        moved = self._covariance @ (weights * self.expected.sum(0) - by_site @ self._shares)
        own = weights @ self.season_effects / self._exposure - self._shares @ moved
        return np.where(np.isnan(self.counts), 0, own[:, None] + moved)

    @cached_property
    def _exposure(self) -> Values:
        exposure: Values = ~np.isnan(self.counts) @ self.season_effects
        return exposure

    @cached_property
    def _shares(self) -> Values:
        shares: Values = self.fitted / self.fitted.sum(1, keepdims=True)
        return shares

    @cached_property
    def _covariance(self) -> Values:
        """Of the logarithms of the season effects, with the first held fixed."""
        information = np.diag(self.fitted.sum(0)) - self.fitted.T @ self._shares
        return np.pad(np.linalg.pinv(information[1:, 1:]), (1, 0))


@dataclass(frozen=True)
class SiteLines:
    """Each site grows by a factor a year of its own."""

    counts: Values
    slopes: Values
    """The logarithms of those factors."""
    fitted: Values
    gradients: Values
    """How a site's slope moves with each of its counts."""
    leverage: Values

    @classmethod
    def fit(cls, counts: Values, years: Values) -> Self:
        """Each site must have two counts above 0."""
        seen, totals = ~np.isnan(counts), np.nansum(counts, axis=1, keepdims=True)
        slopes = np.zeros((len(counts), 1))
        for _ in range(_MOST_STEPS):
            logarithms = np.where(seen, slopes * years, -np.inf)
            shares = np.exp(logarithms - logarithms.max(1, keepdims=True))
            shares /= shares.sum(1, keepdims=True)
            centred = seen * (years - shares @ years[:, None])
            gradients = centred / (totals * (shares * centred**2).sum(1, keepdims=True))
            step = np.nansum(counts * gradients, axis=1, keepdims=True)
            span = np.ptp(centred, axis=1, keepdims=True)
            slopes += step / np.maximum(np.abs(step) * span / 2, 1)
            if np.abs(step).max(initial=0) < _CONVERGED:
                break
        fitted = np.where(seen, (shares * totals).clip(1e-12), 0)
        return cls(counts, slopes[:, 0], fitted, gradients, shares + fitted * gradients * centred)

    def scatter(self, sites: slice = slice(None)) -> Scatter | None:
        counts = self.counts[sites]
        return Scatter.of(counts, self.fitted[sites], self.leverage[sites], 2 * len(counts))
