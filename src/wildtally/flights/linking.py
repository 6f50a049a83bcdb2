"""Which photos of a survey show the same ground, at a cost that grows only with their number."""

import math
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, combinations, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Self

import numpy as np
from pydantic import TypeAdapter

from wildtally.errors import ImageError
from wildtally.flights.cameras import Link, Plane, Size, as_points
from wildtally.flights.metadata import Tags, map_positions, read_tags
from wildtally.flights.neighbours import Pair, suspects
from wildtally.imagery.files import is_known_to_be_plain, open_image, read_facts
from wildtally.imagery.fingerprints import bytes_digest
from wildtally.imagery.image import ImageFiles
from wildtally.imagery.photo import MAX_PHOTO_PIXELS
from wildtally.progress import track
from wildtally.storage.cache import kept
from wildtally.storage.digests import DigestMemo, digest_of
from wildtally.storage.listing import find
from wildtally.storage.paths import Stat
from wildtally.storage.prefetch import fetched_ahead
from wildtally.storage.threads import map_ahead
from wildtally.versions import LINK_VERSION

if TYPE_CHECKING:
    from wildtally.flights.features import Features


@dataclass(frozen=True)
class Shot:
    """What linking learnt of one file. It has no size if it is unreadable or on a map already."""

    size: Size | None = None
    tags: Tags = Tags()  # noqa: RUF009 (frozen)
    features: int = 0


_SHOTS = TypeAdapter(list[Shot])


@dataclass(frozen=True)
class Linked:
    shots: list[Shot]
    links: list[Link]

    def save(self, folder: Path) -> None:
        (folder / "shots.json").write_bytes(_SHOTS.dump_json(self.shots))
        ends = [(link.first, link.second, link.spots.shape[1]) for link in self.links]
        spots = np.hstack([np.zeros((2, 0)), *(link.spots for link in self.links)])
        np.savez(folder / "links.npz", ends=np.array(ends, int).reshape(-1, 3), spots=spots)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "links.npz") as stored:
            ends, spots = stored["ends"], stored["spots"]
        ties = np.split(spots, ends[:, 2].cumsum(), axis=1)
        links = [Link(a, b, own) for (a, b, _), own in zip(ends.tolist(), ties, strict=False)]
        return cls(_SHOTS.validate_json((folder / "shots.json").read_bytes()), links)


def name_order(path: str) -> list[object]:
    """
    >>> sorted(["a10.jpg", "a9.jpg"], key=name_order)
    ['a9.jpg', 'a10.jpg']
    """
    parts = re.split(r"([0-9]+)", path)
    return [*(int(part) if place % 2 else part for place, part in enumerate(parts))]


def shooting_order(shots: Sequence[Shot]) -> list[int]:
    """The photos among `shots`, which are in the order of their names, by camera and by time."""
    photos = [number for number, shot in enumerate(shots) if shot.size]
    return sorted(photos, key=lambda k: (shots[k].tags.camera, shots[k].tags.time_s or 0))


_GLANCE_PX, _CLOSE_LOOK_PX = 300, 720
_FEW_PHOTOS = 8


def link_photos(paths: Sequence[str]) -> Linked | None:
    """Link a survey's files, given in `name_order`. None if they are separate pictures.

    A sample is linked first, from small versions. Where that shows neither an overlap nor a
    drone, the rest is only glimpsed.
    """
    if len(paths) > _FEW_PHOTOS:
        sample = _sample(paths)
        seen = _link_once([paths[number] for number in sample], _GLANCE_PX)
        is_all = len(sample) == len(paths)
        if not (seen.links or any(shot.tags.height_m for shot in seen.shots)):
            read = [paths[number] for number, it in zip(sample, seen.shots, strict=True) if it.size]
            return seen if is_all else _link_few(paths, {Path(path).suffix for path in read})
        if is_all and all(math.prod(s.size or ()) <= (2 * _GLANCE_PX) ** 2 for s in seen.shots):
            return seen
    return _link_once(paths, _CLOSE_LOOK_PX)


_TRIED_SUSPECTS, _AROUND = 48, 3


