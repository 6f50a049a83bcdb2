"""The folder that `count` fills. It is known by its summary, which is written last."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from wildtally.errors import WildtallyError
from wildtally.progress import note
from wildtally.storage.files import read_json, remove, write_json
from wildtally.storage.leases import lease
from wildtally.storage.listings import is_file
from wildtally.storage.outputs import REPORT
from wildtally.storage.places import Place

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
_DRAFT_PREFIX = ".partial-count-"
# The files of a folder that has been copied are about this close in time, in any order.
_COPYING_S = 10
SHEET_PLAN = "plan.json"
_SHEET_FOLDER = re.compile(r"\d+-[a-z]+")

Found = tuple[Place, dict[str, str]]


@contextmanager
def results_folder(out: Path) -> Iterator[Path]:
    """Give a folder to write in, whose files take the place of an earlier count's at the end."""
    if not _is_our_summary(out / SUMMARY):
        for name in (*_REPLACED, SUMMARY):
            if (out / name).exists():
                raise WildtallyError(
                    f"{out / name} is not from an earlier count, and would be overwritten: "
                    "choose another folder for the results"
                )
    elif _was_edited(out / GEOPACKAGE):
        raise WildtallyError(
            f"{out / GEOPACKAGE} has changed since it was counted, and may hold corrections: "
            "move or delete it, or choose another folder for the results"
        )
    out.mkdir(parents=True, exist_ok=True)
    with lease("results", str(out.resolve())):
        for abandoned in out.glob(f"{_DRAFT_PREFIX}*"):
            remove(abandoned)
        with TemporaryDirectory(dir=out, prefix=_DRAFT_PREFIX) as scratch:
            draft = Path(scratch)
            yield draft
            write_json(out / SUMMARY, {"format": FORMAT, "complete": False})
            for name in _REPLACED:
                remove(out / name)
            for path in sorted(draft.iterdir(), key=lambda path: path.name == SUMMARY):
                path.replace(out / path.name)


def _is_our_summary(path: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return {"format", "complete"} <= set(read_json(path))
    return False


def _was_edited(path: Path) -> bool:
    """A GIS saves corrections in place."""
    counted = path.with_name(SUMMARY).stat().st_mtime
    return path.is_file() and path.stat().st_mtime > counted + _COPYING_S


def is_our_file(path: Place) -> bool:
    """Whether it is part of a count, an audit, an export or a recount sheet."""
    return any(
        (part.name in (SUMMARY, AUDIT, REVIEW, *_REPLACED) and is_file(part.with_name(SUMMARY)))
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
