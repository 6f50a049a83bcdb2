"""DotDotGoose's .pnt files, which list every image of their folder, seen or not."""

from collections.abc import Iterator

from wildtally.labels.marks import AS_STORED, UPRIGHT
from wildtally.labels.readers.base import (
    NOTHING_FOUND,
    LabelFile,
    Mark,
    Reader,
    point,
)
from wildtally.storage.results import SOURCE_FIELD


def _marks(file: LabelFile) -> Iterator[Mark]:
    sources = file.json.get("custom_fields", {}).get("data", {}).get(SOURCE_FIELD, {})
    for name, by_class in file.json["points"].items():
        image = sources.get(name) or name
        # It ignores EXIF, but the pictures that we export are upright already.
        shown = AS_STORED if image == name else UPRIGHT
        # A class is listed under an image only once someone has worked on it there.
        if by_class and not any(by_class.values()):
            yield Mark(image, NOTHING_FOUND)
        for kind, dots in by_class.items():
            for dot in dots:
                yield Mark(image, point(dot["x"], dot["y"]), kind, shown=shown)


READER = Reader.of_tool("DotDotGoose", [".pnt", ".json"], lambda f: f.has_keys("points"), _marks)
