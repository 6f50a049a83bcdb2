"""Writes points as a project of DotDotGoose or Label Studio, beside the pictures that it shows."""

import colorsys
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

from wildtally.labels.readers.dotdotgoose import CHECKED_FIELD, PROPOSED_FIELD
from wildtally.storage.files import write_text
from wildtally.storage.results import SOURCE_FIELD

_DOT_PX = 5


@dataclass(frozen=True)
class Page:
    image: str
    picture: Path
    """A file beside the project that shows `image` pixel for pixel, as folder/name."""
    width: int
    height: int
    points: Sequence[tuple[float, float, str]]
    """x, y and class."""


def write_dotdotgoose(folder: Path, pages: Sequence[Page], classes: Sequence[str]) -> Path:
    """An image becomes labelled only when a person changes its points or says it is checked."""

    def proposed(page: Page) -> object:
        return {kind: [(x, y) for x, y, own in page.points if own == kind] for kind in classes}

    def dots(page: Page, kind: str) -> object:
        return [{"x": x, "y": y} for x, y, own in page.points if own == kind]

    project = {
        "classes": list(classes),
        "points": {p.picture.name: {kind: dots(p, kind) for kind in classes} for p in pages},
        "colors": _colours(classes),
        "metadata": {"survey_id": "", "coordinates": {}},
        "custom_fields": {
            "fields": [[CHECKED_FIELD, "line"], [SOURCE_FIELD, "line"]],
            "data": {
                CHECKED_FIELD: {},
                SOURCE_FIELD: {page.picture.name: page.image for page in pages},
                PROPOSED_FIELD: {page.picture.name: proposed(page) for page in pages},
            },
        },
        "ui": {
            "grid": {"size": 200, "color": [255, 255, 255]},
            "point": {"radius": _DOT_PX, "color": [255, 255, 0]},
        },
    }
    return _write(folder / "detections.pnt", project)


def write_label_studio(folder: Path, pages: Sequence[Page], classes: Sequence[str]) -> Path:
    """Points go in as predictions, which become labels only when a person submits them."""
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoom="true")
    labels = ElementTree.SubElement(view, "KeyPointLabels", name="animals", toName="image")
    for kind, colour in _colours(classes).items():
        ElementTree.SubElement(labels, "Label", value=kind, background=f"#{bytes(colour).hex()}")
    ElementTree.indent(view)
    write_text(folder / "interface.xml", ElementTree.tostring(view, encoding="unicode") + "\n")
    tasks = [
        {
            "data": {
                "image": f"/data/local-files/?d={quote(page.picture.as_posix())}",
                SOURCE_FIELD: page.image,
            },
            "predictions": [{"model_version": "wildtally", "result": _key_points(page)}],
        }
        for page in pages
    ]
    return _write(folder / "tasks.json", tasks)


def _key_points(page: Page) -> list[object]:
    return [
        {
            "id": f"p{number}",
            "type": "keypointlabels",
            "from_name": "animals",
            "to_name": "image",
            "original_width": page.width,
            "original_height": page.height,
            "image_rotation": 0,
            "value": {
                "x": 100 * x / page.width,
                "y": 100 * y / page.height,
                "width": 100 * _DOT_PX / page.width,
                "keypointlabels": [kind],
            },
        }
        for number, (x, y, kind) in enumerate(page.points)
    ]


def _colours(classes: Sequence[str]) -> dict[str, list[int]]:
    return {
        kind: [round(255 * part) for part in colorsys.hsv_to_rgb(number / len(classes), 1, 1)]
        for number, kind in enumerate(classes)
    }


def _write(path: Path, document: object) -> Path:
    # In ASCII, since DotDotGoose reads in whatever encoding its computer prefers.
    write_text(path, json.dumps(document))
    return path


WRITERS = {"dotdotgoose": write_dotdotgoose, "label-studio": write_label_studio}
