"""Label files, a module for each format.

A format is a `Reader` in a module of its own, and a line in READERS.
"""

from dataclasses import replace

from wildtally.errors import WildtallyError
from wildtally.labels.marks import Marks, NotLabelsError
from wildtally.labels.readers import (
    coco,
    cvat,
    dot_masks,
    dotdotgoose,
    imagej,
    label_studio,
    labelme,
    pascal_voc,
    tables,
    vectors,
    waypoints,
    yolo,
)
from wildtally.labels.readers.base import LabelFile, Reader
from wildtally.storage.paths import AnyPath
from wildtally.storage.prefetch import at_hand
from wildtally.study.settings import LabelSource

# The first that has a file's suffix and recognises its contents reads it.
READERS = (
    labelme.JSON_READER,
    labelme.XML_READER,
    dotdotgoose.READER,
    coco.READER,
    label_studio.READER,
    imagej.READER,
    pascal_voc.READER,
    cvat.READER,
    yolo.READER,
    dot_masks.READER,
    waypoints.KML_READER,
    waypoints.GPX_READER,
    vectors.READER,
    tables.READER,
)
_LITTER = (".aux.xml", "thumbs.db", "desktop.ini")


def read_marks(path: AnyPath, source: LabelSource | None = None) -> Marks:
    """One file's marks, as it gives them. `source` is what the user has said about it."""
    source = source or LabelSource(path=str(path))
    if unknown := set(source.columns) - set(tables.MAPPABLE):
        raise WildtallyError(
            f"`columns` maps {min(unknown)!r}; it can map {', '.join(tables.MAPPABLE)}"
        )
    with at_hand(path, WildtallyError) as local:
        file = LabelFile(path, local, source)
        return replace(_reader_of(file).read(file), path=path)


def may_hold_labels(path: AnyPath) -> bool:
    """Whether a file that was found in a folder is worth opening."""
    return not is_companion(path) and any(one.is_named_so(path) for one in _readers_for(path))


def is_table(path: AnyPath) -> bool:
    """Whether a file is read as a table, which may hold counts as well as marks."""
    if tables.READER not in (_readers_for(path) or [tables.READER]):
        return False
    with at_hand(path, WildtallyError) as local:
        return _reader_of(LabelFile(path, local, LabelSource(path=str(path)))) is tables.READER


def is_companion(path: AnyPath) -> bool:
    """A file that a program leaves beside the one that matters."""
    name = path.name.lower()
    is_litter = name.startswith("~$") or name.endswith(_LITTER)
    return is_litter or any(reader.is_companion(name) for reader in READERS)


def companions(path: AnyPath) -> list[AnyPath]:
    """The other files without which it would not be read in the same way."""
    return [file for reader in _readers_for(path) for file in reader.companions(path)]


def _readers_for(path: AnyPath) -> list[Reader]:
    return [reader for reader in READERS if path.suffix.lower() in reader.suffixes]


def _reader_of(file: LabelFile) -> Reader:
    # Tables go by many suffixes.
    candidates = _readers_for(file.path) or [tables.READER]
    if found := next((reader for reader in candidates if reader.recognises(file)), None):
        return found
    names = ", ".join(reader.name for reader in candidates)
    raise NotLabelsError(f"{file.path} is in none of the formats that have its suffix: {names}")
