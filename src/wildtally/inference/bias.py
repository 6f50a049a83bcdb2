"""How far rounding moves a network's last layer, where that changes its count.

Errors that cancel over a whole image need not cancel at its animals, and a shift of 0.01 there
moves a total by about 1%.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.ndimage import maximum_filter

from wildtally.inference.peaks import SCORE_FLOOR, Map, animal_logits, find_peaks, sigmoid
from wildtally.models.bundle import Card, DetectionCard

Outputs = Sequence[Map]
_Shift = tuple[float, float]
"""A weighted sum of shifts, and the sum of their weights."""

# In logits: a peak this far from the threshold still says much about those that may cross it.
_NEAR = 0.5
# A few animals show mostly their own noise. Beside this weight of no shift, they correct little.
_UNSHIFTED = 5


def ends_in_logits(card: Card) -> bool:
    return card.network != "pooled"


def fullness(card: Card, outputs: Outputs) -> float:
    """Rises with the animals in each cell."""
    return float((sigmoid(outputs[0]) if isinstance(card, DetectionCard) else outputs[1]).mean())


def measure_bias(card: Card, batches: Iterable[tuple[Outputs, Outputs]]) -> Map:
    """By how much each map of logits is too high, from the outputs in fp32 and in int8.

    A regressor's classes have one figure between them.
    """
    shifts, weights = np.sum([_shifts(card, *batch) for batch in batches], axis=0).T
    return np.asarray(shifts / (weights + _UNSHIFTED), np.float32)


def _shifts(card: Card, exact: Outputs, rounded: Outputs) -> list[_Shift]:
    if not isinstance(card, DetectionCard):
        return [_shift_of_sum(exact[1], rounded[1])]
    [before], [after], classes = exact[0], rounded[0], len(card.classes)
    shifts = [_shift_at_peaks(card, before[..., :classes], after[..., :classes])] * classes
    if before.shape[-1] > classes:
        shifts.append(_shift_of_sum(*(np.logaddexp(0, one[..., -1]) for one in (before, after))))
    return shifts


def _shift_at_peaks(card: DetectionCard, exact: Map, rounded: Map) -> _Shift:
    cols, rows = find_peaks(exact, radius=card.peak_radius, min_score=SCORE_FLOOR).xy.astype(int).T
    before = animal_logits(exact)[rows, cols]
    # A peak may move to the next cell.
    after = maximum_filter(animal_logits(rounded), 3 if card.peak_radius else 1)[rows, cols]
    threshold = min(card.threshold, 0.999)
    weights = np.exp(-0.5 * ((before - math.log(threshold / (1 - threshold))) / _NEAR) ** 2)
    return float((weights * (after - before)).sum()), float(weights.sum())


def _shift_of_sum(exact: Map, rounded: Map) -> _Shift:
    """For maps that are the softplus of logits. A cell's weight is the slope of that function."""
    return float((rounded - exact).sum()), float(-np.expm1(-exact).sum())
