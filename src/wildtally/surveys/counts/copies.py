"""A second copy of a photo shows the same animals, so a survey's total has it once."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import pandas as pd

from wildtally.evaluation.wording import counted
from wildtally.labels.marks import PLACE_COLUMNS
from wildtally.storage.digests import DigestMemo
from wildtally.storage.listings import find
from wildtally.storage.places import Place, S3Path
from wildtally.storage.threads import map_ahead
from wildtally.surveys.counts.contents import PATH_COLUMNS, contents_of, threads_for

COPY_OF = "copy_of"
_SAMPLE_BYTES = 2**14


def find_copies(images: pd.DataFrame) -> pd.Series:
    """For each image that has the bytes of an earlier one of its survey, that one's path.

    Few files are read in full: only those that another matches in size and in its middle.
    """
    alike = images[[*PLACE_COLUMNS, *PATH_COLUMNS]]
    for trait in (_size, _middle):
        alike = alike.assign(trait=_traits(trait, alike["image"].tolist())).dropna(subset="trait")
        alike = alike[alike.duplicated([*PLACE_COLUMNS, "trait"], keep=False)]
        if alike.empty:
            return alike["image"]
    with suppress(OSError), DigestMemo() as memo:  # Counting reports a file that cannot be read.
        alike = alike.assign(trait=contents_of(alike, memo))
        same = [*PLACE_COLUMNS, "trait"]
        return alike.groupby(same)["image"].transform("first")[alike.duplicated(same)]
    return alike["image"][:0]


def _traits(trait: Callable[[Place], object], paths: Sequence[str]) -> list[object]:
    def look(path: str) -> object:
        with suppress(OSError):
            return (file := find(path)) and trait(file)
        return None

    return list(map_ahead(look, paths, threads=threads_for(paths)))


def _size(file: Place) -> int | None:
    return file.stat().st_size or None


def _middle(file: Place) -> int:
    start = file.stat().st_size // 2
    if isinstance(file, S3Path):
        return hash(file.read_range(start, _SAMPLE_BYTES))
    with file.open("rb") as content:
        content.seek(start)
        return hash(content.read(_SAMPLE_BYTES))


def with_copies(counts: pd.DataFrame, copies: pd.Series) -> pd.DataFrame:
    """Rows of counts.csv. A copy keeps its own count, by which the model can still be scored."""
    is_ok = counts["status"] == "ok"
    copies = copies[is_ok[copies.index] & copies.isin(counts["image"][is_ok])]
    if copies.empty:
        return counts
    return counts.assign(**{COPY_OF: copies.reindex(counts.index, fill_value="")})


def copies_text(number: int) -> str:
    return f"{counted(number, 'file')} with the bytes of another"


def without_copies(counts: pd.DataFrame) -> pd.DataFrame:
    return counts[counts[COPY_OF] == ""] if COPY_OF in counts else counts
