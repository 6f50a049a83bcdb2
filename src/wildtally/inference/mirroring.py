"""Showing a network its input in a mirror, which gives it new numbers to round."""

import numpy as np

from wildtally.inference.runtimes import Array, Runtime

# Axes of NHWC pixels. The first leaves them as they are.
MIRRORINGS = ((), (1,), (2,), (1, 2))


class Mirrored:
    """A runtime whose maps are mirrored back, so that they still fit the image's labels."""

    def __init__(self, runtime: Runtime, axes: tuple[int, ...]) -> None:
        self.name, self.precision = runtime.name, runtime.precision
        self.batch_px, self.lanes = runtime.batch_px, runtime.lanes
        self._runtime, self._axes = runtime, axes

    def __call__(self, pixels: Array) -> list[Array]:
        outputs = self._runtime(np.flip(pixels, self._axes).copy(order="K"))
        return [np.flip(output, self._axes) if output.ndim > 2 else output for output in outputs]
