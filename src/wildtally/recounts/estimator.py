"""The true total, from a model's predictions and the recounts of a sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from wildtally.recounts.intervals import Doubt, Estimate, Interval, Unseen, gamma_quantile
from wildtally.recounts.sampling import DRIFTED, ORDINARY, AuditSample, Mask, Suspicion, Values

# The correction starts from this many imagined recounts that agree with the model.
_PRIOR_RECOUNTS = 2
# A blind spot is allowed for if the sample had this chance of missing all of it.
_ESCAPE, _LIKELY_ESCAPE = 0.05, 0.1
# Where errors look normal, the sample's worst says little that their variance does not.
_FEWEST_RECORDS = 0.3
# From where errors look heavy-tailed to where they surely are: by their root mean square over
# their mean (1.25 for normal errors), and by their size beside the √count of chance.
_PEAKED, _DISPERSED = (1.35, 1.7), (1.5, 2.5)
# A site may have a bias of its own, of this many times √count in each unit.
_SITE_BIAS = 1.4
_MOST_COPIES = 20


@dataclass(frozen=True)
class Estimator:
    sample: AuditSample
    predicted: Values
    recounts: Values
    """In the order of `sample.drawn`."""
    expected: Values
    """Each unit's corrected prediction."""

    @classmethod
    def fit(cls, sample: AuditSample, predicted: Values, recounts: Values) -> Self:
        """Regress the model's errors on its predictions and the strata, leaving each unit out.

        A unit's correction rests on the n − 1 other units of highest priority, whether or not it
        was drawn itself. That keeps the total exactly unbiased, which a regression is not.
        """
        sizes, drawn = sample.sizes, sample.drawn
        strata = sample.strata[:, None] == np.unique(sample.strata)
        features = np.column_stack([predicted / sizes, strata])
        seen, errors = features[drawn], (recounts - predicted[drawn]) / sizes[drawn]
        squares, products = seen[:, :, None] * seen[:, None, :], seen * errors[:, None]
        prior = np.diag(_PRIOR_RECOUNTS * np.average(features**2, axis=0, weights=sizes) + 1e-9)
        slopes = np.linalg.solve(
            squares.sum(0) - squares + prior, (products.sum(0) - products)[..., None]
        )[..., 0]
        corrections = features @ slopes[-1]
        corrections[drawn] = (seen * slopes).sum(1)
        return cls(sample, predicted, recounts, predicted + corrections * sizes)

    def contributions(self) -> Values:
        """Their sum over any set of units is design-unbiased for that set's true total."""
        drawn = self.sample.drawn
        contributions = self.expected.copy()
        contributions[drawn] += self._errors / self.sample.probabilities[drawn]
        return contributions

    def total(self, part: Mask | None = None) -> Interval:
        """Of all units, or of a part such as a site. It is never less than was recounted there."""
        return self.estimate(None if part is None else part.astype(float)).interval()

    def estimate(self, shares: Values | None = None, grounds: Sequence[str] = ()) -> Estimate:
        """Of a share of each unit. `grounds` names where each recount lies, for a difference."""
        sample, drawn = self.sample, self.sample.drawn
        shares = np.ones(len(self.expected)) if shares is None else shares
        recounted, unseen = float(self.recounts @ shares[drawn]), shares.copy()
        unseen[drawn] = 0
        if not unseen.any():
            return Estimate(recounted, least=recounted)
        chances = sample.probabilities[drawn]
        errors = shares[drawn] * self._errors / chances * np.sqrt(1 - chances)
        doubt = self._doubt(sample, errors, unseen, grounds, inside=float(shares[drawn].mean()))
        total = max(float(self.contributions() @ shares), recounted)
        return Estimate(total, ((1.0, doubt),), recounted)

    def recounts_for(self, precision: float) -> int:
        """About how many recounts in all bring the margin down to this share of the total."""
        total, n, units = self.total(), len(self.recounts), len(self.expected)
        wanted = precision * total.total
        if total.margin <= wanted:
            return n
        too_few, enough = n, units
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if self._foreseen_margin(middle) <= wanted:
                enough = middle
            else:
                too_few = middle
        return enough

    def _foreseen_margin(self, n: int) -> float:
        """Half the width with `n` recounts, if the new ones are like those so far."""
        drawn = self.sample.drawn
        larger = replace(self.sample, threshold=self.sample.threshold_for(n))
        then, now = larger.probabilities[drawn], self.sample.probabilities[drawn]
        copies = min(math.ceil(n / len(drawn)), _MOST_COPIES)
        errors = np.repeat(self._errors * np.sqrt((1 - then) / (then * now * copies)), copies)
        doubt = self._doubt(larger, errors, 1 - larger.probabilities, (), inside=1)
        foreseen = Estimate(0, ((1.0, doubt),))
        return (foreseen.margin(-1) + foreseen.margin(1)) / 2

    def _doubt(
        self,
        sample: AuditSample,
        errors: Values,
        unseen: Values,
        grounds: Sequence[str],
        *,
        inside: float,
    ) -> Doubt:
        """`inside` is the share of the recounts that lie in the part. It borrows the rest."""
        sizes = sample.sizes
        standardised = np.abs(self._errors) / sizes[sample.drawn]
        worst = float(standardised.max())
        peaked = math.sqrt(np.mean(standardised**2)) / standardised.mean() if worst > 1e-9 else 2
        dispersed = self._dispersed
        records = max(_FEWEST_RECORDS, _ramp(peaked, _PEAKED), dispersed, 1 - inside)
        if inside < 1:
            chance = float(np.sqrt(self.predicted + 0.5) @ unseen / (sizes @ unseen))
            worst = max(worst, _SITE_BIAS * chance * (1 - inside) ** 2)

        def side(worst: float, records: float, hidden: Values) -> Unseen:
            # A small site can do no worse than to have every unit as bad as the worst.
            units = min(sample.threshold, float(sizes @ unseen) / gamma_quantile(records))
            suspected = hidden * unseen * (self._suspicion.strata != ORDINARY)
            return Unseen(
                worst * units,
                records,
                _escaping(hidden * unseen, sample.probabilities, _ESCAPE),
                _escaping(suspected, sample.probabilities, _LIKELY_ESCAPE),
            )

        false_alarms, misses = self._hidden
        one_false_alarm = 1 / sizes[self.predicted >= 0.5].min(initial=sizes.max())
        return Doubt(
            dict(zip(grounds or map(str, range(len(errors))), errors.tolist(), strict=True)),
            degrees_of_freedom=max(len(errors) - 1, 1),
            # An overcount is bounded by its prediction, which also makes it likely to be drawn.
            below=side(max(min(worst, sizes.max()), one_false_alarm), records / 2, false_alarms),
            # In the heaviest tail that has a variance, the next record is twice the last.
            above=side(max(worst * (1 + dispersed), 1 / sizes.min()), records, misses),
        )

    @cached_property
    def _errors(self) -> Values:
        errors: Values = self.recounts - self.expected[self.sample.drawn]
        return errors

    @cached_property
    def _suspicion(self) -> Suspicion:
        """Of these predictions, which need not be those that the sample was drawn by."""
        return Suspicion.of(self.predicted, self.sample.strata >= DRIFTED)

    @cached_property
    def _dispersed(self) -> float:
        """From 0 where animals are missed one by one, to 1 where whole groups are."""
        counts = np.maximum(self.predicted, self.expected)[self.sample.drawn]
        return _ramp(math.sqrt(np.mean(self._errors**2 / (counts + 0.5))), _DISPERSED)

    @cached_property
    def _hidden(self) -> tuple[Values, Values]:
        """Each unit's false alarms and misses if the model fails there, less those corrected."""
        suspicion, correction = self._suspicion, self.expected - self.predicted
        weights = (self.recounts > 0) / self.sample.probabilities[self.sample.drawn]
        group = float(np.average(self.recounts, weights=weights)) if weights.any() else 0
        # A model that is seen to miss whole groups may have missed larger ones.
        typical = suspicion.typical + self._dispersed**2 * group
        misses = np.where(
            suspicion.strata == ORDINARY,
            suspicion.misses(typical - math.sqrt(typical)),  # What it lacks beyond chance.
            suspicion.misses(max(suspicion.typical, group)),
        )
        false_alarms = suspicion.drifted * np.minimum(self.predicted, self.expected)
        return false_alarms.clip(0), (misses - correction.clip(0)).clip(0)


def _ramp(value: float, ends: tuple[float, float]) -> float:
    return float(np.interp(value, ends, (0, 1)))


def _escaping(hidden: Values, probabilities: Values, chance: float) -> float:
    """The most animals in any set of units that the sample had this chance of missing.

    >>> round(_escaping(np.ones(1000), np.full(1000, 0.03), 0.05))  # The rule of three.
    98
    """
    at_risk = (hidden > 0) & (probabilities < 1)
    hidden, costs = hidden[at_risk], -np.log1p(-probabilities[at_risk])
    order = np.argsort(costs / hidden)
    spent, gained = (np.append(0, np.cumsum(values[order])) for values in (costs, hidden))
    return float(np.interp(-math.log(chance), spent, gained))
