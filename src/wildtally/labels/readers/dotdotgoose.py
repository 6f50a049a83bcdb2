"""DotDotGoose's .pnt files, which list every image of their folder, seen or not."""

from collections.abc import Collection, Iterator
from typing import Any

from wildtally.errors import WildtallyError
from wildtally.labels.marks import AS_STORED, UPRIGHT
from wildtally.labels.readers.base import (
    NOTHING_FOUND,
    LabelFile,
    Mark,
    Reader,
    point,
)
from wildtally.progress import note
from wildtally.storage.results import SOURCE_FIELD

CHECKED_FIELD = "checked"
"""In an export, a person writes here that an image needed no correction."""
PROPOSED_FIELD = "wildtally_proposed"
"""The model's points, by picture and class. DotDotGoose keeps it without showing it."""
_NO = ("", "no", "n", "false", "0")
_HOW = f"correct its points, or write yes in its field `{CHECKED_FIELD}`"


def _marks(file: LabelFile) -> Iterator[Mark]:
    fields = file.json.get("custom_fields", {}).get("data", {})
    for name, by_class in _checked_images(file, fields).items():
        image = fields.get(SOURCE_FIELD, {}).get(name) or name
        # It ignores EXIF, but the pictures that we export are upright already.
        shown = AS_STORED if image == name else UPRIGHT
        # A class is listed under an image only once someone has worked on it there.
        if by_class and not any(by_class.values()):
            yield Mark(image, NOTHING_FOUND)
        for kind, dots in by_class.items():
            for dot in dots:
                yield Mark(image, point(dot["x"], dot["y"]), kind, shown=shown)


def _checked_images(file: LabelFile, fields: Any) -> dict[str, Any]:
    """All but those of an export that still hold nothing but the model's guesses."""
    images, proposed = file.json["points"], fields.get(PROPOSED_FIELD, {})
    checked = {
        name: by_class
        for name, by_class in images.items()
        if name not in proposed
        or str(fields.get(CHECKED_FIELD, {}).get(name, "")).strip().lower() not in _NO
        or _is_corrected(by_class, proposed[name], file.json["classes"])
    }
    if images and not checked:
        raise WildtallyError(
            f"{file.path} holds only a model's guesses. For an image to be labelled, {_HOW}"
        )
    if passed_over := [name for name in images if name not in checked]:
        note(
            f"Nobody has checked {len(passed_over):,} of the {len(images):,} images in {file.path},"
            f" such as {passed_over[0]}. For one to be labelled, {_HOW}"
        )
    return checked


def _is_corrected(by_class: Any, proposed: Any, classes: Collection[str]) -> bool:
    """To rename, merge or delete a class changes every image, and shows that none was seen."""

    def spot(x: Any, y: Any) -> tuple[float, ...]:
        return tuple(round(value, 2) for value in point(x, y)[:2])

    now = {spot(dot["x"], dot["y"]): kind for kind, dots in by_class.items() for dot in dots}
    for kind, dots in proposed.items():
        fates = {now.pop(place, None) for place in {spot(*dot) for dot in dots}}
        if len(fates) > 1 or (kind in classes and fates - {kind}):
            return True
    return bool(now)


READER = Reader.of_tool("DotDotGoose", [".pnt", ".json"], lambda f: f.has_keys("points"), _marks)
