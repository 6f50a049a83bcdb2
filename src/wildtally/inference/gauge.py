"""How large a regressor's animals appear, read from what its network sees where it counts them.

Its count has no peak at the right zoom, as a detector's answer has. But its features change with
an animal's size. So training shows it imagery at known zooms, and fits a line to those features.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.geo import Window
from wildtally.imagery.image import Pixels
from wildtally.inference.counter import Target
from wildtally.inference.probe import IN_TRAINING, WINDOW_PX, Patch, draw_patches
from wildtally.inference.regression import RegressionCounter
from wildtally.inference.runtimes import Array
from wildtally.models.bundle import ScaleGauge
from wildtally.storage.threads import map_ahead

Floats = NDArray[np.float64]

# The animals of one window are on the same ground, so more of them say little more.
_MOST_WEIGHT = 10
# The faintest cells hold this share of the count. Empty ground is fainter still, and animals of
# another size may be half as hot.
_FAINT_SHARE = 0.1
_WINDOWS_TO_FIT, _WINDOWS_TO_CHECK, _FEWEST_ANIMALS = 100, 40, 50
_ZOOMS_A_WINDOW, _MOST_ZOOM = 5, 2.5
_BLUR_SIGMAS_PX, _LIGHT_FACTORS = (0.5, 1.25), (0.55, 1.4)
_SHRINKAGE = 0.2
# On validation imagery, it must see this share of a zoom, and windows must agree this closely.
_CHECKED_ZOOM, _LEAST_RESPONSE, _MOST_SPREAD = 1.6, 0.5, math.log(1.3)


@dataclass(frozen=True)
class Sighting:
    """The animals in a window, and their mean embedding as a direction."""

    animals: float
    look: Floats

    @classmethod
    def of(cls, heat: Array, embeddings: Array, least_heat: float) -> Self:
        heat = np.where(heat >= least_heat, heat, 0).astype(float)
        # Not as a product of matrices, for which BLAS would start threads beside the network's.
        look = (heat[..., None] * np.sign(embeddings) * np.sqrt(abs(embeddings))).sum(axis=(0, 1))
        return cls(float(heat.sum()), look / (np.linalg.norm(look) + 1e-12))


@dataclass(frozen=True)
class Reading:
    animals: float
    log_size: float
    """Of the animals, against their size in training."""
    spread: float
    """Of that logarithm, among the windows."""

    @classmethod
    def of(cls, gauge: ScaleGauge, sightings: Sequence[Sighting]) -> Self:
        if not (animals := sum(one.animals for one in sightings)):
            return cls(0, 0, 0)
        looks, weights = _stacked(sightings)
        sizes = looks @ gauge.slopes + gauge.offset
        mean = float(weights @ sizes)
        return cls(animals, mean, math.sqrt(weights @ (sizes - mean) ** 2))


def _stacked(sightings: Sequence[Sighting]) -> tuple[Floats, Floats]:
    weights = np.minimum([one.animals for one in sightings], _MOST_WEIGHT)
    return np.array([one.look for one in sightings]), weights / weights.sum()


def sight(counter: RegressionCounter, gauge: ScaleGauge, patch: Patch, zoom: float) -> Sighting:
    return Sighting.of(*counter.maps(patch.shown(zoom)), gauge.least_heat)


def read(
    counter: RegressionCounter, gauge: ScaleGauge, patches: Iterable[Patch], zoom: float
) -> Reading:
    return Reading.of(gauge, list(map_ahead(lambda one: sight(counter, gauge, one, zoom), patches)))


def fit_gauge(
    counter: RegressionCounter, training: Sequence[Target], validation: Sequence[Target]
) -> ScaleGauge | None:
    """Both hold animals of the right size. None if it would not read validation imagery well."""
    card, random = counter.suitability.card, np.random.default_rng(0)
    checked = list(islice(draw_patches(card, validation, IN_TRAINING), _WINDOWS_TO_CHECK))
    maps = [counter.maps(patch.shown(1)) for patch in checked]
    heat = np.sort(np.concatenate([[0], *(heat.ravel() for heat, _ in maps)]))
    if heat.sum() < _FEWEST_ANIMALS:
        return None
    faint = heat[np.searchsorted(heat.cumsum(), _FAINT_SHARE * heat.sum())]
    least_heat = float(f"{faint / 2:.3g}")

    sightings, log_zooms = [], []
    for patch in islice(draw_patches(card, training, IN_TRAINING), _WINDOWS_TO_FIT):
        for share in (np.arange(_ZOOMS_A_WINDOW) + random.random()) / _ZOOMS_A_WINDOW:
            log_zooms.append((2 * share - 1) * math.log(_MOST_ZOOM))
            pixels = _as_if_taken(patch, math.exp(log_zooms[-1]), random)
            sightings.append(Sighting.of(*counter.maps(pixels), least_heat))
    if sum(one.animals for one in sightings) < _FEWEST_ANIMALS:
        return None
    slopes = tuple(_ridge(*_stacked(sightings), np.array(log_zooms)).round(4).tolist())

    gauge = ScaleGauge(least_heat=least_heat, slopes=slopes, offset=0)
    usual = Reading.of(gauge, [Sighting.of(*pair, least_heat) for pair in maps])
    gauge = gauge.model_copy(update={"offset": round(-usual.log_size, 4)})
    responses = (
        read(counter, gauge, checked[: IN_TRAINING.kept], zoom).log_size / math.log(zoom)
        for zoom in (1 / _CHECKED_ZOOM, _CHECKED_ZOOM)
    )
    return gauge if usual.spread <= _MOST_SPREAD and min(responses) >= _LEAST_RESPONSE else None


def _as_if_taken(patch: Patch, zoom: float, random: np.random.Generator) -> Pixels:
    """At that zoom, and in another light and focus, neither of which must be read as a size."""
    import cv2

    pixels = patch.shown(zoom)
    whole = Window(0, 0, *pixels.values.shape[1::-1])
    pixels = pixels.part(whole.intersection(Window(0, 0, WINDOW_PX, WINDOW_PX)), whole)
    values: Array = pixels.values.astype(np.float32)
    if random.random() < 0.5:
        sigma_px = random.uniform(*_BLUR_SIGMAS_PX)
        values = np.asarray(cv2.GaussianBlur(values, (0, 0), sigma_px), np.float32).reshape(
            values.shape
        )
    least, most = np.log(_LIGHT_FACTORS)
    gain, contrast = np.exp(random.uniform(least, most, size=2)).tolist()
    return Pixels(gain * (contrast * values + (1 - contrast) * values.mean()), pixels.valid)


def _ridge(looks: Floats, weights: Floats, log_zooms: Floats) -> Floats:
    centred = looks - weights @ looks
    weighted = centred.T * weights
    covariance = weighted @ centred
    covariance += (_SHRINKAGE * covariance.diagonal().mean() + 1e-12) * np.eye(len(covariance))
    return np.asarray(np.linalg.solve(covariance, weighted @ log_zooms))
