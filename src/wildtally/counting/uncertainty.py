"""How doubtful an image's count is. It ranks images for a person to look at, and is no interval."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wildtally.counting.folder import COUNTS, DETECTIONS, ModelRecord
from wildtally.storage.listing import resolve
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import read_table
from wildtally.storage.transfers import on_disk


def borderline(scores: ArrayLike, threshold: float) -> NDArray[np.float64]:
    """For each detection, from 1 at the threshold to 0 where its odds are e times as good.

    Odds hold for a model whose scores are all low, too.

    >>> borderline([0.4, 0.5, 0.9], threshold=0.4).round(2).tolist()
    [1.0, 0.59, 0.0]
    """
    return np.asarray(1 + _log_odds(threshold) - _log_odds(scores)).clip(0, 1)


def _log_odds(scores: ArrayLike) -> NDArray[np.float64]:
    chances = np.asarray(scores, float).clip(1e-6, 1 - 1e-6)
    return np.asarray(np.log(chances / (1 - chances)))


def uncertainty(count: Any, drift_share: Any, borderline_sum: Any = None) -> Any:
    """Roughly in animals, for one image or for columns of them.

    A detector's is the sum of its `borderline` detections. A regressor has no scores, so its own
    grows as the root of the count, and with the distance from a whole number. Imagery that is
    unlike the training's adds to both, even where nothing was found.

    >>> float(uncertainty(3, 0, 1.5)), float(uncertainty(4, 0)), float(uncertainty(0, 1, 0))
    (1.5, 1.0, 1.0)
    """
    count = np.maximum(count, 0)
    if borderline_sum is None:
        borderline_sum = np.sqrt(count) / 2 + abs(count - np.round(count))
    return borderline_sum + np.nan_to_num(drift_share) * np.sqrt(count + 1)


def read_uncertainty(folder: AnyPath) -> pd.Series:
    """Of each image in a count folder that did not fail, by its full path."""
    counts = read_table(folder / COUNTS, expected=["image", "count"]).rows
    figures = counts.reindex(columns=["count", "drift_share"]).apply(pd.to_numeric, errors="coerce")
    by_image = figures.groupby(counts["image"], sort=False)
    count, drift_share = by_image["count"].sum(min_count=1), by_image["drift_share"].mean()
    sums = _borderline_sums(folder)
    own = None if sums is None else sums.reindex(count.index, fill_value=0)
    found: pd.Series = uncertainty(count, drift_share, own).where(count.notna()).dropna()
    return found.rename(lambda image: resolve(image, folder))


def _borderline_sums(folder: AnyPath) -> pd.Series | None:
    if not (folder / DETECTIONS).is_file():
        return None
    # There may be millions, which only pandas reads quickly.
    with on_disk(folder / DETECTIONS) as file:
        points = pd.read_csv(file, usecols=lambda name: name in ("image", "score"))
    if "score" not in points:
        return None
    scores = points["score"].astype(float)
    # A count that records no threshold has a detection close to it, unless it has very few.
    threshold = ModelRecord.load(folder).threshold or scores.min()
    return pd.Series(borderline(scores, threshold), points.index).groupby(points["image"]).sum()
