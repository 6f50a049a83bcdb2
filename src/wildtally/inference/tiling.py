"""How a scene is cut into windows that together give what one pass over it would."""

import math
from dataclasses import dataclass
from itertools import pairwise

from wildtally.imagery.geometry import Window


@dataclass(frozen=True)
class Tiling:
    """Lengths are in pixels at the network's working scale.

    A window answers for a core of about `window_px` a side, and is read with context around that.
    `margin_px` is how far the network sees. Its result shifts with its input only in steps of
    `alignment_px`, a multiple of `output_stride`. `peak_radius` is in cells of its map.
    """

    window_px: int
    margin_px: int
    alignment_px: int
    output_stride: int
    peak_radius: int

    @property
    def context_px(self) -> int:
        """A peak is compared with its neighbours, so the map must be exact that far out too."""
        return self.aligned(self.margin_px + max(self.peak_radius, 1) * self.output_stride)

    def aligned(self, length_px: float) -> int:
        return math.ceil(length_px / self.alignment_px) * self.alignment_px

    def enclosing(self, window: Window) -> Window:
        """The smallest window on the network's grid that holds this one."""
        col, row = -self.aligned(-window.col), -self.aligned(-window.row)
        return Window(col, row, self.aligned(window.right - col), self.aligned(window.bottom - row))

    def cores(self, target: Window) -> list[Window]:
        """Aligned windows that cover each pixel of `target` once, row by row."""
        if target.is_empty:
            return []
        grid = self.enclosing(target)
        return [
            Window(left, top, right - left, bottom - top)
            for top, bottom in self._spans(grid.row, grid.bottom)
            for left, right in self._spans(grid.col, grid.right)
        ]

    def cells(self, window: Window) -> Window:
        """The cells of the map that a window with an aligned corner touches."""
        lengths = (window.col, window.row, window.width, window.height)
        return Window(*(math.ceil(length / self.output_stride) for length in lengths))

    def _spans(self, start: int, stop: int) -> list[tuple[int, int]]:
        """The two at the ends are longer by the context that an image's edge saves them. So the
        network's inputs are alike, and its memory is laid out once.

        >>> Tiling(64, margin_px=12, alignment_px=16, output_stride=2, peak_radius=2)._spans(0, 224)
        [(0, 80), (80, 144), (144, 224)]
        """
        inner_px = max(stop - start - 2 * self.context_px, 1)
        n = math.ceil(inner_px / self.aligned(self.window_px))
        cuts = (start + self.context_px + k * self.aligned(inner_px / n) for k in range(1, n))
        return list(pairwise([start, *cuts, stop]))
