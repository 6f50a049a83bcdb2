"""What label files that mark the same image are to each other: versions, or different observers'.

Files are judged together with all pairs whose paths differ in the same words, since a tile with one
animal says little. Where neither seems to hold, nothing is assumed, and `validate` asks.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wildtally.storage.paths import as_path

_EARLIER = re.compile(r"old(er)?|orig(inal)?|backup|bak|draft|prev(ious)?|raw|before|autosave")
_LATER = re.compile(
    r"new(er)?|final\d*|latest|corr(ected)?|fix(ed)?|edit(ed)?|rev(ised|iewed)|updated?|checked"
    r"|clean(ed)?|after"
)
_NUMBERED = re.compile(r"(v|ver|version|rev|copy)\d*|kopie|copie|copia|of|\d{6,}")
_PEOPLE = re.compile(r"obs?|observers?|annotators?|raters?|counters?|person|users?|volunteers?")
_DATE = re.compile(r"(19|20)\d\d[-_.]\d\d[-_.]\d\d([-_ t]\d\d[-_.:]\d\d)?")
_YEAR = re.compile(r"(19|20)\d\d")
# The share of the smaller file's points that show two files to be of the same animals, or copies.
_SAME_ANIMALS, _COPIED = 0.3, 0.8
# Two people can hit the same whole pixel a few times, but not on every one of so many animals.
_BEYOND_CHANCE = 10


@dataclass(frozen=True)
class Kinship:
    superseded: dict[str, str]
    """Files that add no image to their later versions, each with one of those."""
    generations: dict[str, int]
    """For the remaining files, higher for one that corrects another."""
    observers: dict[str, str]


class _Difference(NamedTuple):
    """What one path has that another has not."""

    words: tuple[str, ...]
    suffix: str


def find_kinship(marks: pd.DataFrame, radius_px: float) -> Kinship:
    """`marks` has file, image, observer, class, x and y, which are blank for "found none"."""
    pairs, evidence = (
        defaultdict(set),
        defaultdict[tuple[_Difference, _Difference], Counter[str]](Counter),
    )
    for one, other, found in _comparisons(marks, radius_px):
        key = _difference(one, other), _difference(other, one)
        pairs[key].add((one, other))
        evidence[key].update(found)

    on_shared, in_all = Counter[tuple[str, str]](), marks.groupby("file")["x"].count()
    for (ours, theirs), found in evidence.items():
        on_shared[ours.suffix, theirs.suffix] += found["first"]
        on_shared[theirs.suffix, ours.suffix] += found["second"]
    by_suffix = in_all.groupby(lambda file: as_path(file).suffix.lower()).sum()

    def age(file: str, other: str) -> tuple[object, ...]:
        """Higher for the later one. Of two formats, the one that misses less stands."""
        (words, suffix), theirs = _difference(file, other), _difference(other, file)
        rank = _count(_LATER, words) - _count(_EARLIER, words)
        if suffix != theirs.suffix:
            return rank, on_shared[suffix, theirs.suffix], by_suffix[suffix], suffix
        numbers = [int(digits) for digits in re.findall(r"\d+", " ".join(words))]
        return rank, numbers, as_path(file).stat().st_mtime // 60, in_all[file], file

    later, colleagues = defaultdict[str, set[str]](set), set()
    for key, found in evidence.items():
        if _are_versions(*key, found, among=_words(min(pairs[key])[0])):
            for one, other in pairs[key]:
                old, new = (one, other) if age(one, other) < age(other, one) else (other, one)
                later[old].add(new)
        elif _are_colleagues(*key, found):
            colleagues |= pairs[key]

    images = marks.groupby("file")["image"].agg(set)
    superseded: dict[str, str] = {}
    for old, newer in sorted(later.items()):
        # Files can outrank each other in a ring, of which one must stay.
        standing = {new for new in newer if superseded.get(new) != old}
        if standing and images[old] <= set().union(*images[list(standing)]):
            superseded[old] = max(standing)
    later = defaultdict(set, {old: new - set(superseded) for old, new in later.items()})
    generations = Counter(new for old in later if old not in superseded for new in later[old])

    names = _observers(pair for pair in colleagues if superseded.keys().isdisjoint(pair))
    for old, newer in later.items():
        family = [file for file in (*sorted(newer), old) if file not in superseded]
        if name := next((names[file] for file in family if file in names), None):
            names |= dict.fromkeys(family, name)
    return Kinship(superseded, dict(generations), names)


def _comparisons(
    marks: pd.DataFrame, radius_px: float
) -> Iterator[tuple[str, str, dict[str, int]]]:
    """For each two files on each image, unless they name different observers themselves."""
    shared = marks[marks.groupby("image")["file"].transform("nunique") > 1]
    xy, kinds, people = (shared[names].to_numpy() for names in (["x", "y"], "class", "observer"))
    by_image = defaultdict(list)
    for (image, file), rows in sorted(shared.groupby(["image", "file"]).indices.items()):
        by_image[image].append((file, rows))
    for files in by_image.values():
        for (one, ours), (other, theirs) in combinations(files, 2):
            first, second = (set(people[rows]) - {""} for rows in (ours, theirs))
            if first and second and first.isdisjoint(second):
                continue
            a, b = (xy[rows][~np.isnan(xy[rows, 0])] for rows in (ours, theirs))
            fewer, more = sorted((a, b), key=len)
            gaps = KDTree(more).query(fewer, p=np.inf)[0] if len(fewer) else np.empty(0)
            classes = [set(kinds[rows]) - {""} for rows in (ours, theirs)]
            found = {
                "first": len(a),
                "second": len(b),
                "fewer": len(fewer),
                "near": int((gaps <= radius_px).sum()),
                "rounded": int((gaps <= 1.001).sum()),
                "exact": int((gaps <= 0.001).sum()),
                "fine": int(((gaps <= 0.001) & (fewer * 2 % 1).any(axis=1)).sum()),
                "one observer": len(first & second),
                "one class": int(
                    bool(len(fewer)) and (not all(classes) or bool(classes[0] & classes[1]))
                ),
            }
            yield one, other, found


def _are_versions(
    one: _Difference, other: _Difference, found: Counter[str], *, among: Iterable[str]
) -> bool:
    """`among` is all the words of one of the paths."""
    if found["near"] < _SAME_ANIMALS * found["fewer"]:
        return False
    words = (*one.words, *other.words)
    if found["one observer"]:
        return True
    if all(word.isdigit() or _is_version_word(word) for word in words):
        if not (one.words and other.words) or any(map(_is_version_word, words)):
            return True
        # Bare numbers may as well be observers or years.
        if _count(_PEOPLE, among) or _count(_YEAR, words):
            return False
    if not found["fewer"]:
        return False
    if one.suffix != other.suffix:
        return found["rounded"] >= _COPIED * found["fewer"]
    is_telling = (
        found["fine"] or found["exact"] >= _BEYOND_CHANCE or not (one.words and other.words)
    )
    return bool(is_telling and found["exact"] >= _COPIED * found["fewer"])


def _are_colleagues(one: _Difference, other: _Difference, found: Counter[str]) -> bool:
    is_by_class = one.suffix == other.suffix and found["fewer"] and not found["one class"]
    is_by_year = all(_YEAR.fullmatch(word) for word in (*one.words, *other.words))
    return not (is_by_class or is_by_year) and found["near"] >= _SAME_ANIMALS * found["fewer"]


def _observers(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The words of each path that tell it from the others that mark the same image."""
    others = defaultdict(set)
    for one, other in pairs:
        others[one].add(other)
        others[other].add(one)
    names = {}
    for file, theirs in others.items():
        own = {word for other in theirs for word in _difference(file, other).words}
        spelt = re.findall(r"[^\W_]+", file.removesuffix(as_path(file).suffix))
        telling = [w for w in spelt if w.lower() in own and not _is_version_word(w.lower())]
        names[file] = "-".join(dict.fromkeys(telling)) or as_path(file).stem
    return names


def _difference(file: str, other: str) -> _Difference:
    own = Counter(_words(file)) - Counter(_words(other))
    return _Difference(tuple(own), as_path(file).suffix.lower())


def _words(file: str) -> list[str]:
    """A date is one word, with any time after it."""
    stem = file.removesuffix(as_path(file).suffix).lower()
    return re.findall(r"[^\W_]+", _DATE.sub(lambda date: re.sub(r"\D", "", date[0]), stem))


def _is_version_word(word: str) -> bool:
    return any(kind.fullmatch(word) for kind in (_EARLIER, _LATER, _NUMBERED))


def _count(kind: re.Pattern[str], words: Iterable[str]) -> int:
    return sum(bool(kind.fullmatch(word)) for word in words)
