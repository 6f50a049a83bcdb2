"""Putting marks on images: by name if they are in pixels, by location if they are on the map."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from wildtally.errors import WildtallyError
from wildtally.imagery.geo import reproject
from wildtally.imagery.image import ImageFacts
from wildtally.labels.marks import PLACE_COLUMNS
from wildtally.storage.copies import original
from wildtally.storage.listing import is_file, resolve
from wildtally.storage.paths import AnyPath, is_same_file
from wildtally.storage.paths import as_path as file_at

UNKNOWN = -1
ANY_IMAGE = -2
# Eight random hex digits, unless they are a date or a serial number.
_UPLOAD_PREFIX = re.compile(r"(?!(19|20)\d\d[01]\d[0-3]\d|000\d{5})[0-9a-f]{8}(-|__)(?=.)")


class ImageNames:
    """
    >>> from pathlib import Path
    >>> names = ImageNames(["/survey/north/1.jpg", "/survey/south/1.jpg", "/survey/south/2.jpg"])
    >>> names.find(["north/1.jpg", "2", "3.jpg"], Path("/labels/points.csv"))
    [0, 2, -1]
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._exact = {original(path): index for index, path in enumerate(paths)}
        self._tails: dict[int, dict[str, list[int]]] = {}

    def find(
        self, names: Iterable[str], file: AnyPath, *, fits: Callable[[int], bool] = lambda _: True
    ) -> list[int]:
        """The index, or UNKNOWN, of each of the distinct `names` that `file` holds."""
        found = [self._find(name, file, fits) for name in names]
        # north/1.jpg may stand for photos/1.jpg after a move, but not if south/1.jpg does too.
        claims = Counter(index for index, _ in found)
        return [index if whole or claims[index] == 1 else UNKNOWN for index, whole in found]

    def _find(self, name: str, file: AnyPath, fits: Callable[[int], bool]) -> tuple[int, bool]:
        """Also whether all of the name agreed, not just its end."""
        path = resolve(name, file.parent)
        # Files that were uploaded for a cluster name each other as they did on their own disk.
        if original(path) in self._exact:
            return self._exact[original(path)], True
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
        for found, is_whole in self._candidates(parts):
            found = [i for i in found if fits(i) and not _are_two_files(path, self._paths[i])]
            stem = original(path)
            found = [
                i for i in found if original(self._paths[i]).rpartition(".")[0] == stem
            ] or found
            if len(found) > 1:
                first, second = (self._paths[index] for index in found[:2])
                raise WildtallyError(
                    f"{file}: the image {name!r} could be {first} or {second}; "
                    "give more of its path, or its `site`"
                )
            if found:
                return found[0], is_whole
        return UNKNOWN, False

    def _candidates(self, parts: Sequence[str]) -> Iterator[tuple[list[int], bool]]:
        for depth in range(len(parts), 0, -1):
            yield self._ending_in(parts[-depth:]), depth == len(parts)
        for base in parts[-1:]:
            alike = {i for name in _as_uploaded(base) for i in self._uploads.get(name, ())}
            renamed = (
                i for i in alike if _upload_prefix(base) or _upload_prefix(_base(self._paths[i]))
            )
            yield sorted(renamed), True

    @cached_property
    def _uploads(self) -> dict[str, list[int]]:
        names = defaultdict(list)
        for index, path in enumerate(self._paths):
            for name in _as_uploaded(path):
                names[name].append(index)
                names[name.rpartition(".")[0]].append(index)
        return names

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
    return not is_same_file(first, second)


def upload_prefixes(names: pd.Series) -> pd.Series:
    """What Label Studio put before each name, or nothing.

    >>> upload_prefixes(pd.Series(["up/0a1b2c3d-a.jpg", "20240131-a.jpg"])).tolist()
    ['0a1b2c3d-', '']
    """
    return names.map({name: _upload_prefix(_base(name)) for name in names.unique()})


def before_upload(name: str) -> str:
    """The base name, less any prefix from Label Studio."""
    return (base := _base(name)).removeprefix(_upload_prefix(base))


def _upload_prefix(base: str) -> str:
    return found[0] if (found := _UPLOAD_PREFIX.match(base)) else ""


def _base(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]


def _as_uploaded(name: str) -> set[str]:
    """Label Studio makes underscores of spaces, and drops brackets and a Mac's accents."""
    spelt = (unicodedata.normalize(form, before_upload(name)) for form in ("NFC", "NFD"))
    return {_folded([re.sub(r"[^-\w.]", "", one.replace(" ", "_"))]) for one in spelt}


