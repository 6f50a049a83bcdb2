"""What a format provides, and the pieces that readers are made of."""

import json
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, Self
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from wildtally.errors import WildtallyError
from wildtally.imagery.formats import IMAGE_SUFFIXES
from wildtally.labels.marks import EITHER, Marks, ambiguous, mark_rows
from wildtally.storage.files import read_bytes, read_text
from wildtally.storage.listing import beside
from wildtally.storage.paths import AnyPath
from wildtally.study.settings import LabelSource


@dataclass(frozen=True)
class LabelFile:
    """A file to read. It is parsed once, however many readers look at it."""

    path: AnyPath
    local: Path
    """The same, or its copy if it is in S3."""
    source: LabelSource

    @cached_property
    def text(self) -> str:
        return read_text(self.local)

    @cached_property
    def json(self) -> Any:
        return self._parsed(lambda: json.loads(self.text, object_pairs_hook=_without_repeats))

    @cached_property
    def xml(self) -> ElementTree.Element:
        root = self._parsed(lambda: ElementTree.fromstring(read_bytes(self.local)))
        assert isinstance(root, ElementTree.Element)
        return root

    def has_keys(self, *keys: str) -> bool:
        return isinstance(self.json, dict) and all(key in self.json for key in keys)

    def own_image(self, stated: str) -> str:
        """For a file of one image, whose name inside goes stale when the pair is renamed."""
        name = PureWindowsPath(stated.strip().casefold())
        if not stated or self.source.image or self.path.stem.casefold() in (name.name, name.stem):
            return stated
        near = [self.path.parent.parent / folder for folder in ("JPEGImages", "images")]
        for folder in (self.path.parent, *near):
            if namesake := image_called(folder / self.path.stem):
                raise ambiguous(
                    f"{self.path} names the image {stated!r}, but is named after {namesake}",
                    {
                        f"image={namesake.name}": "if they were renamed together",
                        f"image={stated}": "if it is right",
                    },
                    otherwise="for many renamed files, write {image} in their path",
                )
        return stated

    def _parsed(self, parse: Callable[[], Any]) -> Any:
        try:
            return parse()
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise WildtallyError(f"cannot read {self.path} ({error}): export it again") from None
        except RecursionError:
            raise WildtallyError(f"{self.path} is nested too deeply to be a label file") from None


class Shape(NamedTuple):
    x: float
    y: float
    width: float = math.nan
    height: float = math.nan


NOTHING_FOUND = Shape(math.nan, math.nan)


class Mark(NamedTuple):
    """One animal, or with the shape NOTHING_FOUND an image that was searched in vain."""

    image: str
    shape: Shape
    kind: str = ""
    observer: str = ""
    frame: tuple[float, float] = (0, 0)
    """The width and height that the tool took the image to have, if it says."""
    shown: float = EITHER
    """UPRIGHT or AS_STORED, if every version of the tool shows a turned photo so."""
    score: float = math.nan
    entry: int = 0
    """The place in the file's list of images. An image that is listed twice is refused."""


@dataclass(frozen=True)
class Reader:
    name: str
    suffixes: Collection[str]
    recognises: Callable[[LabelFile], bool]
    read: Callable[[LabelFile], Marks]
    companions: Callable[[AnyPath], Sequence[AnyPath]] = lambda _: ()
    """The other files that reading one needs. They go with it to a cluster."""
    is_companion: Callable[[str], bool] = lambda _: False
    """Whether a file of this name, in lower case, comes with the labels but holds none."""
    is_named_so: Callable[[AnyPath], bool] = lambda _: True
    """Whether a file with one of the suffixes is tried although nobody has named it."""

    @classmethod
    def of_tool(
        cls,
        name: str,
        suffixes: Collection[str],
        recognises: Callable[[LabelFile], bool],
        marks: Callable[[LabelFile], Iterable[Mark]],
        *,
        lists_visits: bool = False,
        **more: Any,
    ) -> Self:
        """For marks in pixels. A ValueError or KeyError from `marks` becomes a clear message."""

        def read(file: LabelFile) -> Marks:
            return Marks(file.path, _rows(name, file, marks), "pixels", lists_visits=lists_visits)

        return cls(name, suffixes, recognises, read, **more)


