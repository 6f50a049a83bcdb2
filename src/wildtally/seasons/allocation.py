"""How one audit's recounts are shared among the surveys of a series."""

import heapq
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from wildtally.recounts.sampling import Values
from wildtally.seasons.archive import SurveyKey, natural

LEAST_RECOUNTS = 2
# A change rests on a site's first and last season. Those between still need totals.
_BETWEEN = 0.4
# No survey, however sparse, may take all the recounts.
_MOST_UNEQUAL = 2
_FAR_LARGER = 2


def shared_sizes(own: Values, grounds: Sequence[str], earlier: Mapping[str, float]) -> Values:
    """Units on one ground get one size, so that they are drawn together, unless one is suspect.

    >>> shared_sizes(np.array([2, 4, 3, 9.0]), "aabc", {"b": 2, "c": 2}).tolist()
    [3.0, 3.0, 2.0, 9.0]
    """
    names = pd.Series(list(grounds), dtype="str")
    shared = (
        names.map(earlier).astype(float).fillna(pd.Series(own).groupby(names).transform("mean"))
    )
    return np.where(own > _FAR_LARGER * shared, own, shared)


def survey_weights(places: Sequence[SurveyKey], errors: Values) -> Values:
    """By how much each total bears on a change, and by its expected relative error.

    That is only a guess, so the weights go halfway from equal to Neyman's.
    """
    weights: Values = np.sqrt(errors / np.median(errors)).clip(1 / _MOST_UNEQUAL, _MOST_UNEQUAL)
    for index, place in enumerate(places):
        seasons = sorted((one.season for one in places if one.site == place.site), key=natural)
        bearing = 1 if place.season in (seasons[0], seasons[-1]) else _BETWEEN
        weights[index] *= bearing / seasons.count(place.season)
    return weights


def allocate(n: int, weights: Values, least: Sequence[int], most: Sequence[int]) -> list[int]:
    """Each further recount goes where it takes most from the variance.

    >>> allocate(20, np.array([1, 0.5, 1]), least=[2, 2, 2], most=[50, 50, 6])
    [9, 5, 6]
    """
    given = [min(pair) for pair in zip(least, most, strict=True)]

    def entry(survey: int) -> tuple[float, int]:
        return -(weights[survey] ** 2) / (given[survey] * (given[survey] + 1)), survey

    queue = sorted(entry(survey) for survey in range(len(given)) if given[survey] < most[survey])
    for _ in range(min(n, sum(most)) - sum(given)):
        given[survey := heapq.heappop(queue)[1]] += 1
        if given[survey] < most[survey]:
            heapq.heappush(queue, entry(survey))
    return given
