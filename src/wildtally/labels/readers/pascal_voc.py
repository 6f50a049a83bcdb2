"""Pascal VOC's XML files, one for each image."""

from collections.abc import Iterator

from wildtally.labels.readers.base import NOTHING_FOUND, LabelFile, Mark, Reader, box, number


def _marks(file: LabelFile) -> Iterator[Mark]:
    image = file.own_image(file.xml.findtext("filename", ""))
    width, height = (number(file.xml.findtext(f"size/{side}") or 0) for side in ("width", "height"))
    if file.xml.find("object") is None:
        yield Mark(image, NOTHING_FOUND)
    for animal in file.xml.findall("object"):
        corners = (
            animal.findtext(f"bndbox/{name}", "") for name in ("xmin", "ymin", "xmax", "ymax")
        )
        yield Mark(image, box(*corners), animal.findtext("name", ""), frame=(width, height))


READER = Reader.of_tool(
    "Pascal VOC", [".xml"], lambda file: file.xml.tag == "annotation", _marks, lists_visits=True
)
