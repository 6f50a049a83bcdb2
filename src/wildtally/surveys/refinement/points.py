"""A detector's recount: points on a sheet's pictures, in any format that a study can have."""

from pathlib import Path

import pandas as pd

from wildtally.datasets.recounts import Point
from wildtally.errors import WildtallyError
from wildtally.labels.formats import TOOL_SUFFIXES
from wildtally.labels.reading import LabelledImage, is_sidecar, read_labels
from wildtally.labels.vectors import VECTOR_SUFFIXES
from wildtally.progress import note
from wildtally.storage.places import Place
from wildtally.storage.sheets import EXCEL_SUFFIXES
from wildtally.study.label_source import LabelSource
from wildtally.surveys.audits.sheet import SHEET
from wildtally.surveys.refinement.plans import PICTURES, PLAN, Plan
from wildtally.surveys.refinement.pool import Pool

_SUFFIXES = {".csv", ".tsv", *EXCEL_SUFFIXES, *TOOL_SUFFIXES, *VECTOR_SUFFIXES}


def read_points(folder: Place, plan: Plan, pool: Pool) -> dict[str, tuple[Point, ...]]:
    """By picture's name, from every label file in or under the sheet's folder."""
    paths = pool.images.drop_duplicates("picture").set_index("picture")["image"]
    pictures = [
        LabelledImage(str(folder / PICTURES / name), pool.archive.facts[paths[request.picture]])
        for name, request in zip(plan.names, plan.requests, strict=True)
        if request.picture in paths
    ]
    by_stem = {Path(picture.image).stem: picture.image for picture in pictures}
    points: dict[str, tuple[Point, ...]] = {}
    sources: dict[str, str] = {}
    for path in _label_files(folder) if pictures else ():
        labels = read_labels([LabelSource(path=str(path), image=by_stem.get(path.stem))], pictures)
        for warning in labels.warnings:
            note(warning)
        marked = labels.points.assign(kind=_as_study_classes(labels.points["class"], pool, path))
        for (image, observer), marks in marked.groupby(["image", "observer"]):
            name, source = Path(image).name, f"{path} ({observer})" if observer else str(path)
            if name in sources:
                raise WildtallyError(
                    f"{name} is marked in both {sources[name]} and {source}, so its animals "
                    "would count twice: keep one"
                )
            sources[name] = source
            points[name] = tuple(marks[["x", "y", "kind"]].itertuples(index=False, name=None))
    return points


def _label_files(folder: Place) -> list[Place]:
    found: list[Place] = [*folder.rglob("[!.]*")]
    return [
        path
        for path in sorted(found, key=str)
        if path.suffix.lower() in _SUFFIXES and not is_sidecar(path)
        if path.name != PLAN and path.stem.lower() != Path(SHEET).stem
    ]


def _as_study_classes(kinds: pd.Series, pool: Pool, path: Place) -> pd.Series:
    """Tools insist on a name for the class, even where the study has none."""
    known = pool.classes
    if not known:
        return kinds
    if len(known) == 1 and kinds.nunique() == 1 and "" in (*known, kinds.iloc[0]):
        return pd.Series(known[0], kinds.index)
    spelt = kinds.str.casefold().map({"": "", **{name.casefold(): name for name in known}})
    if spelt.isna().any():
        have = f"the classes {', '.join(filter(None, known))}" if any(known) else "one class"
        raise WildtallyError(
            f"{path} has the class {kinds[spelt.isna()].iloc[0]!r}, and the study has {have}"
        )
    return spelt
