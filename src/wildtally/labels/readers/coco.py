"""COCO's JSON. An image with no annotation may never have been looked at, so it gives no mark."""

from collections.abc import Iterator
from typing import Any

from wildtally.labels.readers.mark import Mark, Shape, box, number, outline, point


def read(document: Any) -> Iterator[Mark]:
    images = {image["id"]: image for image in document["images"]}
    kinds = {category["id"]: category["name"] for category in document.get("categories", [])}
    for annotation in document["annotations"]:
        if annotation.get("iscrowd") in (1, "1"):
            raise ValueError("it is a crowd, whose animals cannot be counted: mark each of them")
        image = images[annotation["image_id"]]
        yield Mark(
            image["file_name"],
            _shape(annotation),
            kinds[annotation["category_id"]] if kinds else "",
            frame=(number(image.get("width") or 0), number(image.get("height") or 0)),
            score=float(annotation.get("score", "nan")),
        )


def _shape(annotation: Any) -> Shape:
    if any(annotation.get("bbox") or []):
        left, top, width, height = map(number, annotation["bbox"])
        return box(left, top, left + width, top + height) if width or height else point(left, top)
    if flat := annotation.get("keypoints"):
        triples = zip(flat[::3], flat[1::3], flat[2::3], strict=True)
        return outline([(x, y) for x, y, visibility in triples if visibility], closed=False)
    flat = max(annotation["segmentation"], key=len)
    return outline(zip(flat[::2], flat[1::2], strict=True))