def _link_few(paths: Sequence[str], suffixes: Collection[str]) -> Linked | None:
    """Any photos that overlap among many that do not. The others keep only their position.

    A TIFF is as a rule a scene, unless it has one of the `suffixes` of known photos.
    """
    photos = [
        number
        for number, path in enumerate(paths)
        if is_known_to_be_plain(path) or Path(path).suffix in suffixes
    ]
    tags, pairs = suspects([paths[number] for number in photos])

    def link(among: Iterable[int], side_px: int) -> tuple[list[int], Linked]:
        chosen = sorted(set(among))
        return chosen, _link_once([paths[photos[photo]] for photo in chosen], side_px)

    flown = {photo for photo, own in enumerate(tags) if own.height_m}
    shots, links = [Shot()] * len(paths), []
    for number, own in zip(photos, tags, strict=True):
        shots[number] = Shot(tags=own)
    if flown or (pairs and link(chain(*pairs[:_TRIED_SUSPECTS]), _GLANCE_PX)[1].links):
        wanted, seeds, reach = flown.union(*pairs), flown.union(*pairs), _AROUND
        while seeds:
            wanted.update(*(range(max(k - reach, 0), min(k + reach + 1, len(tags))) for k in seeds))
            chosen, found = link(wanted, _CLOSE_LOOK_PX)
            held = {chosen[end] for one in found.links for end in (one.first, one.second)}
            # A series may go on beyond the photos that were chosen.
            seeds = {k for k in held if {max(k - 1, 0), min(k + 1, len(tags) - 1)} - wanted}
            reach *= 4
        for photo, shot in zip(chosen, found.shots, strict=True):
            if photo in held or photo in flown:
                shots[photos[photo]] = shot
        numbers = [photos[photo] for photo in chosen]
        links = [Link(numbers[one.first], numbers[one.second], one.spots) for one in found.links]
    return Linked(shots, links) if links or flown or any(own.position for own in tags) else None


def _link_once(paths: Sequence[str], side_px: int) -> Linked:
    """The result is kept under the photos' content."""
    with DigestMemo() as memo:
        contents = list(map_ahead(lambda path: _content(path, memo), paths))
    if not any(contents):
        return Linked([Shot()] * len(paths), [])

    def link(folder: Path) -> None:
        with TemporaryFile() as spool:
            photos = [path if own else "" for path, own in zip(paths, contents, strict=True)]
            _link(_Spooled(photos, side_px, spool)).save(folder)

    return Linked.load(kept("links", digest_of(contents, side_px, LINK_VERSION), link))


_LEAST_SAMPLE, _RUN = 48, 3


