"""How bright an image is beside the training imagery, whatever ground each of them shows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.image import Scaling
from wildtally.inference.radiometry import CONTRAST, FIRST_BAND

Floats = NDArray[np.float64]

_SAMPLE_STEP_PX = 8
# Another year or sensor moves each band by about this share, which one survey cannot show.
_COLOUR_SHIFT = 0.1
# Values that lie about zero, as decibels or standardised ones do, have no brightness.
_LEAST_MEAN_STD = 0.3
# Dim light is flagged this many standard deviations below the usual, within these gains.
_DIM_SIGMAS, _DIM_GAINS = 2.6, (0.4, 0.6)


@dataclass(frozen=True)
class Levels:
    """A sample of an image's surveyed pixels. Those of its windows add up."""

    pixels: int = 0
    lit: int = 0
    """Those that are not black."""
    sums: Floats | float = 0.0
    """By band."""

    @classmethod
    def of(cls, values: NDArray[Any], surveyed: NDArray[np.bool_]) -> Self:
        every = (slice(None, None, _SAMPLE_STEP_PX),) * 2
        # By band, since NumPy is slow along a short last axis.
        sample = np.moveaxis(values[every], 2, 0).reshape(values.shape[2], -1)
        sample = sample.compress(surveyed[every].ravel(), axis=1)
        lit = np.count_nonzero(sample.any(axis=0))
        return cls(sample.shape[1], int(lit), sample.sum(axis=1, dtype=np.float64))

    def __add__(self, other: "Levels") -> "Levels":
        return Levels(self.pixels + other.pixels, self.lit + other.lit, self.sums + other.sums)

    @property
    def means(self) -> Floats:
        return np.asarray(self.sums / self.pixels)


@dataclass(frozen=True)
class TrainingLight:
    """The bands' means over regions of the training imagery, in the files' own values."""

    scaling: Scaling
    mean: Floats
    covariance: Floats

    @classmethod
    def of(cls, scaling: Scaling, gaussian: NDArray[np.float32] | None) -> Self | None:
        """From a drift profile's Gaussian of the radiometry, if the model has one."""
        mean, std = np.array(scaling.mean), np.array(scaling.std)
        if (mean < _LEAST_MEAN_STD * std).any():
            return None
        if gaussian is None:
            return cls(scaling, mean, np.diag(std**2) / 4)
        bands, whitening = slice(FIRST_BAND - CONTRAST, None), gaussian[1:].astype(np.float64)
        covariance = np.linalg.inv(whitening @ whitening.T)[bands, bands] * np.outer(std, std)
        return cls(scaling, gaussian[0, bands] * std + mean, covariance)

    def gain(self, means: Floats) -> Floats:
        """The factor by which bands' means, along the last axis, exceed the training imagery's.

        Sea and land differ tenfold in near infrared and little in blue, so the bands are weighed
        by generalised least squares.
        """
        ratios = means / self.mean
        weights = self._precision @ self.mean * self.gain_std**2
        return np.asarray(np.clip(means @ weights, ratios.min(axis=-1), ratios.max(axis=-1)))

    @cached_property
    def gain_std(self) -> float:
        return 1 / math.sqrt(self.mean @ self._precision @ self.mean)

    def colour_distance(self, means: Floats) -> float:
        """In standard deviations, once the gain is taken out."""
        away = means / self.gain(means) - self.mean
        return math.sqrt(away @ self._precision @ away)

    def dimness(self, descriptions: NDArray[np.float32]) -> Floats:
        """A drift score of regions: 0 in the usual light, and above 1 in light that is too dim."""
        standardised = descriptions[:, FIRST_BAND : FIRST_BAND + len(self.mean)]
        gains = self.gain(standardised * self.scaling.std + self.scaling.mean)
        least = float(np.clip(1 - _DIM_SIGMAS * self.gain_std, *_DIM_GAINS))
        return (1 - gains) / (1 - least)

    @cached_property
    def _precision(self) -> Floats:
        shift = np.diag((_COLOUR_SHIFT * self.mean) ** 2)
        return np.linalg.inv(self.covariance + shift).astype(np.float64)