def point(x: Any, y: Any) -> Shape:
    return Shape(number(x), number(y))


def box(*corners: Any) -> Shape:
    """
    >>> box("0", "2", "4", "8")
    Shape(x=2.0, y=5.0, width=4.0, height=6.0)
    """
    left, top, right, bottom = map(number, corners)
    return Shape((left + right) / 2, (top + bottom) / 2, abs(right - left), abs(bottom - top))


def outline(vertices: Any, *, closed: bool = True) -> Shape:
    """A polygon or a line stands for the point at its centre."""
    xy = np.array([point(x, y)[:2] for x, y in vertices]).reshape(-1, 2)
    width, height = np.ptp(xy, axis=0).tolist()
    if not width and not height:
        return Shape(*xy[0].tolist())
    figure = shapely.Polygon(xy) if closed and len(xy) > 2 else shapely.LineString(xy)
    centre = shapely.make_valid(figure).centroid
    return Shape(centre.x, centre.y, *((width, height) if closed else ()))


def number(value: Any) -> float:
    if not math.isfinite(result := float(value)):
        raise ValueError(f"{value!r} is not a number")
    return result


def centres(
    features: NDArray[np.object_],
) -> tuple[NDArray[np.intp], dict[str, NDArray[np.float64]]]:
    """Each mark's feature, and its x, y, width and height. A multipoint is several marks."""
    several = shapely.get_type_id(features) == shapely.GeometryType.MULTIPOINT
    parts, part_of = shapely.get_parts(features[several], return_index=True)
    feature = np.concatenate([np.flatnonzero(~several), np.flatnonzero(several)[part_of]])
    shapes = np.concatenate([features[~several], parts])

    x, y = shapely.bounds(shapely.centroid(shapes))[:, :2].T
    left, bottom, right, top = shapely.bounds(shapes).T
    width, height = np.where(shapely.area(shapes) > 0, [right - left, top - bottom], np.nan)
    return feature, {"x": x, "y": y, "width": width, "height": height}


def image_called(stem: AnyPath) -> AnyPath | None:
    """The image that has this path and some suffix, if there is just one."""
    names = [stem.name + spelt for suffix in IMAGE_SUFFIXES for spelt in (suffix, suffix.upper())]
    found = {file.name.lower(): file for file in beside(stem.parent / names[0], names)[::-1]}
    return next(iter(found.values())) if len(found) == 1 else None


def _rows(tool: str, file: LabelFile, read: Callable[[LabelFile], Iterable[Mark]]) -> pd.DataFrame:
    """Rows are the marks in file order, from 1."""
    marks: list[Mark] = []
    try:
        marks.extend(read(file))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise WildtallyError(
            f"{file.path}, read as {tool}, mark {len(marks) + 1}: {fault}"
        ) from None
    text = [tuple(str(name).strip() for name in (m.image, m.kind, m.observer)) for m in marks]
    # Each observer's first entry for an image is 0, so that several may share the image.
    entries: dict[tuple[str, str], dict[int, int]] = {}
    values = []
    for mark, (image, _, observer) in zip(marks, text, strict=True):
        own = entries.setdefault((image, observer), {})
        entry = own.setdefault(mark.entry, len(own))
        values.append((*mark.shape, *mark.frame, mark.shown, mark.score, entry))
    names = (*Shape._fields, "frame_width", "frame_height", "shown", "score", "entry")
    numbers = dict(zip(names, np.reshape(values, (-1, len(names))).T, strict=True))
    attributes = pd.DataFrame(text, range(1, len(text) + 1), ["image", "class", "observer"], "str")
    return mark_rows(file.path, numbers, attributes)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would keep only the last of two lists under one key, as when files are pasted."""
    merged = dict(pairs)
    for key, value in pairs if len(merged) < len(pairs) else ():
        if isinstance(value, dict | list) and value != merged[key]:
            raise ValueError(f"{key!r} stands twice, with different contents")
    return merged
