"""What people have recounted. It supersedes unverified labels, which are themselves left alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from wildtally.datasets.ground_truth import NO_CLICKS, Labelling, inside_areas, snapped
from wildtally.errors import WildtallyError
from wildtally.labels.consensus import RECOUNTER
from wildtally.storage.files import write_text
from wildtally.storage.paths import AnyPath, as_path
from wildtally.study.settings import Study

RECOUNTS = "recounts.jsonl"
Purpose = Literal["test", "start", "overestimated", "underestimated"]
HARD: tuple[Purpose, ...] = ("overestimated", "underestimated")
Point = tuple[float, float, str]
"""x, y and class."""


class Request(BaseModel):
    """An image that a person is asked to recount, and why."""

    model_config = ConfigDict(frozen=True)

    picture: str
    image: str
    purpose: Purpose
    earlier_count: float
    predicted: float | None = None


class Recount(Request):
    outcome: Literal["counted", "unusable"]
    count: NonNegativeInt | None = None
    points: tuple[Point, ...] = ()
    sheet: str
    model_uri: str = ""
    """The model that chose the image."""
    counted_by: str = ""
    note: str = ""
    taken: str = ""


def read_recounts(study: Study) -> dict[str, Recount]:
    """The last word on each picture."""
    latest = {}
    for number, line in enumerate(_lines(study), start=1):
        try:
            recount = Recount.model_validate_json(line)
        except ValidationError:
            raise WildtallyError(
                f"{_path(study)}, entry {number} is damaged: delete its line, and "
                "`wildtally refine` will take it from its sheet again"
            ) from None
        latest[recount.picture] = recount
    return latest


def add_recounts(study: Study, recounts: Sequence[Recount]) -> None:
    """A correction is a further line, so the file is also the history."""
    lines = [*_lines(study), *(one.model_dump_json(exclude_defaults=True) for one in recounts)]
    write_text(_path(study), "".join(f"{line}\n" for line in lines))


def recounts_folder(study: Study) -> AnyPath:
    assert study.refinement.folder, "a study that is loaded from a file has one"
    return as_path(study.refinement.folder)


def _path(study: Study) -> AnyPath:
    return recounts_folder(study) / RECOUNTS


def _lines(study: Study) -> list[str]:
    if not (study.refinement.folder and _path(study).is_file()):
        return []
    lines = _path(study).read_bytes().decode("utf-8-sig").split("\n")
    return [line.strip() for line in lines if line.strip()]


def with_recounts(study: Study, labelling: Labelling) -> Labelling:
    """Recounted images become verified. `hard` marks those that a model's errors picked out."""
    images = labelling.images.assign(hard=False)
    taken = read_recounts(study)
    changed = {one.image for one in taken.values() if one.count is not None} & set(
        images["image"][~images["verified"] & ~images["picture"].isin(list(taken))]
    )
    if changed:
        warning = (
            f"{len(changed)} images have other pixels than when they were recounted, such as "
            f"{min(changed)}: their recounts are not used until the earlier files are put back"
        )
        labelling = replace(labelling, warnings=[*labelling.warnings, warning])
    # A picture that the user has since verified in the study's own table keeps that label.
    settled = set(images["picture"][images["verified"] & images["count"].notna()])
    recounts = {
        picture: recount
        for picture, recount in taken.items()
        if picture not in settled and recount.count is not None
        if study.rules.can_learn_from(count=recount.count, points=len(recount.points))
    }
    found = images["picture"][images["picture"].isin(list(recounts))].map(recounts)
    if found.empty:
        return replace(labelling, images=images)

    by_image = images.loc[found.index].assign(recount=found).drop_duplicates("image")
    by_image = by_image.set_index("image")
    clicks = pd.DataFrame(
        [
            (image, x, y, RECOUNTER, kind, None)
            for image, recount in by_image["recount"].items()
            for x, y, kind in recount.points
        ],
        columns=NO_CLICKS.columns,
    ).astype(NO_CLICKS.dtypes)
    clicks = clicks[inside_areas(clicks, by_image["area"])]
    if study.snap:
        clicks = snapped(study, clicks, by_image)

    counts = found.map(lambda recount: recount.count)
    if study.rules.finds_points:
        counts = images["image"][found.index].map(clicks["image"].value_counts()).fillna(0)
    purposes = found.map(lambda recount: recount.purpose).reindex(images.index)
    recounted = purposes.notna()
    images = images.assign(
        count=counts.astype(float).combine_first(images["count"]),
        verified=images["verified"] | recounted,
        hard=purposes.isin(HARD),
        split=images["split"].mask((purposes == "test") & (images["split"] == ""), "test"),
        observers=[
            [RECOUNTER] if is_new else names
            for is_new, names in zip(recounted, images["observers"], strict=True)
        ],
    )

    def superseded(points: pd.DataFrame) -> pd.DataFrame:
        kept = points[~points["image"].isin(by_image.index)]
        return pd.concat([kept, clicks[points.columns]], ignore_index=True)

    return replace(
        labelling,
        images=images,
        clicks=superseded(labelling.clicks),
        truth=superseded(labelling.truth),
    )
