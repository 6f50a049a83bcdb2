"""Label Studio's JSON. Each submitted annotation is one observer's view of one image."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from wildtally.errors import WildtallyError
from wildtally.labels.marks import UPRIGHT
from wildtally.labels.readers.base import (
    NOTHING_FOUND,
    LabelFile,
    Mark,
    Reader,
    Shape,
    number,
    outline,
)
from wildtally.storage.results import SOURCE_FIELD

# Label Studio's own parts of an address: a host and a storage route. The prefix that it gives
# an upload stays, since only that tells two uploads of one name apart.
_ADDRESS = re.compile(
    r"(?:\w+://[^/]*/?)?(?:/?data/(?:local-files/?\?d=|upload/(?:\d+/)?))?([^?]*)"
)
_UNREADABLE = ("brush", "bitmask", "vector", "video", "magicwand")


def _marks(file: LabelFile) -> Iterator[Mark]:
    tasks = file.json
    if not all("data" in task for task in tasks):
        raise ValueError("export it as JSON, not as JSON-MIN")
    # In what Label Studio exports, predictions are a model's guesses that nobody has accepted.
    key = "annotations" if any("annotations" in task for task in tasks) else "predictions"
    is_ours = any(SOURCE_FIELD in task["data"] for task in tasks)
    if is_ours and not any(task.get("annotations") for task in tasks):
        raise WildtallyError(
            f"{file.path} holds only a model's guesses. Submit the tasks that you have checked in "
            "Label Studio, and export them from there as JSON"
        )
    for entry, task in enumerate(tasks):
        image = _image(task["data"])
        submitted = [one for one in task.get(key, []) if not one.get("was_cancelled")]
        submitted.sort(key=lambda one: one.get("updated_at") or "")
        latest = {_observer(one.get("completed_by")): one for one in submitted}
        for observer, annotation in latest.items():
            marks = list(_regions(annotation["result"], image, observer))
            for mark in marks or [Mark(image, NOTHING_FOUND, observer=observer)]:
                # It runs in a browser, which turns photos.
                yield mark._replace(shown=UPRIGHT, entry=entry)


def _image(data: Any) -> str:
    """
    >>> _image({"image": "/data/upload/18/0a1b2c3d-a.jpg"}), _image({"img": "s3://b/x/a%20b.jpg"})
    ('0a1b2c3d-a.jpg', 'x/a b.jpg')
    """
    if SOURCE_FIELD in data:
        return str(data[SOURCE_FIELD])
    found = _ADDRESS.match(data["img"] if "img" in data else data["image"])
    assert found
    return unquote(found[1])


def _observer(user: Any) -> str:
    if isinstance(user, dict):
        return str(user.get("email") or user["id"])
    return "" if user is None else str(user)


def _regions(results: Any, image: str, observer: str) -> Iterator[Mark]:
    # A region's shape, its label and any choices made about it may be results with one id.
    regions = defaultdict(list)
    for position, result in enumerate(results):
        if result["type"].startswith(_UNREADABLE):
            raise ValueError(f"{result['type']} cannot be read: use key points, boxes or polygons")
        regions[result.get("id", position)].append(result)
    for parts in regions.values():
        values = {name: value for part in parts for name, value in part.get("value", {}).items()}
        if "x" in values or "points" in values:
            facts = {name: value for part in parts for name, value in part.items()}
            frame = number(facts["original_width"]), number(facts["original_height"])
            kinds = [kind for name in values if name.endswith("labels") for kind in values[name]]
            shape = _shape(values, frame[0] / 100, frame[1] / 100)
            score = math.nan if facts.get("score") is None else number(facts["score"])
            yield Mark(image, shape, kinds[0] if kinds else "", observer, frame, score=score)


def _shape(value: Any, across: float, down: float) -> Shape:
    """Positions are percentages, of `across` and `down` pixels each."""
    if "points" in value:
        return outline((number(x) * across, number(y) * down) for x, y in value["points"])
    x, y = number(value["x"]) * across, number(value["y"]) * down
    if "radiusX" in value:
        return Shape(
            x, y, 2 * number(value["radiusX"]) * across, 2 * number(value["radiusY"]) * down
        )
    if "height" not in value:
        return Shape(x, y)
    # A box turns about its top left corner.
    width, height = number(value["width"]) * across, number(value["height"]) * down
    turn = math.radians(number(value.get("rotation", 0)))
    cos, sin = math.cos(turn), math.sin(turn)
    return Shape(
        x + (width * cos - height * sin) / 2, y + (width * sin + height * cos) / 2, width, height
    )


def _recognises(file: LabelFile) -> bool:
    """Also its JSON-MIN, to say how to export it."""
    if not isinstance(file.json, list):
        return False
    keys = {"data", "annotation_id", "image", "img"}
    return not file.json or any(isinstance(t, dict) and keys & t.keys() for t in file.json)


READER = Reader.of_tool("Label Studio", [".json"], _recognises, _marks, lists_visits=True)
