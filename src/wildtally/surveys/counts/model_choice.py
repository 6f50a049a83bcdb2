"""From what a user calls a model to its bundle."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wildtally.errors import WildtallyError
from wildtally.models.bundle import CARD, Bundle
from wildtally.storage.places import Place, in_s3
from wildtally.storage.transfers import on_disk


@contextmanager
def open_model(model: str | Place) -> Iterator[tuple[Bundle, str]]:
    """A bundle's folder, a registered name, ``name@alias`` or an MLflow URI; and what it meant."""
    folder = in_s3(model) or Path(str(model))
    # A study's folder often has the name of its registered model.
    if (folder / CARD).is_file() or (folder.is_dir() and "/" in str(model) and not in_s3(folder)):
        with on_disk(folder) as copy:
            yield Bundle.load(copy), str(folder.absolute())
    elif in_s3(folder) and not folder.is_dir():
        raise WildtallyError(f"there is no model folder at {folder}")
    else:
        from wildtally.tracking.registry import fetch

        with fetch(str(model)) as fetched:
            yield fetched
