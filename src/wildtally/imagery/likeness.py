"""Whether two files hold one picture, in whatever format, size or compression.

To merge two pictures loses animals, so a copy has to prove itself: it shares the other's fine
detail, in the same place, and nowhere differs from it by more than saving it again would explain.
"""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from wildtally.errors import ImageError
from wildtally.imagery.files import open_image
from wildtally.imagery.formats import PHOTO_SUFFIXES
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image, ImageFacts, ImageFiles
from wildtally.imagery.photo import Photo, read_origin
from wildtally.imagery.sketch import Sketch, brightness_weights, likely_pairs
from wildtally.storage.listing import find
from wildtally.storage.paths import as_path

Plane = NDArray[np.float32]

# A photo is compared whole, and a larger scene in this many pieces that are spread over it.
_PIECE_PX, _MOST_PIECES = 1024, 64
_LEAST_PX = 16
_QUARTER_TURNS = {3: 2, 6: 1, 8: -1}

# These are in levels of 255. Saving a JPEG again with its own tables changes next to nothing.
_RESAVED_RMS = 0.5
_MOST_NOISE = 7.0
_LEAST_DETAIL = 0.3
_SPOT_LEVELS, _SPOT_NOISES = 3.0, 5.0
_LEAST_SHARED_DETAIL = 0.7
_USUAL_CONTRAST = 40.0


@dataclass(frozen=True)
class _Allowance:
    spot_share: float
    """Of the contrast around a spot, since compression and resampling err most at edges."""
    shift_px: float


_RECOMPRESSED, _RESIZED = _Allowance(0.15, 0.2), _Allowance(0.3, 0.7)


@dataclass(frozen=True)
class Picture:
    files: ImageFiles
    facts: ImageFacts
    sketch: Sketch


@dataclass(frozen=True)
class _Saved:
    """What a file's name and header say of how it came to be."""

    name: str
    size_bytes: int
    encoding: object = None
    taken_at: str = ""

    @classmethod
    def read(cls, path: str) -> Self:
        file = find(path) or as_path(path)
        if file.suffix.lower() not in PHOTO_SUFFIXES:
            return cls(file.name, file.stat().st_size)
        return cls(file.name, file.stat().st_size, *read_origin(path))

    def most_rms(self, other: Self, *, same_size: bool) -> float:
        """A fixed camera's frames differ by noise alone, so what may be two must be identical."""
        times = sorted([self.taken_at, other.taken_at], key=len)
        if not times[1].startswith(times[0]):
            return 0
        if not same_size:
            return math.inf
        numbered = self.name != other.name and _unnumbered(self.name) == _unnumbered(other.name)
        if numbered and math.isclose(self.size_bytes, other.size_bytes, rel_tol=0.2):
            return 0
        return _RESAVED_RMS if self.encoding and self.encoding == other.encoding else math.inf


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def find_repeats(pictures: Sequence[Picture]) -> dict[int, int]:
    """By position: for each picture that repeats an earlier one, the first that shows it.

    Only a picture whose sketch and header pass for a copy's is read again. Scenes that are
    both on the map are told apart by their place, and not here.
    """
    if len(pictures) < 2:
        return {}
    views = [(index, turns) for index, one in enumerate(pictures) for turns in _turns(one.facts)]
    sketches = [np.rot90(pictures[index].sketch, turns) for index, turns in views]
    names = [as_path(pictures[index].files.image).stem.casefold() for index, _ in views]
    saved, repeats = cache(_Saved.read), dict[int, int]()

    def is_repeat(later: int, earlier: int) -> bool:
        one, other = (pictures[views[view][0]] for view in (earlier, later))
        sizes = [_size(pictures[views[view][0]].facts, views[view][1]) for view in (earlier, later)]
        if one is other or one.files.mask != other.files.mask:
            return False
        if one.facts.georeference and other.facts.georeference:
            return False
        with suppress(ImageError, OSError):  # It has gone since it was counted.
            most_rms = saved(one.files.image).most_rms(
                saved(other.files.image), same_size=sizes[0] == sizes[1]
            )
            return _rms(sketches[later] - sketches[earlier]) <= most_rms and same_picture(
                one.files, other.files
            )
        return False

    for later, candidates in likely_pairs(sketches, names):
        if (index := views[later][0]) not in repeats:
            for earlier in candidates:
                if is_repeat(later, earlier):
                    repeats[index] = repeats.get(views[earlier][0], views[earlier][0])
                    break
    return repeats


def _turns(facts: ImageFacts) -> list[int]:
    """A copy that has lost its EXIF lies as the original's pixels are stored."""
    return [0, turns] if (turns := _QUARTER_TURNS.get(facts.orientation)) else [0]


