"""The marker files of ImageJ's Cell Counter, one for each image."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from wildtally.labels.readers.mark import NOTHING_FOUND, Mark, point


def read(document: Element) -> Iterator[Mark]:
    image = document.findtext("Image_Properties/Image_Filename", "")
    if document.find(".//Marker") is None:
        yield Mark(image, NOTHING_FOUND)
    for counter in document.iter("Marker_Type"):
        kind = counter.findtext("Name") or f"Type {counter.findtext('Type', '').strip()}"
        for marker in counter.iter("Marker"):
            shape = point(marker.findtext("MarkerX", ""), marker.findtext("MarkerY", ""))
            yield Mark(image, shape, kind, as_stored=True)
