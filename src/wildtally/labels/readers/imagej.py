"""The marker files of ImageJ's Cell Counter, one for each image.

Plain ImageJ turns a photo by its EXIF and Fiji does not, and the file does not say which made it.
"""

from collections.abc import Iterator

from wildtally.labels.readers.base import NOTHING_FOUND, LabelFile, Mark, Reader, point


def _marks(file: LabelFile) -> Iterator[Mark]:
    image = file.xml.findtext("Image_Properties/Image_Filename", "")
    if file.xml.find(".//Marker") is None:
        yield Mark(image, NOTHING_FOUND)
    for counter in file.xml.iter("Marker_Type"):
        kind = counter.findtext("Name") or f"Type {counter.findtext('Type', '').strip()}"
        for marker in counter.iter("Marker"):
            shape = point(marker.findtext("MarkerX", ""), marker.findtext("MarkerY", ""))
            yield Mark(image, shape, kind)


READER = Reader.of_tool(
    "ImageJ's Cell Counter",
    [".xml"],
    lambda file: file.xml.tag == "CellCounter_Marker_File",
    _marks,
    lists_visits=True,
)
