"""The images that `count` is asked for."""

from collections.abc import Sequence

import pandas as pd

from wildtally.datasets.catalog import list_images
from wildtally.errors import WildtallyError
from wildtally.progress import note
from wildtally.storage.places import Place, place


def gather_images(inputs: Sequence[str | Place]) -> pd.DataFrame:
    """The image table of some files, folders, globs and tables. A file counts once."""
    if not inputs:
        raise WildtallyError("give the images to count: files, folders, globs or an image table")
    images = pd.concat([list_images(str(source)) for source in inputs], ignore_index=True)
    # One scene under two masks is two areas.
    same = images[["mask"]].assign(file=[place(image).resolve() for image in images["image"]])
    if (again := same.duplicated()).any():
        example = images["image"][again].iloc[0]
        note(f"{again.sum()} images are named more than once and count once, such as {example}")
    return images[~again].reset_index(drop=True)
