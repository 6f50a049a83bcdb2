"""Agreement between observers who each labelled the same ground."""

import re
from collections.abc import Sequence
from itertools import takewhile

import pandas as pd

from wildtally import progress
from wildtally.arguments import public
from wildtally.errors import WildtallyError
from wildtally.labels.alignment import AXES, comparable
from wildtally.labels.readers import is_companion
from wildtally.labels.sources import given_sources, read_sources
from wildtally.reports.agreement import Agreement
from wildtally.reports.page import report_file
from wildtally.storage.ownership import publishing
from wildtally.storage.paths import AnyPath, as_path
from wildtally.storage.workspace import REPORT
from wildtally.study.base import Distance

_REPORT_FILE = report_file("comparison", REPORT, title_ending="Agreement between observers")


@public
def observers(
    files: Sequence[str | AnyPath],
    *,
    radius: str,
    crs: str | None = None,
    out: str | AnyPath | None = None,
    images: str | AnyPath | None = None,
    missing_labels: str = "unlabelled",
    overrides: Sequence[str] = (),
) -> Agreement:
    """Measure how far observers of the same ground agree.

    Args:
        files: Each observer's labels, as a file, a folder or a glob.
        radius: Points this close mark the same animal, such as "1.5 m" or "20 px".
        crs: For files on the map that state none.
        out: A folder for the report.
        images: The folder of the images, if they do not lie where the labels say.
        missing_labels: "unlabelled" compares only the images that every observer's labels name.
            With "empty", an observer found nothing on the others.
        overrides: Settings of a study's `labels`, such as "orientation=stored" for whichever files
            need it, or "ana.xml:orientation=stored" for one.

    Returns:
        Each observer's count, and the F1 between them and against each consensus.

    Example:
        files = [f"BI_ob{number}_count.shp" for number in (1, 2, 3)]
        agreement = wildtally.observers(files, radius="1.5 m")
        print(agreement["mean_pairwise_f1"])
    """
    distance = Distance.parse(radius)
    if missing_labels not in ("unlabelled", "empty"):
        raise WildtallyError("`missing_labels` must be unlabelled or empty")
    paths = [path for path in map(as_path, files) if not is_companion(path)]
    if len(paths) < 2 or len({path.resolve() for path in paths}) < len(paths):
        raise WildtallyError("give two or more different files, one for each observer")
    sources, offers = given_sources(paths, overrides)
    offers |= {"crs": crs} if crs else {}
    sides = comparable([read_sources([one], offers) for one in sources], distance, images=images)
    marks, left_out = [side.marks for side in sides], ""
    if missing_labels == "unlabelled":
        marks, left_out = _on_shared_images(marks)
    # The other columns, with a path in every row, would take most of the memory.
    points = [frame[AXES].dropna(subset="x") for frame in marks]
    if not any(map(len, points)):
        raise WildtallyError("none of the files holds a point, so there is nothing to compare")

    by_name = dict(zip(observer_names(paths), points, strict=True))
    agreement = Agreement.measure(by_name, distance.value, axes=AXES)
    if out is not None:
        subtitle = f"Points matched within {distance}: {', '.join(path.name for path in paths)}"
        subtitle += left_out and f". {left_out}."
        with publishing(as_path(out), _REPORT_FILE) as draft:
            agreement.report(subtitle=subtitle).write(draft / REPORT)
    return agreement


def _on_shared_images(marks: Sequence[pd.DataFrame]) -> tuple[list[pd.DataFrame], str]:
    """Nobody disagrees about an image that they were not given. Also says what is left out."""
    seen = [set(frame["target"].unique()) for frame in marks if len(frame)] or [set()]
    shared = set.intersection(*seen)
    if not (others := set.union(*seen) - shared):
        return list(marks), ""
    cure = "If everyone searched them, give --missing-labels empty"
    if not shared:
        raise WildtallyError(f"no image is named by all of the observers. {cure}")
    example = pd.concat(frame["image"][frame["target"].isin(others)] for frame in marks).iloc[0]
    left_out = (
        f"{len(others):,} of {len(others | shared):,} images, such as {example}, are left out "
        "because not every observer's labels name them"
    )
    progress.note(f"{left_out}. {cure}")
    return [frame[frame["target"].isin(shared)] for frame in marks], left_out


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
