"""Erosion and dilation by squares, by doubling: far quicker than SciPy's on large masks."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def eroded(mask: Mask, reach_px: int) -> Mask:
    """Whether each square of side `reach_px` + 1 is all set. The result is `reach_px` smaller."""
    return _over_squares(mask, reach_px, np.logical_and)


def dilated(mask: Mask, reach_px: int) -> Mask:
    """The same for whether any of it is set."""
    return _over_squares(mask, reach_px, np.logical_or)


def _over_squares(mask: Mask, reach_px: int, combine: Callable[[Mask, Mask], Mask]) -> Mask:
    done = 0
    while done < reach_px:
        step = min(done + 1, reach_px - done)
        mask = combine(mask[step:], mask[:-step])
        mask = combine(mask[:, step:], mask[:, :-step])
        done += step
    return mask
