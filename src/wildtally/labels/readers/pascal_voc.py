"""Pascal VOC's XML files, one for each image."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from wildtally.labels.readers.mark import NOTHING_FOUND, Mark, box, number


def read(document: Element) -> Iterator[Mark]:
    image = document.findtext("filename", "")
    width, height = (number(document.findtext(f"size/{side}") or 0) for side in ("width", "height"))
    if document.find("object") is None:
        yield Mark(image, NOTHING_FOUND)
    for animal in document.findall("object"):
        corners = (
            animal.findtext(f"bndbox/{name}", "") for name in ("xmin", "ymin", "xmax", "ymax")
        )
        yield Mark(image, box(*corners), animal.findtext("name", ""), frame=(width, height))
