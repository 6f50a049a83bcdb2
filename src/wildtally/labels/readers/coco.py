"""COCO's JSON. An image with no annotation may never have been looked at, so it gives no mark."""

from collections.abc import Iterator
from typing import Any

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
    images = _by_id(file.json["images"], "file_name")
    places = {key: place for place, key in enumerate(images)}
    kinds = _by_id(file.json.get("categories", []), "name")
    # Files that were merged often repeat an annotation's id, which matters only on one animal.
    seen = set()
    for annotation in file.json["annotations"]:
        if annotation.get("iscrowd") in (1, "1"):
            raise ValueError("it is a crowd, whose animals cannot be counted: mark each of them")
        image, shape = images[annotation["image_id"]], _shape(annotation)
        if "id" in annotation and (key := (annotation["id"], image["id"], *shape[:2])) in seen:
            raise ValueError(f"the annotation with the id {key[0]!r} stands twice: remove one")
        seen.add((annotation.get("id"), image["id"], *shape[:2]))
        yield Mark(
            image["file_name"],
            shape,
            kinds[annotation["category_id"]]["name"] if kinds else "",
            frame=(number(image.get("width") or 0), number(image.get("height") or 0)),
            score=float(annotation.get("score", "nan")),
            entry=places[image["id"]],
        )


def _by_id(entries: Any, naming: str) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for entry in entries:
        if (first := found.setdefault(entry["id"], entry))[naming] != entry[naming]:
            raise ValueError(
                f"the id {entry['id']!r} stands for both {first[naming]!r} and {entry[naming]!r}, "
                "and nothing tells their annotations apart: give each its own id, or if files "
                "were merged, list those in `labels`"
            )
    return found


def _shape(annotation: Any) -> Shape:
    if any(annotation.get("bbox") or []):
        left, top, width, height = map(number, annotation["bbox"])
        return box(left, top, left + width, top + height) if width or height else point(left, top)
    if flat := annotation.get("keypoints"):
        triples = zip(flat[::3], flat[1::3], flat[2::3], strict=True)
        return outline([(x, y) for x, y, visibility in triples if visibility], closed=False)
    flat = max(annotation["segmentation"], key=len)
    return outline(zip(flat[::2], flat[1::2], strict=True))


READER = Reader.of_tool("COCO", [".json"], lambda file: file.has_keys("images"), _marks)
