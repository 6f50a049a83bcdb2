"""Agreement between observers who each labelled the same ground."""

import re
from collections.abc import Sequence
from itertools import takewhile

from wildtally.errors import WildtallyError
from wildtally.labels.alignment import AXES, comparable
from wildtally.labels.readers.formats import read_marks
from wildtally.labels.readers.vectors import SHAPEFILE_PARTS
from wildtally.reports.agreement import Agreement
from wildtally.storage.listing import forget
from wildtally.storage.paths import AnyPath, as_path
from wildtally.storage.workspace import REPORT
from wildtally.study.base import Distance


def observers(
    files: Sequence[str | AnyPath],
    *,
    radius: str,
    crs: str | None = None,
    out: str | AnyPath | None = None,
) -> Agreement:
    """Compare a file of points from each observer, and write `out`/report.html if asked to.

    Files are vector files or tables of pixels. `crs` serves for vector files that state none.
    """
    forget()
    distance = Distance.parse(radius)
    paths = [path for path in map(as_path, files) if path.suffix.lower() not in SHAPEFILE_PARTS]
    if len(paths) < 2 or len({path.resolve() for path in paths}) < len(paths):
        raise WildtallyError("give two or more different files, one for each observer")
    # The other columns, with a path in every row, would take most of the memory.
    points = [
        frame[AXES].dropna(subset="x")
        for frame in comparable([read_marks(path, crs=crs) for path in paths], distance)
    ]
    if not any(map(len, points)):
        raise WildtallyError("none of the files holds a point, so there is nothing to compare")

    by_name = dict(zip(observer_names(paths), points, strict=True))
    agreement = Agreement.measure(by_name, distance.value, axes=AXES)
    if out is not None:
        subtitle = f"Points matched within {distance}: {', '.join(path.name for path in paths)}"
        agreement.report(subtitle=subtitle).write(as_path(out) / REPORT)
    return agreement


def observer_names(paths: Sequence[AnyPath]) -> list[str]:
    """The whole words in which the files' names differ, or failing that their paths.

    >>> observer_names([as_path("BI_ob1_count.shp"), as_path("BI_ob2_count.shp")])
    ['ob1', 'ob2']
    >>> observer_names([as_path("ana/points.csv"), as_path("ben/points.csv")])
    ['ana', 'ben']
    """
    stems = [path.stem for path in paths]
    whole = [str(path.resolve()) for path in paths]
    texts = stems if len(set(stems)) == len(stems) else whole
    words = [re.findall(r"[^\W_]+|.", text) for text in texts]
    start = _shared_length(words)
    end = _shared_length([parts[start:][::-1] for parts in words])
    names = ["".join(parts[start : len(parts) - end]).strip("_-. /") for parts in words]
    return names if all(names) and len(set(names)) == len(names) else texts


def _shared_length(words: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*words, strict=False))))
