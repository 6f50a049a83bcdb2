"""Pictures of one colour with a dot on each animal, one for each image."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from wildtally.errors import WildtallyError
from wildtally.imagery.files import open_image
from wildtally.imagery.image import ImageFiles
from wildtally.imagery.photo import MAX_PHOTO_PIXELS
from wildtally.labels.marks import NotLabelsError, ambiguous
from wildtally.labels.readers.base import (
    NOTHING_FOUND,
    LabelFile,
    Mark,
    Reader,
    Shape,
    image_called,
)
from wildtally.storage.paths import AnyPath

_WORDS = "dots?|dotted|dot[_-]?masks?|masks?|labels?|points?|gt|annotations?|ground[_-]?truth"
_IN_NAME = re.compile(rf"^(?:{_WORDS})[_ .-]|[_ .-]?(?<![a-z])(?:{_WORDS})$", re.IGNORECASE)
_FOLDER = re.compile(_WORDS, re.IGNORECASE)
_IMAGE_WORDS = ("cell", "img", "image", "photo", "rgb", "raw")
_IMAGE_FOLDERS = ("images", "img", "imgs", "photos", "Images")
_LOSSY = (".jpg", ".jpeg")
# By whether red, green and blue are bright. A grey or white dot has no class.
_COLOURS = ("", "blue", "green", "cyan", "red", "magenta", "yellow", "")
_MAX_DOTTED_SHARE = 0.3
_MAX_DOT_PX = 64
# Two dots that touch cover at least this many times as much as one.
_TOUCHING = 1.4


def image_name(mask: AnyPath) -> str:
    return str(_image(mask) or _IN_NAME.sub("", mask.stem))


def _marks(file: LabelFile) -> Iterator[Mark]:
    if file.path.suffix.lower() in _LOSSY:
        raise WildtallyError(f"{file.path} is a JPEG, which smears dots: save a dot mask as PNG")
    ink = _ink(file)
    dotted = np.asarray(ink.any(axis=2))
    image = image_name(file.path)
    frame = (dotted.shape[1], dotted.shape[0])
    rows, cols = np.nonzero(dotted)
    if not len(rows):
        yield Mark(image, NOTHING_FOUND, frame=frame)
        return
    dot = _dots(file, dotted)
    x, y = (np.bincount(dot, along + 0.5) / np.bincount(dot) for along in (cols, rows))
    colour = np.stack([np.bincount(dot, band) for band in ink[rows, cols].T], axis=1)
    bright = colour > colour.max(axis=1, keepdims=True) / 2
    kinds = bright @ [4, 2, 1] if bright.shape[1] == 3 else np.zeros(len(x), int)
    for *xy, kind in zip(x.tolist(), y.tolist(), kinds, strict=True):
        yield Mark(image, Shape(*xy), _COLOURS[kind], frame=frame)


def _ink(file: LabelFile) -> NDArray[Any]:
    """The dots' colours by row, column and band, and 0 elsewhere."""
    with open_image(ImageFiles(str(file.local))) as picture:
        if picture.facts.width * picture.facts.height > MAX_PHOTO_PIXELS:
            raise WildtallyError(
                f"{file.path} is above the limit of {MAX_PHOTO_PIXELS:,} pixels for a dot mask"
            )
        pixels = picture.read(picture.facts.extent)
    values = pixels.values[..., :3]
    if pixels.valid is not None and pixels.valid.mean() < _MAX_DOTTED_SHARE:
        dotted = pixels.valid
    else:
        sample = values.reshape(-1, values.shape[2])[:: values.size // 30_000 + 1]
        dotted = (values != np.quantile(sample, 0.5, axis=0, method="lower")).any(axis=2)
    if dotted.mean() > _MAX_DOTTED_SHARE or (values[dotted] % 1).any():
        raise NotLabelsError(f"{file.path} is no dot mask, which is one colour but for its dots")
    # A black dot is ink too.
    values[dotted & ~values.any(axis=2)] = 1
    values[~dotted] = 0
    return values


def _dots(file: LabelFile, dotted: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each dotted pixel, in the order of rows, the number of its animal."""
    patches, _ = ndimage.label(dotted, np.ones((3, 3)))
    patch: NDArray[np.intp] = patches[dotted].astype(np.intp) - 1
    pixel = np.arange(len(patch))
    if file.source.dots:
        return pixel if file.source.dots == "pixels" else patch
    areas = np.bincount(patch)
    if areas.min() > min(_MAX_DOT_PX**2, dotted.size / 10):
        raise NotLabelsError(
            f"{file.path} marks areas, not dots. If each is an animal, give `dots: patches`"
        )
    # The picture's edge makes a dot smaller.
    on_edge = np.concatenate([patches[0], patches[-1], patches[:, 0], patches[:, -1]])
    whole = np.delete(areas, on_edge[on_edge > 0] - 1)
    usual = np.quantile(whole if len(whole) else areas, 0.5, method="lower")
    if usual == 1 and areas.max() < 4:
        return pixel
    if areas.max() > _TOUCHING * usual:
        row, col = np.argwhere(dotted)[(patch == areas.argmax()).argmax()]
        raise ambiguous(
            f"{file.path}: the patch at ({col}, {row}) covers {areas.max()} pixels where most "
            f"cover {usual}, so it may be several dots that touch",
            {
                "dots=patches": "if each patch is one animal",
                "dots=pixels": "if each pixel is one",
            },
            otherwise="draw the dots apart",
        )
    return patch


def _image(path: AnyPath) -> AnyPath | None:
    """001dots.png goes with 001.jpg or 001cell.png, and masks/a.png with images/a.jpg."""
    path = path.absolute()
    stem = _IN_NAME.sub("", path.stem)
    stems = [stem, *(stem + gap + word for word in _IMAGE_WORDS for gap in ("", "_"))]
    folders = [path.parent]
    for above in list[AnyPath](path.parents)[:2]:
        if _FOLDER.fullmatch(above.name):
            below = str(path.parent).removeprefix(str(above)).lstrip("/")
            folders += [above.parent / name / below for name in (*_IMAGE_FOLDERS, "")]
    found = (image_called(folder / name) for name in stems for folder in folders)
    return next((image for image in found if image and image != path), None)


def _companions(path: AnyPath) -> list[AnyPath]:
    """An image whose name does not follow from the mask's can only be found by lying near it."""
    image = _image(path)
    return [image] if image and image.stem != _IN_NAME.sub("", path.stem) else []


def _is_named_so(path: AnyPath) -> bool:
    in_folder = any(_FOLDER.fullmatch(above.name) for above in (path.parent, path.parent.parent))
    in_folder &= not path.stem.lower().endswith(_IMAGE_WORDS)
    return path.suffix.lower() not in _LOSSY and (in_folder or bool(_IN_NAME.search(path.stem)))


READER = Reader.of_tool(
    "a dot mask",
    [".png", ".tif", ".tiff", ".bmp", *_LOSSY],
    lambda _: True,
    _marks,
    lists_visits=True,
    companions=_companions,
    is_named_so=_is_named_so,
)
