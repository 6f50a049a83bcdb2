"""Training pixels, decoded once and kept on disk, so that memory does not grow with the data."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.image import Pixels, Scaling
from wildtally.progress import track
from wildtally.storage.cache import cached
from wildtally.storage.digests import digest_of
from wildtally.storage.files import read_json, write_json
from wildtally.storage.prefetch import fetched_ahead
from wildtally.storage.threads import map_ahead
from wildtally.versions import DATA_VERSION, FIT_VERSION

_VALID, _SCORED = 1, 2
_CHIPS_FOR_SCALING = 200

T = TypeVar("T")


@dataclass(frozen=True)
class Chip:
    pixels: Pixels
    scored: NDArray[np.bool_]
    """Where a network's answer counts: valid, inside the mask, and looked at by observers."""


class PreparedChips:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        index = read_json(folder / "index.json")
        self.shapes: list[tuple[int, int]] = [tuple(shape) for shape in index["shapes"]]
        self._starts = np.cumsum([0, *(height * width for height, width in self.shapes)])
        if not self.shapes:  # An empty file cannot be mapped.
            return
        self._flags = np.memmap(folder / "flags.bin", np.uint8, "r")
        values = np.memmap(folder / "values.bin", index["dtype"], "r")
        self._values = values.reshape(len(self._flags), -1)

    def __reduce__(self) -> tuple[Any, ...]:
        """A loader's worker opens the files again, and is not sent their contents."""
        return type(self), (self._folder,)

    def __len__(self) -> int:
        return len(self.shapes)

    def read(self, index: int, rows: slice = slice(None), cols: slice = slice(None)) -> Chip:
        span, shape = slice(self._starts[index], self._starts[index + 1]), self.shapes[index]
        flags = np.asarray(self._flags[span]).reshape(shape)[rows, cols]
        values = np.asarray(self._values[span]).reshape(*shape, -1)[rows, cols]
        valid = (flags & _VALID).astype(bool)
        return Chip(Pixels(values, None if valid.all() else valid), flags >= _SCORED)

    def measure_scaling(self) -> Scaling:
        spread = np.unique(np.linspace(0, len(self) - 1, _CHIPS_FOR_SCALING).astype(int))
        return Scaling.measure(self.read(index).pixels for index in spread)


def prepare_chips(
    sources: Sequence[T],
    read: Callable[[T], Iterable[Chip]],
    *,
    identity: object,
    files_of: Callable[[T], Iterable[str]] = lambda _: (),
) -> PreparedChips:
    """The chips that `read` gives for each source. `identity` is all that they depend on."""

    def write(folder: Path) -> None:
        shapes, dtype = [], ""
        decoded = map_ahead(lambda source: list(read(source)), fetched_ahead(sources, files_of))
        with (
            (folder / "values.bin").open("wb") as values,
            (folder / "flags.bin").open("wb") as flags,
        ):
            for chips in track(decoded, "Preparing pixels", total=len(sources)):
                for chip in chips:
                    values.write(chip.pixels.values.tobytes())
                    marks = chip.pixels.valid_mask * np.uint8(_VALID) + chip.scored * np.uint8(
                        _SCORED
                    )
                    flags.write(marks.tobytes())
                    shapes.append(chip.scored.shape)
                    dtype = chip.pixels.values.dtype.name
        write_json(folder / "index.json", {"dtype": dtype, "shapes": shapes})

    return PreparedChips(cached("pixels", digest_of(identity, DATA_VERSION, FIT_VERSION), write))
