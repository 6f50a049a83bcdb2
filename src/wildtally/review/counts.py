"""A count as the page needs it: its images as items, their ground, and their detections."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import takewhile
from tempfile import TemporaryFile
from typing import Any
from weakref import finalize

import numpy as np
import pyarrow as pa
import pyarrow.csv
import shapely
from numpy.typing import NDArray

from wildtally.counting.folder import DETECTIONS, DISTINCT, Counted
from wildtally.datasets.dataset import SINGLE_CLASS
from wildtally.errors import WildtallyError
from wildtally.imagery.bands import listed_bands
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.imagery.masks import read_area
from wildtally.inference.peaks import Detections
from wildtally.storage.listing import resolve
from wildtally.storage.tables import FORMULA
from wildtally.storage.transfers import on_disk

_POINT = np.dtype([("xy", "f8", 2), ("score", "f4"), ("class", "i2"), ("is_distinct", "?")])
_NAMES = pa.dictionary(pa.int32(), pa.string())
_TYPES = {"image": _NAMES, "class": _NAMES, DISTINCT: pa.int8()} | dict.fromkeys(
    ["x", "y", "score"], pa.float64()
)


def files_of(counted: Counted) -> list[ImageFiles]:
    rows = counted.images[["image", "pan", "band_order"]].itertuples(index=False)
    return [
        ImageFiles(image, pan or None, band_order=listed_bands(order)) for image, pan, order in rows
    ]


def ground_of(counted: Counted, rows: Sequence[int], facts: ImageFacts) -> Any:
    """What was counted in the image of these rows: inside its masks, and not left to another."""
    grounds = []
    for paths in counted.images.loc[list(rows), ["mask", "labelled_area"]].to_numpy():
        if not any(paths):
            return None
        grounds.append(reduce(shapely.intersection, (read_area(p, facts) for p in paths if p)))
    return shapely.union_all(grounds)


def classes_of(counted: Counted) -> tuple[str, ...]:
    """As labels name them. Labels with no class gave the model its only one."""
    classes = counted.model.classes
    return classes if classes and classes != SINGLE_CLASS else ("",)


def short_names(paths: Sequence[str]) -> list[str]:
    """
    >>> short_names(["/a/north/1.jpg", "/a/south/1.jpg"]), short_names(["s3://b/2024/1.jpg"])
    (['north/1.jpg', 'south/1.jpg'], ['1.jpg'])
    """
    folders = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, folders)))
    return [path.split("/", shared)[-1] for path in paths]


class DetectionIndex:
    """detections.csv by image. The points wait in a temporary file, since there may be millions."""

    def __init__(self, counted: Counted) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        finalize(self, self._file.close)
        self._runs: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._folder = counted.folder
        self._numbers = {name: number for number, name in enumerate(counted.model.classes)}
        self.least_score = 1.0
        options = pyarrow.csv.ConvertOptions(
            column_types=_TYPES, include_columns=list(_TYPES), include_missing_columns=True
        )
        quoting = pyarrow.csv.ParseOptions(newlines_in_values=True)
        try:
            with on_disk(counted.folder / DETECTIONS) as file:
                # Arrow's own pool would keep all that it once read ahead.
                pool, reading = pa.system_memory_pool(), pyarrow.csv.ReadOptions(use_threads=False)
                for batch in pyarrow.csv.open_csv(file, reading, quoting, options, pool):
                    self._add(batch)
        except pa.ArrowInvalid as error:
            raise WildtallyError(
                f"{counted.folder / DETECTIONS} is not as `count` wrote it ({error}): count again"
            ) from None
        self._file.flush()

    def of(self, image: str, *, distinct: bool = True) -> Detections:
        """Those that are in the total, or else those that another photo answers for."""
        runs = self._runs.get(image, ())
        most = sum(size for _, size in runs) // _POINT.itemsize
        found, end = Detections(np.empty((most, 2)), np.empty(most, "f4"), np.empty(most, int)), 0
        for at, size in runs:
            points = np.frombuffer(os.pread(self._file.fileno(), size, at), _POINT)
            points = points[points["is_distinct"] == distinct]
            part = slice(end, end := end + len(points))
            found.xy[part], found.scores[part] = points["xy"], points["score"]
            found.classes[part] = points["class"]
        return Detections(found.xy[:end], found.scores[:end], found.classes[:end])

    def _add(self, batch: Any) -> None:
        def numbers(name: str, absent: float) -> NDArray[Any]:
            return np.asarray(batch[name].fill_null(absent))

        points = np.zeros(len(batch), _POINT)
        points["xy"] = np.column_stack([numbers("x", np.nan), numbers("y", np.nan)])
        points["score"], points["is_distinct"] = numbers("score", 1), numbers(DISTINCT, 1)
        if len(self._numbers) > 1:
            known = [self._numbers.get(name, 0) for name in _texts(batch["class"])]
            points["class"] = np.take(known, batch["class"].indices)
        self.least_score = min(self.least_score, float(points["score"].min(initial=1)))
        images = np.asarray(batch["image"].indices.fill_null(0))
        for number, image in enumerate(_texts(batch["image"])):
            own = points[images == number]
            self._runs[resolve(image, self._folder)].append((self._file.tell(), own.nbytes))
            self._file.write(own.tobytes())


def _texts(column: Any) -> list[str]:
    """Without the apostrophe that keeps a spreadsheet from running them."""
    texts = column.dictionary.to_pylist()
    return [text.removeprefix("'") if FORMULA.match(text) else text for text in texts]
