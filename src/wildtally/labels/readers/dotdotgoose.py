"""DotDotGoose's .pnt files, which list every image of their folder, seen or not."""

from collections.abc import Iterator
from typing import Any

from wildtally.labels.readers.mark import NOTHING_FOUND, SOURCE_FIELD, Mark, point


def read(document: Any) -> Iterator[Mark]:
    sources = document.get("custom_fields", {}).get("data", {}).get(SOURCE_FIELD, {})
    for name, by_class in document["points"].items():
        image = sources.get(name) or name
        # A class is listed under an image only once someone has worked on it there.
        if by_class and not any(by_class.values()):
            yield Mark(image, NOTHING_FOUND)
        for kind, dots in by_class.items():
            for dot in dots:
                yield Mark(image, point(dot["x"], dot["y"]), kind, as_stored=image == name)
