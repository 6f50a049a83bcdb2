"""How bright, contrasty and sharp each cell of an image is.

It goes in strips that stay in the processor's cache. In a graph every step would go through
memory, at a fifth of the int8 network's time.
"""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

# A description's first entries. The embedding follows the last band.
VALID, DARKEST, CONTRAST, COARSE_DETAIL, FINE_DETAIL, FIRST_BAND = range(6)

CELL_PX = 16
# In variances of the training imagery. Below it lies only rounding.
_LEAST_ENERGY = 1e-4
# The edge of nodata would pass for detail this much further out.
_RIM_PX = 4
_PX_IN_CACHE = 2**17


def describe_cells(pixels: Array, embeddings: Array) -> Array:
    """Each cell's radiometry and then its embedding, from standardised HWC pixels."""
    radiometry = measure_radiometry(pixels.transpose(2, 0, 1))
    # A network may pad its input, or answer for a cell that the image only partly fills.
    height, width = radiometry.shape[:2]
    top, left = (embeddings.shape[0] - height) // 2, (embeddings.shape[1] - width) // 2
    return np.dstack([radiometry, embeddings[top : top + height, left : left + width]])


def measure_radiometry(planes: Array) -> Array:
    """For each whole cell of CHW pixels: 1 if it holds data throughout; its darkest value; the
    logarithms of its contrast, its coarse detail and its fine detail; and each band's mean.
    """
    height, width = planes.shape[1:]
    step, end = max(_PX_IN_CACHE // width // CELL_PX, 1) * CELL_PX, height - height % CELL_PX
    strips = []
    for top in range(0, end, step):
        above, rows = min(top, _RIM_PX), min(step, end - top)
        strips.append(_measure_strip(planes[:, top - above : top + rows + _RIM_PX], above, rows))
    return np.concatenate(strips)


def _measure_strip(planes: Array, above: int, rows: int) -> Array:
    """The cells of `rows` rows, which begin after `above` rows of their surroundings."""
    own = planes[:, above : above + rows]
    grey = planes.sum(axis=0)
    grey /= len(planes)
    bands = _means(own, CELL_PX)
    energies = [
        _means(np.square(grey[above:][:rows]), CELL_PX) - bands.mean(axis=0) ** 2,
        _means(_detail(_means(grey, 2))[above // 2 :][: rows // 2], CELL_PX // 2),
        _means(_detail(grey)[above:][:rows], CELL_PX),
    ]
    darkest = _pooled(np.minimum, own, CELL_PX).min(axis=0)
    valid = np.ones_like(darkest)
    # Nodata is exactly 0 in every band.
    if (nodata := grey == 0).any():
        nodata &= (planes == 0).all(axis=0)
        nodata = np.pad(nodata, [(_RIM_PX - above, _RIM_PX), (_RIM_PX, _RIM_PX)])
        for down, across in np.ndindex(2, 2):
            # A cell with its rim is covered by four squares of a cell's size.
            moved = nodata[2 * _RIM_PX * down :, 2 * _RIM_PX * across :]
            valid *= ~_pooled(np.maximum, moved, CELL_PX)[: len(valid), : valid.shape[1]]
    logarithms = np.log(np.maximum(energies, 0) + _LEAST_ENERGY)
    return np.stack([valid, darkest, *logarithms, *bands], axis=-1)


def _pooled(join: np.ufunc, values: NDArray[np.generic], side: int) -> NDArray[Any]:
    """Over whole squares of the last two axes. Rows go first, since NumPy joins them fastest."""
    *others, height, width = values.shape
    rows = values[..., : height - height % side, : width - width % side]
    joined = join.reduce(rows.reshape(*others, height // side, side, -1), axis=-2)
    return np.asarray(reduce(join, (joined[..., col::side] for col in range(side))))


def _means(values: Array, side: int) -> Array:
    means: Array = _pooled(np.add, values, side) / side**2
    return means


def _detail(grey: Array) -> Array:
    """The square of each pixel's difference from the mean of the 3 × 3 around it."""
    around = _sum_of_three(_sum_of_three(grey).T).T
    around /= 9
    around -= grey
    return np.square(around, out=around)


def _sum_of_three(values: Array) -> Array:
    """Along the first axis. At each end, two values stand for three."""
    sums = np.empty_like(values)
    np.add(values[:-2], values[2:], out=sums[1:-1])
    sums[1:-1] += values[1:-1]
    sums[0], sums[-1] = 1.5 * (values[0] + values[1]), 1.5 * (values[-2] + values[-1])
    return sums