def _size(facts: ImageFacts, turns: int = 0) -> tuple[int, int]:
    return (facts.height, facts.width) if turns % 2 else (facts.width, facts.height)


def same_picture(one: ImageFiles, other: ImageFiles) -> bool:
    """Judged by their pixels, wherever they lie on the map. False if either cannot be read."""
    with suppress(ImageError, OSError), ExitStack() as held:
        first, second = (held.enter_context(open_image(files)) for files in (one, other))
        saved = _Saved.read(one.image), _Saved.read(other.image)
        if _agree(first, second, saved):
            return True
        if first.facts.orientation != second.facts.orientation:
            first, second = (
                image if image.facts.orientation == 1 else Photo(files.image, as_stored=True)
                for image, files in [(first, one), (second, other)]
            )
            return _agree(first, second, saved)
    return False


def _agree(one: Image, other: Image, saved: tuple[_Saved, _Saved]) -> bool:
    sizes = _size(one.facts), _size(other.facts)
    size = min(sizes[0][0], sizes[1][0]), min(sizes[0][1], sizes[1][1])
    if min(size) < _LEAST_PX:
        return False
    most_rms = saved[0].most_rms(saved[1], same_size=sizes[0] == sizes[1])
    allowance = _RECOMPRESSED if sizes[0] == sizes[1] else _RESIZED
    products = np.zeros((2, 2))
    for a, b in _pieces(one.resized(*size), other.resized(*size)):
        if _rms(a - b) > most_rms or _differ(a, b, allowance):
            return False
        details = np.array([(_blurred(plane, 3) - _blurred(plane, 9)).ravel() for plane in (a, b)])
        products += np.einsum("ik,jk->ij", details, details, dtype=float) / a.size
    # Two stretches of open water or snow differ nowhere, and share nothing either.
    strengths = np.sqrt(products.diagonal())
    is_shared = products[0, 1] >= _LEAST_SHARED_DETAIL * strengths.prod()
    return bool(is_shared and strengths.min() >= _LEAST_DETAIL)


def _pieces(one: Image, other: Image) -> Iterator[tuple[Plane, Plane]]:
    """The brightness of both, in levels of 255 or the like."""
    columns, rows = (math.ceil(side / _PIECE_PX) for side in _size(one.facts))
    lefts, tops = (
        np.linspace(0, side, parts + 1).astype(int).tolist()
        for side, parts in zip(_size(one.facts), (columns, rows), strict=True)
    )
    is_deep = {one.facts.dtype, other.facts.dtype} != {"uint8"}
    for number in np.random.default_rng(0).permutation(rows * columns)[:_MOST_PIECES].tolist():
        row, column = divmod(number, columns)
        left, top = lefts[column], tops[row]
        window = Window(left, top, lefts[column + 1] - left, tops[row + 1] - top)
        a, b = (_brightness(image, window) for image in (one, other))
        yield (_standardised(a), _standardised(b)) if is_deep else (a, b)


def _brightness(image: Image, window: Window) -> Plane:
    values = image.read(window).values.astype(np.float32)
    plane: Plane = np.einsum("yxb,b->yx", values, brightness_weights(image.facts.bands))
    return plane


def _standardised(plane: Plane) -> Plane:
    scaled: Plane = (plane - plane.mean()) * (_USUAL_CONTRAST / (plane.std() or 1))
    return scaled


def _differ(a: Plane, b: Plane, allowance: _Allowance) -> bool:
    """Whether the camera has moved, or anything in its view."""
    from scipy.ndimage import maximum_filter, minimum_filter

    smooth = _blurred(a, 3)
    change = _blurred(b, 3) - smooth
    # From the mean, which a few animals raise less than they would a standard deviation.
    noise = float(abs(change).mean()) * math.sqrt(math.pi / 2)
    if noise > _MOST_NOISE:
        return True
    for slope in np.gradient(smooth):
        steepness = float(np.square(slope).mean()) + _LEAST_DETAIL**2
        if abs(float((change * slope).mean())) > allowance.shift_px * steepness:
            return True
    excess = abs(change) - (_SPOT_LEVELS + _SPOT_NOISES * noise)
    if excess.max() <= 0:
        return False
    # The lesser, so that an animal which only one of them shows is no excuse for itself.
    contrast = np.minimum(*(maximum_filter(one, 7) - minimum_filter(one, 7) for one in (a, b)))
    return bool((excess > allowance.spot_share * contrast).any())


def _blurred(plane: Plane, side_px: int) -> Plane:
    from scipy.ndimage import uniform_filter

    blurred: Plane = uniform_filter(plane, side_px)
    return blurred


def _rms(values: Plane) -> float:
    return float(np.sqrt(np.square(values).mean()))
