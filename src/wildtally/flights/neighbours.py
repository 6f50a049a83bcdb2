"""A quick look at every photo beside its neighbours, for the few that a sample would miss."""

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import TypeVar

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Exif

from wildtally.errors import ImageError
from wildtally.flights.cameras import as_points
from wildtally.flights.metadata import Tags, map_positions, read_tags
from wildtally.imagery.photo import MAX_PHOTO_PIXELS
from wildtally.imagery.questions import Question
from wildtally.progress import track
from wildtally.storage.digests import DigestMemo
from wildtally.storage.prefetch import at_hand, fetched_ahead
from wildtally.storage.threads import map_ahead
from wildtally.versions import LINK_VERSION

Pair = tuple[int, int]
Glimpse = NDArray[np.float32]
T = TypeVar("T")

_SIDE_PX, _LEAST_SHARED_PX = 48, 6
_TURNS_DEG = (0, 180, -6, 6)
# Of a hundred pairs of unrelated pictures, one to five score this much.
_SUSPECT = 6.0
_NEAR_M, _NEAR_S, _FEW_PAIRS = 200, 10, 16


def suspects(paths: Sequence[str]) -> tuple[list[Tags], list[Pair]]:
    """Each photo's tags, and which neighbours by name, time or GPS may overlap, the best first."""
    glimpse = lru_cache(64)(_glimpse)

    def compare(one: str, other: str) -> float:
        return _overlap_score(glimpse(one), glimpse(other))

    tagging = (Question([it], "tags", partial(read_tags, it), Tags, LINK_VERSION) for it in paths)
    tags = [one or Tags() for one in _answers(tagging)]
    near = _near_in_time(tags), _near_by_gps(tags)
    pairs = sorted(set(pairwise(range(len(paths)))).union(*near))
    asked = (
        Question(two, "overlap", partial(compare, *two), float, LINK_VERSION)
        for two in ([paths[a], paths[b]] for a, b in pairs)
    )
    scores = track(_answers(asked), "Looking for overlap", total=len(pairs))
    ranked = sorted((-(score or 0), pair) for score, pair in zip(scores, pairs, strict=True))
    # Relief hides about half of the overlaps from so rough a look. Where few photos were taken
    # close together, that alone is a reason to try them.
    tagged = [pair for own in near if len(own) <= _FEW_PAIRS for pair in sorted(own)]
    return tags, [*tagged, *(pair for score, pair in ranked if -score >= _SUSPECT)]


def _answers(questions: Iterable[Question[T]]) -> Iterator[T | None]:
    """None for a photo that is not there: counting says what is wrong with that."""

    def answer(question: Question[T]) -> T | None:
        with suppress(OSError, ImageError):
            return question.answer(memo)
        return None

    with DigestMemo() as memo:
        yield from map_ahead(answer, fetched_ahead(questions, lambda one: one.to_fetch(memo)))


def _near_in_time(tags: Sequence[Tags]) -> set[Pair]:
    timed = sorted((one.camera, one.time_s, k) for k, one in enumerate(tags) if one.time_s)
    return {
        (min(a, b), max(a, b))
        for (_, before_s, a), (_, after_s, b) in pairwise(timed)
        if abs(after_s - before_s) <= _NEAR_S
    }


def _near_by_gps(tags: Sequence[Tags]) -> set[Pair]:
    places = map_positions(tags)[0]
    if len(known := np.flatnonzero(np.isfinite(places))) < 2:
        return set()
    from scipy.spatial import KDTree

    points = as_points(places[known])
    apart_m, nearest = (found[:, 0] for found in KDTree(points).query(points, [2]))
    is_near = (apart_m > 0) & (apart_m < _NEAR_M)
    pairs = np.column_stack([known, known[nearest]])[is_near].tolist()
    return {(min(pair), max(pair)) for pair in pairs}


def _glimpse(path: str) -> Glimpse:
    """A photo's fine detail in a tiny picture, equally strong everywhere. Zero if it has none."""
    with (
        suppress(OSError, SyntaxError, ValueError),
        at_hand(path) as file,
        PIL.Image.open(file) as photo,
    ):
        small = _own_thumbnail(photo) or photo
        if math.prod(small.size) <= MAX_PHOTO_PIXELS:
            small.draft("L", (_SIDE_PX, _SIDE_PX))
            grey = small.convert("F" if small.mode == "I;16" else "L")
            tiny = grey.resize((_SIDE_PX + 2,) * 2, PIL.Image.Resampling.BOX)
            return _detail(np.asarray(tiny, np.float32))
    return np.zeros((_SIDE_PX, _SIDE_PX), np.float32)


def _own_thumbnail(photo: PIL.Image.Image) -> PIL.Image.Image | None:
    """A camera stores one among its tags, which spares decoding millions of pixels."""
    with suppress(KeyError, TypeError, OSError):
        tags = photo.info["exif"].removeprefix(b"Exif\0\0")
        where = photo.getexif().get_ifd(IFD.IFD1)
        content = tags[where[Exif.JpegIFOffset] :][: where[Exif.JpegIFByteCount]]
        return PIL.Image.open(io.BytesIO(content), formats=["JPEG"])
    return None


def _detail(grey: Glimpse) -> Glimpse:
    around = (grey[:-2, 1:-1] + grey[2:, 1:-1] + grey[1:-1, :-2] + grey[1:-1, 2:]) / 4
    detail = grey[1:-1, 1:-1] - around
    # Neither one bright animal, nor a border or a horizon, should make two pictures alike.
    detail = np.tanh(detail / (np.median(abs(detail)) + 0.25))
    detail -= detail.mean(axis=0)
    detail -= detail.mean(axis=1, keepdims=True)
    return np.asarray(detail / (detail.std() or 1), np.float32)


def _overlap_score(one: Glimpse, other: Glimpse) -> float:
    """How far the best shift of one over the other stands out from chance, in deviations.

    The other is also tried a little turned, and upside down as on a flight's next strip. What
    stays in its place is a fixed camera's view.
    """
    size, picture = (2 * _SIDE_PX,) * 2, PIL.Image.fromarray(other)
    turned = [np.asarray(picture.rotate(by, PIL.Image.Resampling.BILINEAR)) for by in _TURNS_DEG]
    first, *seconds = np.fft.rfft2([one, *turned], size)
    scores = np.fft.irfft2(first * np.conj(seconds), size) * _weights()
    still = scores[0][np.ix_([-1, 0, 1], [-1, 0, 1])].max()
    return float(scores.max() * (scores.max() > still))


@cache
def _weights() -> Glimpse:
    """For each shift, one over the root of the pixels that the two pictures then share."""
    shared = abs(np.arange(2 * _SIDE_PX) - _SIDE_PX)
    along = np.where(shared >= _LEAST_SHARED_PX, shared.clip(1) ** -0.5, 0)
    return np.outer(along, along).astype(np.float32)
