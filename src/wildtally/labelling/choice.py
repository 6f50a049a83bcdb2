"""Which crops are worth a person's time: varied ones at first, and then the model's doubts."""

import warnings
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2
from scipy.ndimage import gaussian_filter

from wildtally.datasets.dataset import Sample
from wildtally.imagery.files import open_image
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image, Pixels
from wildtally.inference.peaks import Detections
from wildtally.labelling.pool import in_order_of_luck
from wildtally.storage.threads import map_ahead
from wildtally.study.settings import Study

_GLANCES = 100
_FIRST_SCANNED, _SCANNED_FOR_EACH, _MOST_SCANNED = 25, 4, 120
# In a glance, an animal is about twice this across.
_RADIUS_PX = 3
_LEAST_VALID_SHARE = 0.25
_STRIKING_SHARE = 1 / 3


def to_glance_at(crops: pd.DataFrame, *seed: object) -> list[str]:
    """Others each time. Those of an image stand together, since a photo is decoded whole."""
    drawn = in_order_of_luck(crops, crops["key"], *seed).head(_GLANCES)
    return list(drawn.sort_values("picture", kind="stable")["key"])


def to_scan(crops: pd.DataFrame, offered: int) -> list[str]:
    """A run of the crops' random order, which moves on as more are `offered`.

    A crop stays in it for a few rounds, since a second look costs far less than the first.
    """
    return list(crops["key"][: _FIRST_SCANNED + _SCANNED_FOR_EACH * offered][-_MOST_SCANNED:])


def glances(study: Study, samples: Sequence[Sample]) -> list[NDArray[np.float64] | None]:
    """How much the most striking spot of an animal's size stands out, then the ground's texture and
    colour. None where it is mostly outside the survey."""

    def look(own: list[Sample]) -> list[NDArray[np.float64] | None]:
        with open_image(own[0].files, declared=study.bands, without_collar=True) as image:
            scale = min(1, _RADIUS_PX / study.radius_px(own[0].resolution_m))
            return [_describe(_reduced(image, sample.window, scale)) for sample in own]

    by_image = (list(own) for _, own in groupby(samples, lambda sample: sample.files))
    return [one for found in map_ahead(look, by_image) for one in found]


def _reduced(image: Image, window: Window, scale: float) -> Pixels:
    edges = (window.col, window.row, window.width, window.height)
    col, row, width, height = (int(edge * scale) for edge in edges)
    reduced = image.resized(*image.facts.scaled_size(scale))
    return reduced.read(Window(col, row, max(width, 1), max(height, 1)))


def _describe(pixels: Pixels) -> NDArray[np.float64] | None:
    if (valid := pixels.valid_mask).mean() < _LEAST_VALID_SHARE:
        return None
    colour = np.median(pixels.values[valid], axis=0).astype(float)
    values = np.where(valid[..., None], pixels.values, colour)
    inner, outer = (gaussian_filter(values, _RADIUS_PX * part, axes=(0, 1)) for part in (0.5, 1.5))
    spots = np.linalg.norm(inner - outer, axis=2)
    return np.array([spots.max(), np.median(spots), *colour])


def most_varied(seen: Sequence[NDArray[np.float64] | None], count: int) -> list[int]:
    """Of the crops that are likeliest to hold an animal, one from each kind of ground."""
    usable = {number: one for number, one in enumerate(seen) if one is not None}
    striking = sorted(usable, key=lambda number: -usable[number][0])
    striking = striking[: max(count, round(_STRIKING_SHARE * len(usable)))]
    if len(striking) <= count:
        return striking
    values = np.array([usable[number] for number in striking])
    standard = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)
    with warnings.catch_warnings(action="ignore"):  # Alike crops leave some clusters empty.
        kinds = kmeans2(standard[:, 1:], count, minit="++", seed=0)[1]
    return [striking[number] for number in best_of_each(values[:, 0], kinds, count)]


def doubt(found: Detections, threshold: float) -> float:
    """Roughly how many of a crop's peaks could as well have gone the other way.

    >>> scores = np.array([0.02, 0.4, 0.99], np.float32)
    >>> round(doubt(Detections(np.zeros((3, 2)), scores, np.zeros(3, int)), threshold=0.4), 2)
    1.0
    """
    nearness = np.minimum(found.scores / threshold, (1 - found.scores) / (1 - threshold))
    return float(np.square(nearness).sum())


def best_of_each(worth: Any, kinds: Any, count: int) -> list[int]:
    """Positions of the most worthy, with no second of a kind while another kind has had none.

    >>> best_of_each([9, 8, 1], ["a", "a", "b"], 2)
    [0, 2]
    """
    ranked = pd.Series(list(kinds)).iloc[np.argsort(-np.asarray(worth), kind="stable")]
    return list(ranked.groupby(ranked).cumcount().sort_values(kind="stable").index[:count])
