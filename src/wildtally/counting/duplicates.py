"""A second copy of a picture shows the same animals, so a survey's total has it once.

The same bytes are found before counting, and the same picture in another form after it.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from posixpath import basename

import pandas as pd

from wildtally.datasets.catalog import STATED_COLUMNS
from wildtally.errors import ImageError
from wildtally.imagery.files import read_facts, with_companions
from wildtally.imagery.fingerprints import bytes_digest
from wildtally.imagery.formats import picture_name
from wildtally.imagery.image import ImageFiles
from wildtally.imagery.likeness import Picture, find_repeats, same_picture
from wildtally.labels.marks import PLACE_COLUMNS, places_in
from wildtally.progress import track
from wildtally.reports.page import counted
from wildtally.storage.digests import DigestMemo, digest_of
from wildtally.storage.listing import find
from wildtally.storage.paths import AnyPath, as_path, in_s3, read_range
from wildtally.storage.s3 import CONCURRENCY
from wildtally.storage.threads import map_ahead

PIXEL_COLUMNS = ["image", "pan", "mask"]


def files_of(images: pd.DataFrame) -> list[AnyPath]:
    return [file for path in _paths(images) for file in with_companions(as_path(path))]


def contents_of(images: pd.DataFrame, memo: DigestMemo) -> list[str]:
    """A digest for each image, with its pan file, its mask and what is stated of it."""
    is_refused = images["refusal"] != ""
    paths = _paths(images[~is_refused])
    digests = map_ahead(
        lambda path: _digest(as_path(path), memo), paths, threads=threads_for(paths)
    )
    known = dict(zip(paths, list(track(digests, "Reading files", total=len(paths))), strict=True))
    # Such a file is never read, so it is known by its name.
    known |= {path: digest_of("refused", path) for path in images["image"][is_refused]}
    rows = images[PIXEL_COLUMNS].itertuples(index=False)
    stated = images.reindex(columns=STATED_COLUMNS, fill_value="").itertuples(index=False)
    return [
        digest_of([*map(known.get, row), *filter(None, texts)])
        for row, texts in zip(rows, stated, strict=True)
    ]


def _paths(images: pd.DataFrame) -> list[str]:
    return sorted(set(images[PIXEL_COLUMNS].to_numpy().ravel()) - {""})


def threads_for(paths: Sequence[str]) -> int:
    return CONCURRENCY if any(map(in_s3, paths)) else 0


def _digest(path: AnyPath, memo: DigestMemo) -> str:
    """Files that hold nothing are told apart by name, so that each is a failure of its own."""
    files = with_companions(path)
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        if files[0].stat().st_size:
            return memo.digest(
                list(map(str, files)),
                lambda: digest_of([bytes_digest(file, memo) for file in files]),
                settings="bytes",
            )
    return digest_of("unreadable", str(path))


COPY_OF = "copy_of"
_SAMPLE_BYTES = 2**14


def find_copies(images: pd.DataFrame) -> pd.Series:
    """For each image that has the bytes of an earlier one of its survey, that one's path.

    Few files are read in full: only those that another matches in size and in its middle.
    """
    alike = images.loc[images["refusal"] == "", [*PLACE_COLUMNS, *PIXEL_COLUMNS, "refusal"]]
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
    return hash(read_range(file, file.stat().st_size // 2, _SAMPLE_BYTES))


def find_other_forms(counts: pd.DataFrame, pictures: Mapping[int, Picture]) -> pd.Series:
    """For each of these rows whose picture is in a better file of its survey, that one's path."""

    def rank(row: int) -> tuple[bool, bool, int, int]:
        """The best is on the map, counted without a warning, the largest, the least compressed."""
        facts, file = pictures[row].facts, find(pictures[row].files.image)
        size_bytes = _size(file) if file else 0
        return (
            not facts.georeference,
            row in warned,
            -facts.width * facts.height,
            -(size_bytes or 0),
        )

    warned, originals = set(counts.index[counts["note"] != ""]), {}
    for survey in _surveys(counts.loc[list(pictures)]):
        rows = sorted(survey.index, key=rank)
        for copy, original in find_repeats([pictures[row] for row in rows]).items():
            originals[rows[copy]] = counts.at[rows[original], "image"]
    return pd.Series(originals, dtype=object)


def find_spare_failures(counts: pd.DataFrame, pictures: Mapping[int, Picture]) -> list[int]:
    """Rows that failed, but whose picture was counted from a file of the same name and no smaller.

    Such are a 16-bit TIFF beside its JPEG, and a preview that lacks a band of its scene.
    """

    def is_spare(image: str, counted: Picture) -> bool:
        with suppress(ImageError):
            is_no_larger = read_facts(files := ImageFiles(image)).width <= counted.facts.width
            return is_no_larger and same_picture(counted.files, files)
        return False

    spare = []
    for survey in _surveys(counts) if (counts["status"] != "ok").any() else ():
        names = {row: picture_name(basename(image)) for row, image in survey["image"].items()}
        namesakes = {names[row]: pictures[row] for row in survey.index if row in pictures}
        spare += [
            row
            for row, image in survey["image"][survey["status"] != "ok"].items()
            if (counted := namesakes.get(names[row]))
            and not counted.files.mask
            and is_spare(image, counted)
        ]
    return spare


def _surveys(counts: pd.DataFrame) -> list[pd.DataFrame]:
    places = places_in(counts)
    return [rows for _, rows in counts.groupby(places)] if places else [counts]


def with_copies(counts: pd.DataFrame, copies: pd.Series) -> pd.DataFrame:
    """Rows of counts.csv. A copy keeps its own count, by which the model can still be scored."""
    is_ok = counts["status"] == "ok"
    copies = copies[is_ok[copies.index] & copies.isin(counts["image"][is_ok])]
    if copies.empty:
        return counts
    # A file's bytes may stand twice, and its picture a third time in a better file.
    better = dict(zip(counts["image"][copies.index], copies, strict=True))
    copies = copies.map(lambda image: better.get(image, image))
    return counts.assign(**{COPY_OF: copies.reindex(counts.index, fill_value="")})


def copies_text(number: int) -> str:
    return f"{counted(number, 'file')} with the picture of another"


def without_copies(counts: pd.DataFrame) -> pd.DataFrame:
    return counts[counts[COPY_OF] == ""] if COPY_OF in counts else counts
