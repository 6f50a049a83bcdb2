"""LabelMe's files, one for each image: the program's JSON, and the XML of the older web site."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import shapely

from wildtally.labels.marks import UPRIGHT
from wildtally.labels.readers.base import (
    NOTHING_FOUND,
    LabelFile,
    Mark,
    Reader,
    Shape,
    box,
    number,
    outline,
    point,
)

_POINTS = ("point", "points")
_LINES = ("line", "linestrip")
_POLYGONS = ("polygon", "rotation", "oriented_rectangle")


def _from_json(file: LabelFile) -> Iterator[Mark]:
    image = file.own_image(file.json["imagePath"])
    width, height = (number(file.json.get(side) or 0) for side in ("imageWidth", "imageHeight"))
    if not file.json["shapes"]:
        yield Mark(image, NOTHING_FOUND)
    for kind, shape in _animals(file.json["shapes"]):
        yield Mark(image, shape, kind, frame=(width, height), shown=UPRIGHT)


def _animals(drawn: Any) -> Iterator[tuple[str, Shape]]:
    """A group's polygons of one label are parts of one animal, and its points are key points."""
    outlined = {one.get("group_id") for one in drawn if _type(one) not in _POINTS} - {None}
    parts = defaultdict(list)
    for one in drawn:
        group, kind = one.get("group_id"), one.get("label") or ""
        if group is not None and _type(one) == "polygon":
            parts[group, kind].append([point(*xy)[:2] for xy in one["points"]])
        elif not (group in outlined and _type(one) in _POINTS):
            yield from ((kind, shape) for shape in _shapes(_type(one), one["points"]))
    for (_, kind), rings in parts.items():
        corners = [xy for ring in rings for xy in ring]
        hull = shapely.get_coordinates(shapely.MultiPoint(corners).convex_hull)
        yield kind, outline(hull if len(rings) > 1 else corners)


def _type(drawn: Any) -> str:
    return str(drawn.get("shape_type") or "polygon")


def _shapes(drawn_as: str, vertices: Any) -> list[Shape]:
    if drawn_as in _POINTS:
        return [point(*xy) for xy in vertices]
    if drawn_as in ("rectangle", "mask") and len(vertices) == 2:
        return [box(*vertices[0], *vertices[1])]
    if drawn_as == "circle":
        centre, rim = (point(*xy)[:2] for xy in vertices)
        return [Shape(*centre, 2 * math.dist(centre, rim), 2 * math.dist(centre, rim))]
    if drawn_as in (*_POLYGONS, *_LINES, "rectangle"):
        return [outline(vertices, closed=drawn_as not in _LINES)]
    raise ValueError(f"a {drawn_as} cannot be read: use points, rectangles, circles or polygons")


def _from_xml(file: LabelFile) -> Iterator[Mark]:
    image = file.own_image(file.xml.findtext("filename", ""))
    width, height = (number(file.xml.findtext(f"imagesize/{n}") or 0) for n in ("ncols", "nrows"))
    kept = [one for one in file.xml.findall("object") if not int(one.findtext("deleted") or 0)]
    if not kept:
        yield Mark(image, NOTHING_FOUND)
    for animal in kept:
        if not (corners := animal.findall("polygon/pt")):
            raise ValueError("it has no polygon: use points, boxes or polygons")
        shape = outline((corner.findtext("x"), corner.findtext("y")) for corner in corners)
        yield Mark(image, shape, animal.findtext("name", ""), frame=(width, height))


def _is_xml(file: LabelFile) -> bool:
    """Pascal VOC has the same root, and Roboflow adds polygons to its boxes."""
    has_own_tags = any(file.xml.find(tag) is not None for tag in ("imagesize", "object/polygon/pt"))
    return file.xml.tag == "annotation" and has_own_tags and file.xml.find("object/bndbox") is None


JSON_READER = Reader.of_tool(
    "LabelMe",
    [".json"],
    lambda file: file.has_keys("shapes", "imagePath"),
    _from_json,
    lists_visits=True,
)
XML_READER = Reader.of_tool("LabelMe", [".xml"], _is_xml, _from_xml, lists_visits=True)
