"""The images that `count` is asked for."""

from collections.abc import Sequence
from itertools import groupby

import pandas as pd

from wildtally.datasets.catalog import is_table, list_files, list_images
from wildtally.errors import WildtallyError
from wildtally.progress import note
from wildtally.storage.places import Place, place


def gather_images(inputs: Sequence[str | Place]) -> pd.DataFrame:
    """The image table of some files, folders, globs and tables. A file counts once."""
    if not inputs:
        raise WildtallyError("give the images to count: files, folders, globs or an image table")
    parts: list[pd.DataFrame] = []
    for are_tables, run in groupby(map(str, inputs), is_table):
        sources = list(run)
        parts += map(list_images, sources) if are_tables else [list_files(sources)]
    images = pd.concat(parts, ignore_index=True)
    # One scene under two masks is two areas.
    same = images[["mask"]].assign(file=[place(image).resolve() for image in images["image"]])
    if (again := same.duplicated()).any():
        example = images["image"][again].iloc[0]
        note(f"{again.sum()} images are named more than once and count once, such as {example}")
    return images[~again].reset_index(drop=True)
