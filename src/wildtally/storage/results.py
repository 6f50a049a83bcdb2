"""Our own results, which often lie among people's files. Only their contents tell them apart."""

import functools
import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from wildtally.progress import note
from wildtally.storage.listing import find
from wildtally.storage.paths import AnyPath, as_path

# The files of a result; the record that lies in the same folder; and keys that it must have.
_COUNT = (
    r"summary\.json|counts\.csv|detections\.(csv|gpkg)|drift\.csv|report\.html|model-record\.json"
    r"|counted-areas/\d+\.gpkg|heat-maps/.*\.heat(-\d+)?\.(jpg|tif)(\.aux\.xml)?"
    r"|review/(dotdotgoose/detections\.pnt|label-studio/(tasks\.json|interface\.xml))"
)
_AUDIT = (
    r"audit/((plan|estimate)\.json|earlier-\w+-recount\.csv|instructions\.html|to-recount\.zip"
    r"|cut-outs/([^/]+/)?[^/]+)"
)
_SHEET = r"plan\.json|recount\.csv|\w+\.html|pictures/[^/]+"
_RESULTS = [
    (re.compile(f"/({files})$"), record, keys)
    for files, record, keys in [
        (_COUNT, "summary.json", {"format", "complete", "model_digest"}),
        (_AUDIT, "audit/plan.json", {"seed", "tile_px"}),
        (_SHEET, "plan.json", {"kind", "requests", "round", "names"}),
    ]
]
# The field in which a project for a labelling tool names the image behind each picture.
SOURCE_FIELD = "wildtally_image"

Found = tuple[AnyPath, dict[str, str]]


class OwnFiles:
    """The files of counts, audits, exports and recount sheets. Each record is read once."""

    def __init__(self) -> None:
        self._record, self._exported = functools.cache(_record), functools.cache(_exported)

    def __contains__(self, path: AnyPath) -> bool:
        text = str(path.absolute())
        for files, name, keys in _RESULTS:
            if found := files.search(text):
                record = self._record(f"{text[: found.start()]}/{name}")
                if isinstance(record, dict) and (record.keys() >= keys or _is_unfinished(record)):
                    return True
        folder, _, name = text.rpartition("/")
        return name in self._exported(folder)


def _is_unfinished(summary: dict[str, Any]) -> bool:
    return summary.keys() == {"format", "complete"}


def _record(path: str) -> Any:
    with suppress(OSError, ValueError, RecursionError):
        return (file := find(as_path(path))) and json.loads(file.read_bytes())
    return None


def _exported(folder: str) -> set[str]:
    """The pictures that a project for a labelling tool says we made from other images."""
    with suppress(TypeError, KeyError):
        return set(_record(f"{folder}/detections.pnt")["custom_fields"]["data"][SOURCE_FIELD])
    with suppress(TypeError, KeyError):
        tasks = (task["data"] for task in _record(f"{folder}/tasks.json"))
        return {unquote(one["image"]).rpartition("/")[2] for one in tasks if one[SOURCE_FIELD]}
    return set()


def without_ours(found: list[Found]) -> list[Found]:
    """What a folder or a glob matched, less our own files, unless they are all that it matched.

    They often lie among the user's, where a copy of a photo would count twice, and a model's
    detections would pass for labels.
    """
    own_files = OwnFiles()
    ours = {path for path, _ in found if path in own_files}
    if 0 < len(ours) < len(found):
        note(f"{len(ours):,} of wildtally's own files are passed over, such as {min(ours)}")
        return [pair for pair in found if pair[0] not in ours]
    return found
