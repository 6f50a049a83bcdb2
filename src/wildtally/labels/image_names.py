"""Which image a file means, when it may give a path, the end of one, a base name or a stem."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pandas as pd

from wildtally.errors import WildtallyError
from wildtally.storage.copies import original
from wildtally.storage.listings import is_file
from wildtally.storage.patterns import resolve
from wildtally.storage.places import Place, in_s3

UNKNOWN = -1


class OtherImagesError(WildtallyError):
    """Two files have no image in common."""


class ImageNames:
    """
    >>> names = ImageNames(["/survey/north/1.jpg", "/survey/south/1.jpg", "/survey/south/2.jpg"])
    >>> names.find(["north/1.jpg", "2", "3.jpg"], Path("/labels/points.csv"))
    [0, 2, -1]
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._exact = {original(path): index for index, path in enumerate(paths)}
        self._tails: dict[int, dict[str, list[int]]] = {}

    def find(
        self, names: Iterable[str], file: Place, *, fits: Callable[[int], bool] = lambda _: True
    ) -> list[int]:
        """The index, or UNKNOWN, of each of the distinct `names` that `file` holds."""
        found = [self._find(name, file, fits) for name in names]
        # north/1.jpg may stand for photos/1.jpg after a move, but not if south/1.jpg does too.
        claims = Counter(index for index, _ in found)
        return [index if whole or claims[index] == 1 else UNKNOWN for index, whole in found]

    def _find(self, name: str, file: Place, fits: Callable[[int], bool]) -> tuple[int, bool]:
        """Also whether all of the name agreed, not just its end."""
        path = resolve(name, file.parent)
        # Files that were uploaded for a cluster name each other as they did on their own disk.
        if original(path) in self._exact:
            return self._exact[original(path)], True
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
        for depth in range(len(parts), 0, -1):
            found = self._ending_in(parts[-depth:])
            found = [i for i in found if fits(i) and not _are_two_files(path, self._paths[i])]
            found = [i for i in found if self._paths[i].rpartition(".")[0] == path] or found
            if len(found) > 1:
                first, second = (self._paths[index] for index in found[:2])
                raise WildtallyError(
                    f"{file}: the image {name!r} could be {first} or {second}; "
                    "give more of its path, or its site"
                )
            if found:
                return found[0], depth == len(parts)
        return UNKNOWN, False

    def _ending_in(self, parts: Sequence[str]) -> list[int]:
        depth = len(parts)
        if depth not in self._tails:
            tails = self._tails[depth] = defaultdict(list)
            for index, path in enumerate(self._paths):
                tail = _folded(path.split("/")[-depth:])
                tails[tail].append(index)
                tails[tail.rpartition(".")[0]].append(index)
        return self._tails[depth].get(_folded(parts), [])


def _folded(parts: Sequence[str]) -> str:
    """Windows ignores case, and macOS spells an accent as a character of its own."""
    return unicodedata.normalize("NFKC", "/".join(parts)).casefold()


def _are_two_files(first: str, second: str) -> bool:
    is_upload = original(second) != second
    if first == second or is_upload or not (is_file(first) and is_file(second)):
        return False
    return bool(in_s3(first) or in_s3(second)) or not Path(first).samefile(second)


def image_keys(columns: Sequence[tuple[Place, pd.Series]]) -> list[pd.Series]:
    """The image column of each file, rewritten so that one image has one path in all of them."""
    paths: list[str] = []
    indices = []
    for file, column in columns:
        names = [name for name in column.unique() if name]
        located = {name: _locate(name, file) for name in names}
        on_disk = {name for name in names if is_file(located[name])}
        asked = [located[name] if name in on_disk else name for name in names]
        bases = {path.rpartition("/")[2] for path in paths}
        # An earlier file may have named the same images without their extensions.
        asked = [name.rpartition(".")[0] if _stem(name) in bases else name for name in asked]
        index_of = dict(zip(names, ImageNames(paths).find(asked, file), strict=True))
        if names and paths and set(index_of.values()) == {UNKNOWN}:
            raise OtherImagesError(
                f"{file} has no image in common with {columns[0][0]}: "
                f"it names {names[0]!r}, where the other means {paths[0]}"
            )
        new: dict[str, int] = {}
        for name, index in index_of.items():
            if index == UNKNOWN:
                index_of[name] = new.setdefault(located[name], len(paths) + len(new))
            elif name in on_disk:
                paths[index] = located[name]
        paths += new
        indices.append(index_of)
    return [
        column.map({"": "", **{name: paths[index] for name, index in index_of.items()}})
        for (_, column), index_of in zip(columns, indices, strict=True)
    ]


def _stem(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2].rpartition(".")[0]


def _locate(name: str, file: Place) -> str:
    """Paths start from their file's folder, except that `count` writes them from where it ran."""
    beside, from_here = resolve(name, file.parent), resolve(name, Path.cwd())
    return from_here if is_file(from_here) and not is_file(beside) else beside
