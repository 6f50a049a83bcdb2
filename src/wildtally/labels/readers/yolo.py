"""YOLO's text files, one for each image, as Ultralytics, Darknet, Roboflow and CVAT lay them out.

A line is a class's number and then a box, a polygon or a pose, in fractions of the image.
"""

import functools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import yaml

from wildtally.errors import WildtallyError
from wildtally.labels.marks import FRACTIONS
from wildtally.labels.readers.base import (
    NOTHING_FOUND,
    LabelFile,
    Mark,
    Reader,
    Shape,
    image_called,
    number,
    outline,
)
from wildtally.storage.copies import original
from wildtally.storage.files import read_text
from wildtally.storage.listing import find
from wildtally.storage.paths import AnyPath, as_path
from wildtally.storage.prefetch import at_hand

DATASET_FILES = ("data.yaml", "data.yml", "dataset.yaml")
_CLASS_FILES = (*DATASET_FILES, "classes.txt", "obj.names", "classes.names", "_darknet.labels")
_OTHER_FILES = re.compile(r"readme\.(dataset|roboflow)\.txt|obj\.data")
_LINE = re.compile(r"\s*\d+(\.0*)?([ \t]+[-+.\deE]+){4,}[ \t]*$", re.MULTILINE)
_MAX_CLASS_FILE_BYTES = 2**20
# A box may overhang its image, but pixels are far larger.
_MAX_FRACTION = 2


@dataclass(frozen=True)
class _Dataset:
    names: dict[int, str]
    has_poses: bool = False


def _recognises(file: LabelFile) -> bool:
    return not file.source.header and (_is_blank(file) or bool(_LINE.match(file.text)))


def _is_blank(file: LabelFile) -> bool:
    local = file.local
    is_small = local.is_file() and local.stat().st_size < _MAX_CLASS_FILE_BYTES
    return is_small and not local.read_bytes().removeprefix(b"\xef\xbb\xbf").strip()


def _marks(file: LabelFile) -> Iterator[Mark]:
    image = _image(file.path)
    if _is_blank(file):
        yield Mark(image, NOTHING_FOUND)
        return
    listed = _class_files(file.path)
    dataset = _read_dataset(listed[0]) if listed else _Dataset({})
    for line in filter(str.strip, file.text.splitlines()):
        kind, *values = map(number, line.split())
        if kind < 0 or not kind.is_integer():
            raise ValueError(f"a line should begin with a class's number, not with {kind:g}")
        if dataset.names and int(kind) not in dataset.names:
            raise ValueError(f"{listed[0]} has no class {kind:g}: it numbers them from 0")
        shape, score = _shape(values, has_poses=dataset.has_poses)
        name = dataset.names.get(int(kind), f"{kind:g}")
        yield Mark(image, shape, name, frame=FRACTIONS, score=score)


def _shape(values: Sequence[float], *, has_poses: bool) -> tuple[Shape, float]:
    """Also the confidence, with which a model's predictions end."""
    if len(values) < 4:
        raise ValueError("a line should have a class, then the x, y, width and height of a box")
    # A key point's third number says whether it is visible.
    flags = set(values[6::3])
    is_pose = has_poses or (len(values) % 3 == 1 and 2 in flags and flags <= {0, 1, 2})
    is_box = is_pose or len(values) < 6
    used = values[:4] if is_box else values[: len(values) // 2 * 2]
    if max(map(abs, used)) > _MAX_FRACTION:
        raise ValueError("its numbers should be fractions of the image, not pixels")
    rest = values[len(used) :]
    score = rest[0] if len(rest) == 1 and rest[0] <= 1 else math.nan
    return Shape(*used) if is_box else outline(zip(used[::2], used[1::2], strict=True)), score


def _image(path: AnyPath) -> str:
    """Of the same name: under `images` where the file is under `labels`, or else beside it."""
    own = str(as_path(original(str(path))).absolute().with_suffix(""))
    stems = list(dict.fromkeys(["/images/".join(own.rsplit("/labels/", 1)), own]))
    # The copy of a file that was uploaded must not look at the disk that it came from.
    at_home = stems if original(str(path)) == str(path) else ()
    return str(next(filter(None, (image_called(as_path(stem)) for stem in at_home)), stems[0]))


def _class_files(path: AnyPath) -> list[AnyPath]:
    """The nearest list of classes. train/labels/ and labels/train/ are two folders below it."""
    folders: Sequence[AnyPath] = path.absolute().parents
    depth = 3 if any(folder.name == "labels" for folder in folders[:2]) else 2
    found = (find(folder / name) for folder in folders[:depth] for name in _CLASS_FILES)
    return [file] if (file := next(filter(None, found), None)) else []


def _read_dataset(path: AnyPath) -> _Dataset:
    with at_hand(path, WildtallyError) as local:
        text = read_text(local, limit_bytes=_MAX_CLASS_FILE_BYTES)
    try:
        return _parse_dataset(text, path.name in DATASET_FILES)
    except (yaml.YAMLError, RecursionError, ValueError, TypeError, AttributeError):
        raise WildtallyError(f"{path} should list the classes, as in `names: [seal]`") from None


@functools.lru_cache(maxsize=8)
def _parse_dataset(text: str, is_yaml: bool) -> _Dataset:
    # As text, or a class called `no` would be False.
    settings = yaml.load(text, yaml.BaseLoader) if is_yaml else {"names": text.strip().splitlines()}
    names = settings.get("names") or {}
    numbered = enumerate(names) if isinstance(names, list) else names.items()
    return _Dataset({int(key): name.strip() for key, name in numbered}, "kpt_shape" in settings)


READER = Reader.of_tool(
    "YOLO",
    [".txt"],
    _recognises,
    _marks,
    lists_visits=True,
    companions=_class_files,
    is_companion=lambda name: name in _CLASS_FILES or bool(_OTHER_FILES.fullmatch(name)),
)
