"""Finding what is new, and sharing it out among shards."""

import time
from collections.abc import Mapping
from pathlib import Path
from shutil import copytree

import pandas as pd

from wildtally.imagery.opening import PHOTO_SUFFIXES, RASTER_SUFFIXES
from wildtally.models.bundle import Bundle
from wildtally.storage import places
from wildtally.storage.digests import DigestMemo, digest_of
from wildtally.storage.uploads import Uploads
from wildtally.study.settings import Study
from wildtally.surveys.counts.contents import PATH_COLUMNS, contents_of, files_of
from wildtally.surveys.seasons.archive import Place, list_surveys
from wildtally.surveys.seasons.plan import FixedModel, Plan, Retraining, Survey
from wildtally.surveys.seasons.shelf import Shelf

MODEL = "model"


def plan_season(
    study: Study,
    bundle: Bundle,
    model_uri: str,
    shelf: Shelf,
    folder: Path,
    *,
    season: str,
    retraining: Retraining,
) -> Plan:
    """Fill `folder` with all that the shards need: the plan, the model and the image tables."""
    made_at, model = time.time(), FixedModel.of(bundle, model_uri)
    copytree(bundle.folder, folder / MODEL)
    uploads = Uploads(
        quiet_minutes=study.season.quiet_minutes, suffixes=PHOTO_SUFFIXES + RASTER_SUFFIXES
    )
    shelf.read_summaries(model)
    surveys, sizes = [], {}
    with DigestMemo() as memo:
        for index, (place, images) in enumerate(list_surveys(study, season=season).items()):
            files = files_of(images)
            present = [file for file in files if file.is_file()]
            # A table often arrives before the files that it names.
            table = [places.place(study.surveys or "")] * (len(present) < len(files))
            waiting = uploads.why_unsettled([*files, *table])
            is_wanted = season in ("", place.season)
            survey = Survey(place=place, images=len(images), waiting=waiting)
            if (is_wanted and not waiting) or shelf.counts_at(place):
                survey, images = _read(place, images, memo)
                # Files that were only touched or copied again are not an upload.
                survey.waiting = "" if shelf.counts_of_same_files(survey) else waiting
            surveys.append(survey)
            counts = shelf.counts(survey, model)
            is_done = counts and shelf.summary(counts)["complete"]
            if is_wanted and not survey.waiting and not is_done:
                images.to_parquet(images_path(folder, index))
                sizes[index] = sum(file.stat().st_size for file in present)
    plan = Plan(
        study=study.name,
        made_at=made_at,
        model=model,
        combine=study.season.combine,
        season=season,
        retraining=retraining,
        surveys=surveys,
        shards=share_out(sizes, study.season.shards),
    )
    plan.save(folder)
    return plan


def images_path(folder: Path, index: int) -> Path:
    return folder / f"images-{index}.parquet"


def share_out(sizes: Mapping[int, int], most_shards: int) -> list[list[int]]:
    """Whole surveys, because scenes that overlap must be counted together.

    >>> share_out({0: 5, 1: 9, 2: 3, 3: 2}, 2)
    [[1], [0, 2, 3]]
    """
    shards: list[list[int]] = [[] for _ in range(min(most_shards, len(sizes)))]
    for index in sorted(sizes, key=lambda index: -sizes[index]):
        min(shards, key=lambda shard: (sum(sizes[i] for i in shard), len(shard))).append(index)
    return shards


def _read(place: Place, listed: pd.DataFrame, memo: DigestMemo) -> tuple[Survey, pd.DataFrame]:
    images = listed.assign(content=contents_of(listed, memo)).drop_duplicates("content")
    survey = Survey(
        place=place,
        images=len(images),
        content=digest_of(sorted(images["content"])),
        paths=digest_of(images[[*PATH_COLUMNS, "content"]].to_numpy().tolist()),
        copies=len(listed) - len(images),
    )
    return survey, images.reset_index(drop=True)