def _sample(paths: Sequence[str]) -> list[int]:
    """Runs of neighbours, evenly through the names and from the largest series of them.

    Growing as the root of the number, it holds overlapping pairs even where names say nothing.
    """
    wanted = max(_LEAST_SAMPLE, round(3 * math.sqrt(len(paths))))
    if len(paths) <= 1.25 * wanted:
        return list(range(len(paths)))
    runs = wanted // _RUN
    starts = np.linspace(0, len(paths) - _RUN, runs).astype(int).tolist()
    series: dict[tuple[str, str], list[int]] = {}
    for number, path in enumerate(paths):
        folder, name = os.path.split(path)
        series.setdefault((folder, re.sub(r"\d+", "", name)), []).append(number)
    reached = set(starts)
    missed = [own for own in series.values() if len(own) > 1 and reached.isdisjoint(own)]
    chosen = {start + step for start in starts for step in range(_RUN)}
    for own in sorted(missed, key=len, reverse=True)[:runs]:
        chosen.update(own[(len(own) - 1) // 2 :][:_RUN])
    return sorted(chosen)


_CANDIDATES = 24
_FIRST_TRIES, _LATER_TRIES, _LATER_ROUNDS = 4, 2, 3
_EXPECTED_WITHIN = 0.5


class _Spooled:
    """Each photo's shot and features. These wait in a file, or they would fill the memory."""

    def __init__(self, paths: Sequence[str], side_px: int, spool: IO[bytes]) -> None:
        self.shots: list[Shot] = []
        self._spool, self._starts = spool, [0]
        # One photo alone has nothing to be matched with.
        look = partial(_look, side_px=side_px if sum(map(bool, paths)) > 1 else 0)
        looks = map_ahead(look, fetched_ahead(paths, lambda path: [path]))
        for shot, features in track(looks, "Finding features", total=len(paths)):
            self.shots.append(shot)
            if features:
                for values in (features.spots, features.arrows, features.descriptors):
                    spool.write(values.tobytes())
            self._starts.append(spool.tell())
        spool.flush()

    def features(self, number: int) -> "Features":
        from wildtally.flights.features import DESCRIPTOR_LENGTH, Features

        (start, stop), shot = self._starts[number : number + 2], self.shots[number]
        assert shot.size
        content = os.pread(self._spool.fileno(), stop - start, start)
        planes = np.frombuffer(content, complex, 2 * shot.features).reshape(2, shot.features)
        descriptors = np.frombuffer(content[planes.nbytes :], np.uint8)
        return Features(shot.size, planes[0], planes[1], descriptors.reshape(-1, DESCRIPTOR_LENGTH))


def _link(photos: _Spooled) -> Linked:
    order = shooting_order(photos.shots)
    if len(order) < 2:
        return Linked(photos.shots, [])
    from wildtally.flights.features import find_ties, look_alikes

    def features(photo: int) -> "Features":
        return photos.features(order[photo])

    own = [photos.shots[number] for number in order]
    places = map_positions([shot.tags for shot in own])[0]

    def try_pair(pair: Pair) -> Link | None:
        a, b = pair
        reach_m = (own[a].tags.resolution_m or 0) * min(own[a].size or (0, 0))
        is_expected = bool(abs(places[a] - places[b]) < _EXPECTED_WITHIN * reach_m)
        ties = find_ties(features(a), features(b), is_expected=is_expected)
        return None if ties is None else Link(a, b, ties)

    search = _Search(look_alikes(features, len(order), _CANDIDATES), _nearest(places))
    for pairs in search.rounds():
        found = track(map_ahead(try_pair, pairs), "Linking photos", total=len(pairs))
        search.add(link for link in found if link)
    links = [Link(order[link.first], order[link.second], link.spots) for link in search.links]
    return Linked(photos.shots, links)


def _content(path: str, memo: DigestMemo) -> object:
    """None for a scene, and for what cannot be read: counting says what is wrong with that.

    An object in S3 goes by its ETag, so that a rerun need not fetch it for this.
    """
    with suppress(OSError, ImageError):
        if (file := find(path)) and (is_known_to_be_plain(path) or _is_photo(path)):
            if isinstance(stat := file.stat(), Stat):
                return stat.st_size, stat.etag
            return bytes_digest(file, memo)
    return None


def _is_photo(path: str) -> bool:
    facts = read_facts(ImageFiles(path))
    is_scene = facts.georeference or facts.rough_place
    return not is_scene and facts.width * facts.height <= MAX_PHOTO_PIXELS


def _look(path: str, side_px: int) -> tuple[Shot, "Features | None"]:
    if not path:
        return Shot(), None
    with suppress(ImageError), open_image(ImageFiles(path)) as image:
        shot = Shot((image.facts.width, image.facts.height), read_tags(path))
        if not side_px:
            return shot, None
        from wildtally.flights.features import find_features

        features = find_features(image, side_px)
        return replace(shot, features=len(features)), features
    return Shot(), None


def _nearest(places: Plane) -> list[list[int]]:
    """For each photo, the nearest others by GPS."""
    nearest: list[list[int]] = [[] for _ in places]
    if len(known := np.flatnonzero(np.isfinite(places))) > 1:
        from scipy.spatial import KDTree

        points = as_points(places[known])
        found = KDTree(points).query(points, min(_CANDIDATES, len(known)))[1]
        for photo, others in zip(known.tolist(), known[found].tolist(), strict=True):
            nearest[photo] = [other for other in others if other != photo]
    return nearest


class _Search:
    """Which pairs to try, among photos numbered in shooting order. Each has a few tries a round."""

    def __init__(self, alike: list[list[int]], nearest: list[list[int]]) -> None:
        self._alike, self._nearest = alike, nearest
        self._tried: set[Pair] = set()
        self._linked: list[set[int]] = [set() for _ in alike]
        self.links: list[Link] = []

    def add(self, links: Iterable[Link]) -> None:
        for link in links:
            self.links.append(link)
            self._linked[link.first].add(link.second)
            self._linked[link.second].add(link.first)

    def rounds(self) -> Iterator[list[Pair]]:
        photos = range(len(self._alike))
        if len(photos) <= _FEW_PHOTOS:
            yield list(combinations(photos, 2))
            return
        yield self._new((photo, other) for photo in photos for other in self._likeliest(photo))
        for _ in range(_LATER_ROUNDS):
            if self.links:
                yield self._new(
                    (photo, other) for photo in photos for other in self._bridges(photo)
                )

    def _likeliest(self, photo: int) -> list[int]:
        return [max(photo - 1, 0), *self._alike[photo][:_FIRST_TRIES], *self._nearest[photo][:2]]

    def _bridges(self, photo: int) -> Iterator[int]:
        """Candidates that no short chain of links reaches yet, such as those of the next strip."""
        near = self._linked[photo].union(*(self._linked[other] for other in self._linked[photo]))
        around = [k for k in (photo - 2, photo + 2) if 0 <= k < len(self._alike)]
        for candidates in (self._alike[photo], self._nearest[photo] or around):
            fresh = (k for k in candidates if k not in near and _pair(photo, k) not in self._tried)
            yield from islice(fresh, _LATER_TRIES)

    def _new(self, pairs: Iterable[Pair]) -> list[Pair]:
        new = {_pair(a, b) for a, b in pairs if a != b} - self._tried
        self._tried |= new
        return sorted(new)


def _pair(a: int, b: int) -> Pair:
    return min(a, b), max(a, b)
