""" "CVAT for images" XML. The observer is whoever the job or the task was assigned to."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from wildtally.labels.readers.base import (
    LabelFile,
    Mark,
    Reader,
    Shape,
    box,
    number,
    outline,
    point,
)


def _marks(file: LabelFile) -> Iterator[Mark]:
    document = file.xml
    if document.find("track") is not None:
        raise ValueError("it holds tracks of a video: export it as 'CVAT for images'")
    tasks = [*document.iterfind("meta//task"), *document.iterfind("meta/job")]
    assignees = {task.findtext("id"): task.findtext("assignee/username", "") for task in tasks}
    for entry, image in enumerate(document.findall("image")):
        # Only a project's export, which holds several tasks, says which one an image is in.
        observer = assignees.get(image.get("task_id", next(iter(assignees), None)), "")
        observer = observer if all(assignees.values()) else ""
        frame = (number(image.get("width", 0)), number(image.get("height", 0)))
        for drawn in image:
            for shape in _shapes(drawn):
                kind = drawn.get("label", "")
                yield Mark(image.attrib["name"], shape, kind, observer, frame, entry=entry)


def _shapes(drawn: Element) -> list[Shape]:
    def numbers(*names: str) -> list[float]:
        return [number(drawn.attrib[name]) for name in names]

    match drawn.tag:
        case "tag":
            return []
        case "points":
            return [point(*xy) for xy in _vertices(drawn)]
        case "box":
            return [box(*numbers("xtl", "ytl", "xbr", "ybr"))]
        case "polygon" | "polyline":
            return [outline(_vertices(drawn), closed=drawn.tag == "polygon")]
        case "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            return [Shape(x, y, 2 * across, 2 * down)]
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            return [box(left, top, left + width, top + height)]
    raise ValueError(f"a {drawn.tag} cannot be read: use points, boxes or polygons")


def _vertices(drawn: Element) -> list[list[str]]:
    return [pair.split(",") for pair in drawn.attrib["points"].split(";")]


READER = Reader.of_tool("CVAT", [".xml"], lambda file: file.xml.tag == "annotations", _marks)