def named_images(marks: pd.DataFrame, images: pd.DataFrame) -> NDArray[np.intp]:
    """The index of the image that each mark names, UNKNOWN, or ANY_IMAGE if it names none."""
    names = ImageNames(images["image"].tolist())
    places = images[PLACE_COLUMNS].to_numpy().tolist()

    def fits(said: Sequence[str], index: int) -> bool:
        return all(a == b or not a or not b for a, b in zip(said, places[index], strict=True))

    text, named = marks["image"].to_numpy(), np.full(len(marks), ANY_IMAGE)
    for (file, *said), rows in marks.groupby(["file", *PLACE_COLUMNS]).indices.items():
        if text[rows[0]]:
            code, distinct = pd.factorize(text[rows])
            found = names.find(distinct, file_at(file), fits=partial(fits, said))
            named[rows] = np.array(found)[code]
    return named


def place(marks: pd.DataFrame, images: pd.DataFrame, facts: Sequence[ImageFacts]) -> pd.DataFrame:
    """A row of mark, target (both indices), x, y and size_px wherever a mark lies on an image."""
    in_pixels = marks[(marks["crs"] == "") & (marks["named"] >= 0)]
    parts = [
        in_pixels[["x", "y"]].assign(
            mark=in_pixels.index,
            target=in_pixels["named"],
            size_px=np.sqrt(in_pixels["width"] * in_pixels["height"]),
        )
    ]
    on_map = marks[(marks["crs"] != "") & (marks["named"] != UNKNOWN)]
    for crs, group in on_map.groupby("crs"):
        parts += _by_location(group, crs, facts)
    placed = pd.concat(parts, ignore_index=True)

    mark, target = placed["mark"].to_numpy(), placed["target"].to_numpy()
    named = marks["named"].to_numpy()[mark]
    xy = placed[["x", "y"]].to_numpy()
    size = np.array([(image.width, image.height) for image in facts], float).reshape(-1, 2)[target]
    # The far edge belongs to the next tile, unless the mark says that it was made on this one.
    keep = ((xy >= 0) & ((xy < size) | ((xy == size) & (named == target)[:, None]))).all(axis=1)
    keep &= (named == target) | (named == ANY_IMAGE)
    for column in PLACE_COLUMNS:
        said, actual = marks[column].array[mark], images[column].array[target]
        keep &= (said == actual) | (said == "") | (actual == "") | (named == target)
    placed[["x", "y"]] = np.minimum(xy, np.nextafter(size, 0))
    return placed[keep].sort_values(["mark", "target"], ignore_index=True)


def _by_location(marks: pd.DataFrame, crs: str, facts: Sequence[ImageFacts]) -> list[pd.DataFrame]:
    """Each mark on every image whose bounding box holds it."""
    grids = {index: image.georeference for index, image in enumerate(facts) if image.georeference}
    if not grids:
        raise WildtallyError(
            f"{marks['file'].iloc[0]} is in map coordinates, but no image is georeferenced: "
            "give the labels as a table of pixels, with columns image, x and y"
        )
    centre = marks[["x", "y"]].to_numpy()
    extent = marks[["width", "height"]].fillna(0).to_numpy()
    # With the ends of its two sides, a polygon's size carries over to any grid.
    triples = np.stack([centre, centre + extent * (1, 0), centre + extent * (0, 1)], axis=1)
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)

    parts = []
    for image_crs in sorted({grid.crs for grid in grids.values()}):
        targets = np.array([index for index, grid in grids.items() if grid.crs == image_crs])
        outlines = [grids[i].to_map(corners * (facts[i].width, facts[i].height)) for i in targets]
        there = reproject(triples.reshape(-1, 2), source=crs, target=image_crs).reshape(-1, 3, 2)
        usable = np.flatnonzero(np.isfinite(there).all(axis=(1, 2)))
        tree = shapely.STRtree(shapely.polygons(np.array(outlines)))
        point, outline = tree.query(shapely.points(there[usable, 0]))
        mark, target = usable[point], targets[outline]
        pixels = there[mark]
        for index, rows in pd.Series(target).groupby(target).indices.items():
            pixels[rows] = grids[index].to_pixels(pixels[rows].reshape(-1, 2)).reshape(-1, 3, 2)
        size_px = np.sqrt(np.linalg.norm(pixels[:, 1:] - pixels[:, :1], axis=2).prod(axis=1))
        # Rounding keeps a point on the border of two tiles from falling on both, or on neither.
        x, y = pixels[:, 0].round(6).T
        found = pd.DataFrame({"x": x, "y": y, "mark": marks.index[mark], "target": target})
        parts.append(found.assign(size_px=np.where(size_px > 0, size_px, np.nan)))
    return parts
