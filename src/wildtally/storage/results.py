"""The folder that `count` fills. It is known by its summary, which is written last."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from wildtally.errors import WildtallyError
from wildtally.progress import note
from wildtally.storage.files import drafting, move_into, read_json, remove, write_json
from wildtally.storage.formats import require_known
from wildtally.storage.leases import shared_lease
from wildtally.storage.listing import is_file
from wildtally.storage.paths import AnyPath
from wildtally.storage.workspace import REPORT

FORMAT = 1
SUMMARY = "summary.json"
COUNTS = "counts.csv"
DETECTIONS = "detections.csv"
GEOPACKAGE = "detections.gpkg"
HEAT_MAPS = "heat-maps"
DRIFT = "drift.csv"
MODEL_RECORD = "model-record.json"
OWN_AREAS = "counted-areas"
AUDIT = "audit"
REVIEW = "review"
_REPLACED = (COUNTS, DETECTIONS, GEOPACKAGE, HEAT_MAPS, OWN_AREAS, DRIFT, REPORT, MODEL_RECORD)
_UNFINISHED = {"format": FORMAT, "complete": False}
# The files of a folder that has been copied are about this close in time, in any order.
_COPYING_S = 10
SHEET_PLAN = "plan.json"
_OUR_NAMES = {SUMMARY, AUDIT, REVIEW, *_REPLACED}
_SHEET_FOLDER = re.compile(r"\d+-[a-z]+")

Found = tuple[AnyPath, dict[str, str]]


@contextmanager
def results_folder(out: AnyPath) -> Iterator[Path]:
    """Give a folder to write in, whose files take the place of an earlier count's at the end."""
    _require_replaceable(out)
    with results_lease(out) as confirm, drafting(out / "count") as draft:
        yield draft
        # Counting may take hours, in which someone may have corrected the earlier results.
        _require_replaceable(out)
        confirm()
        write_json(out / SUMMARY, _UNFINISHED)
        for name in _REPLACED:
            remove(out / name)
        move_into(out, draft, last=[SUMMARY])


def results_lease(folder: AnyPath) -> AbstractContextManager[Callable[[], None]]:
    return shared_lease("results", str(folder.resolve()), on=folder)


def require_whole(folder: AnyPath) -> None:
    """A folder with no summary of ours passes: its counts came from elsewhere."""
    if (summary := _our_summary(folder)) == _UNFINISHED:
        raise WildtallyError(f"the count in {folder} is unfinished: wait for it, or count again")
    if summary:
        require_known(folder / SUMMARY, summary["format"], FORMAT)


def _require_replaceable(out: AnyPath) -> None:
    if not (summary := _our_summary(out)):
        if theirs := {path.name for path in out.glob("*")} & {*_REPLACED, SUMMARY}:
            raise WildtallyError(
                f"{out / min(theirs)} is not from an earlier count, and would be overwritten: "
                "choose another folder for the results"
            )
    elif summary != _UNFINISHED and _was_edited(out / GEOPACKAGE):
        raise WildtallyError(
            f"{out / GEOPACKAGE} has changed since it was counted, and may hold corrections: "
            "move or delete it, or choose another folder for the results"
        )


def _our_summary(folder: AnyPath) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        if (summary := dict(read_json(folder / SUMMARY))).keys() >= _UNFINISHED.keys():
            return summary
    return {}


def _was_edited(path: AnyPath) -> bool:
    """A GIS saves corrections in place."""
    counted = path.with_name(SUMMARY).stat().st_mtime
    return path.is_file() and path.stat().st_mtime > counted + _COPYING_S


def is_our_file(path: AnyPath) -> bool:
    """Whether it is part of a count, an audit, an export or a recount sheet."""
    # Most paths show by their names alone that they are not.
    names = str(path).split("/")
    if _OUR_NAMES.isdisjoint(names) and not any(map(_SHEET_FOLDER.fullmatch, names)):
        return False
    return any(
        (part.name in _OUR_NAMES and is_file(part.with_name(SUMMARY)))
        or (_SHEET_FOLDER.fullmatch(part.name) is not None and is_file(part / SHEET_PLAN))
        for part in (path, *path.parents)
    )


def without_ours(found: list[Found]) -> list[Found]:
    """What a folder or a glob matched, less our own files, unless they are all that it matched.

    They often lie among the user's, where a copy of a photo would count twice, and a model's
    detections would pass for labels.
    """
    ours = {path for path, _ in found if is_our_file(path)}
    if 0 < len(ours) < len(found):
        note(f"{len(ours):,} of wildtally's own files are passed over, such as {min(ours)}")
        return [pair for pair in found if pair[0] not in ours]
    return found
