"""From a file's own numbers to what a network is fed."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wildtally.errors import WildtallyError
from wildtally.imagery.image import Pixels

_ROWS_IN_CACHE = 64


@dataclass(frozen=True)
class Scaling:
    """Each band's mean and standard deviation over the training imagery.

    >>> Scaling.measure([Pixels(np.array([[[1], [5]]]))])
    Scaling(mean=(3.0,), std=(2.0,))
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def measure(cls, samples: Iterable[Pixels]) -> "Scaling":
        counts, means, variances = [], [], []
        for pixels in samples:
            values = pixels.values if pixels.valid is None else pixels.values[pixels.valid]
            bands = values.reshape(-1, values.shape[-1]).T.astype(np.float64, order="C")
            if bands.size:
                counts.append(bands.shape[1])
                means.append(bands.mean(axis=1))
                variances.append(bands.var(axis=1))
        if not counts:
            raise WildtallyError(
                "the training images hold nothing but nodata: check their nodata value and masks"
            )
        mean = np.average(means, axis=0, weights=counts)
        spread = np.array(variances) + (np.array(means) - mean) ** 2
        std = np.sqrt(np.average(spread, axis=0, weights=counts))
        constant = std <= 1e-9 * np.abs(mean)
        return cls(tuple(mean.tolist()), tuple(np.where(constant, 1.0, std).tolist()))

    def apply(self, pixels: Pixels) -> NDArray[np.float32]:
        """Standardised values, with 0 (the mean) where a pixel is not valid.

        In memory the bands lie one after another, which is how a network's graph reads them.
        """
        planes = np.empty((len(self.mean), *pixels.values.shape[:-1]), np.float32)
        for top in range(0, planes.shape[1], _ROWS_IN_CACHE):
            rows = slice(top, top + _ROWS_IN_CACHE)
            for band, part in enumerate(planes[:, rows]):
                part[...] = pixels.values[rows, ..., band]
                part -= np.float32(self.mean[band])
                part /= np.float32(self.std[band])
        if pixels.valid is not None:
            np.copyto(planes, 0, where=~pixels.valid)
        return np.moveaxis(planes, 0, -1)
