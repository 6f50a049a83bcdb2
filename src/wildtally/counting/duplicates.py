"""An image is known by its bytes. A second copy shows the same animals, and is counted once."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import pandas as pd

from wildtally.datasets.catalog import STATED_COLUMNS
from wildtally.imagery.files import with_companions
from wildtally.labels.marks import PLACE_COLUMNS
from wildtally.progress import track
from wildtally.reports.page import counted
from wildtally.storage.digests import DigestMemo, digest_of, file_digest
from wildtally.storage.listing import find
from wildtally.storage.paths import AnyPath, S3Path, as_path, in_s3
from wildtally.storage.s3 import CONCURRENCY
from wildtally.storage.threads import map_ahead

PATH_COLUMNS = ["image", "pan", "mask"]


def files_of(images: pd.DataFrame) -> list[AnyPath]:
    return [file for path in _paths(images) for file in with_companions(as_path(path))]


def contents_of(images: pd.DataFrame, memo: DigestMemo) -> list[str]:
    """A digest for each image, with its pan file, its mask and what is stated of it."""
    paths = _paths(images)
    digests = map_ahead(
        lambda path: _digest(as_path(path), memo), paths, threads=threads_for(paths)
    )
    known = dict(zip(paths, list(track(digests, "Reading files", total=len(paths))), strict=True))
    rows = images[PATH_COLUMNS].itertuples(index=False)
    stated = images.reindex(columns=STATED_COLUMNS, fill_value="").itertuples(index=False)
    return [
        digest_of([*map(known.get, row), *filter(None, texts)])
        for row, texts in zip(rows, stated, strict=True)
    ]


def _paths(images: pd.DataFrame) -> list[str]:
    return sorted(set(images[PATH_COLUMNS].to_numpy().ravel()) - {""})


def threads_for(paths: Sequence[str]) -> int:
    return CONCURRENCY if any(map(in_s3, paths)) else 0


def _digest(path: AnyPath, memo: DigestMemo) -> str:
    """Files that hold nothing are told apart by name, so that each is a failure of its own."""
    files = with_companions(path)
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        if files[0].stat().st_size:
            return memo.digest(
                list(map(str, files)),
                lambda: digest_of([file_digest(file) for file in files]),
                settings="bytes",
            )
    return digest_of("unreadable", str(path))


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


def _traits(trait: Callable[[AnyPath], object], paths: Sequence[str]) -> list[object]:
    def look(path: str) -> object:
        with suppress(OSError):
            return (file := find(path)) and trait(file)
        return None

    return list(map_ahead(look, paths, threads=threads_for(paths)))


def _size(file: AnyPath) -> int | None:
    return file.stat().st_size or None


def _middle(file: AnyPath) -> int:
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
