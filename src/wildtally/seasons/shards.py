"""Finding the surveys that are new, sharing them out among shards, and counting each once."""

import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from shutil import copytree

import pandas as pd

from wildtally.counting.count import count_images
from wildtally.counting.duplicates import PIXEL_COLUMNS, contents_of, files_of
from wildtally.counting.moves import copy_count
from wildtally.counting.plan import CountPlan
from wildtally.datasets.catalog import STATED_COLUMNS, Listed, with_stated
from wildtally.imagery.formats import IMAGE_SUFFIXES
from wildtally.imagery.inventory import may_hold_pictures
from wildtally.inference.counter import Tally, fetched
from wildtally.inference.loading import load_counter
from wildtally.models.bundle import Bundle
from wildtally.progress import concerning, note
from wildtally.reports.passed_over import passed_over_text
from wildtally.seasons.archive import SurveyKey, list_surveys
from wildtally.seasons.ground import GROUND, record_ground
from wildtally.seasons.plan import FixedModel, Retraining, SeasonPlan, Survey
from wildtally.seasons.store import SURVEY_FILES, SeasonStore
from wildtally.storage import listing, paths
from wildtally.storage.digests import DigestMemo, digest_of
from wildtally.storage.files import copy_file, read_json, write_json
from wildtally.storage.leases import folder_lease
from wildtally.storage.ownership import drafting, publish
from wildtally.storage.paths import AnyPath
from wildtally.storage.uploads import Uploads
from wildtally.study.settings import Study

MODEL = "model"
_COPY = "the bytes of another image"


def plan_season(
    study: Study,
    bundle: Bundle,
    model_uri: str,
    store: SeasonStore,
    folder: Path,
    *,
    season: str,
    retraining: Retraining,
) -> SeasonPlan:
    """Fill `folder` with all that the shards need: the plan, the model and the image tables."""
    made_at, model = time.time(), FixedModel.of(bundle, model_uri)
    copytree(bundle.folder, folder / MODEL)
    uploads = Uploads(quiet_minutes=study.season.quiet_minutes, suffixes=IMAGE_SUFFIXES)
    store.read_summaries(model)
    surveys, sizes = [], {}
    archive = list_surveys(study, season=season)
    with DigestMemo() as memo:
        for index, (place, (images, passed_over)) in enumerate(archive.surveys.items()):
            files = files_of(images)
            present = [file for file in files if file.is_file()]
            # A table often arrives before the files that it names.
            table = [paths.as_path(study.surveys or "")] * (len(present) < len(files))
            waiting = uploads.why_unsettled([*files, *table])
            is_wanted = season in ("", place.season)
            survey = Survey(place=place, images=len(images), waiting=waiting)
            if (is_wanted and not waiting) or store.counts_at(place):
                every_file = set(images["image"])
                survey, images = _read(place, images, study, memo)
                copies = sorted(every_file - set(images["image"]))
                passed_over.extend({"path": copy, "reason": _COPY} for copy in copies)
                # Files that were only touched or copied again are not an upload.
                survey.waiting = "" if store.counts_of_same_files(survey) else waiting
            surveys.append(survey)
            counts = store.counts(survey, model)
            is_done = counts and store.summary(counts)["complete"]
            if is_wanted and not survey.waiting and not is_done:
                images.to_parquet(images_path(folder, index))
                write_json(images_path(folder, index).with_suffix(".json"), passed_over)
                sizes[index] = sum(file.stat().st_size for file in present)
    plan = SeasonPlan(
        study=study.name,
        made_at=made_at,
        model=model,
        combine=study.season.combine,
        overlap=study.overlap,
        season=season,
        retraining=retraining,
        surveys=surveys,
        shards=share_out(sizes, study.season.shards),
        include=study.season.include,
        availability=study.season.availability,
        unread=archive.unread,
        passed_over=passed_over_text(
            [one for one in archive.passed_over if may_hold_pictures(one["reason"])]
        ),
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


def _read(
    place: SurveyKey, listed: pd.DataFrame, study: Study, memo: DigestMemo
) -> tuple[Survey, pd.DataFrame]:
    listed = with_stated(listed, resolution=study.resolution)
    images = listed.assign(content=contents_of(listed, memo)).drop_duplicates("content")
    # What the user says of the files changes their count as their bytes do.
    stated = images["content"].str.cat(images[list(STATED_COLUMNS)], sep=" ").str.rstrip()
    survey = Survey(
        place=place,
        images=len(images),
        content=digest_of(sorted(stated), *[study.overlap] * (study.overlap != "find")),
        paths=digest_of(images[[*PIXEL_COLUMNS, "content"]].to_numpy().tolist()),
        copies=len(listed) - len(images),
    )
    return survey, images.reset_index(drop=True)


_FILES = "files.json"


def record_files(folder: Path, images: pd.DataFrame) -> None:
    write_json(folder / _FILES, images.set_index("content")[PIXEL_COLUMNS].to_dict("index"))


def _copy_moved(earlier: paths.AnyPath, draft: Path, listed: Listed, place: SurveyKey) -> None:
    """An audit stays where it was planned, and is found there."""
    before = read_json(earlier / _FILES)
    moves = {
        before[row["content"]][column]: row[column]
        for row in listed.images.to_dict("records")
        for column in PIXEL_COLUMNS
    }
    names = {column: name for column, name in place._asdict().items() if name}

    copy_count(earlier, draft, moves, names, listed.passed_over)
    if (earlier / GROUND).is_file():
        copy_file(earlier / GROUND, draft / GROUND)


def count_shard(planned: Path, shard: int, root: AnyPath) -> None:
    plan, bundle = SeasonPlan.load(planned), Bundle.load(planned / MODEL)
    at_start, sharing = SeasonStore(root), Counter(survey.content for survey in plan.surveys)
    for index in plan.shards[shard]:
        survey = plan.surveys[index]
        images = pd.read_parquet(table := images_path(planned, index))
        listed = Listed(images, read_json(table.with_suffix(".json")))
        with (
            concerning(str(survey.place)),
            folder_lease(root, "survey", survey.content, plan.model.key) as confirm,
            listing.snapshot(),
        ):
            store = SeasonStore(root, only=survey.place)
            earlier = store.counts(survey, plan.model)
            if earlier and not _would_gain(
                images, plan, bundle, store.summary(earlier)["failures"]
            ):
                continue
            # Another survey of the same files may have been counted since the start.
            everywhere = SeasonStore(root) if sharing[survey.content] > 1 else at_start
            with drafting(folder := store.new_counts(survey, plan.model)) as draft:
                if _count(survey, listed, plan, bundle, everywhere, draft):
                    record_files(draft, images)
                    publish(draft, folder, SURVEY_FILES, confirm)


def _would_gain(
    images: pd.DataFrame, season: SeasonPlan, bundle: Bundle, failures: list[dict[str, str]]
) -> bool:
    """Whether an image that failed can be counted now, as after a disk's passing fault."""
    if not failures:
        return False
    plan = CountPlan.of(images, counter := load_counter(bundle), season.overlap)
    failed = plan.images[images["image"].isin([failure["image"] for failure in failures])]
    results = counter.count(fetched(map(plan.target, failed.itertuples())))
    gains = any(isinstance(result, Tally) for result in results)
    note("an image that failed can be read now" if gains else "the images that failed still do")
    return gains


def _count(
    survey: Survey,
    listed: Listed,
    plan: SeasonPlan,
    bundle: Bundle,
    store: SeasonStore,
    draft: Path,
) -> bool:
    """False if the files are no longer those that the count would be kept under."""
    images, model = listed.images, plan.model
    if earlier := store.complete_counts(survey, model):
        _copy_moved(earlier, draft, listed, survey.place)
        note("these files were counted before, under another name")
        return True
    summary = count_images(
        bundle,
        images,
        draft,
        model_uri=model.uri,
        passed_over=listed.passed_over,
        overlap=plan.overlap,
    )
    record_ground(draft)
    with DigestMemo() as memo:
        if contents_of(images, memo) != images["content"].tolist():
            note("its files changed while they were counted, so it waits for the next run")
            return False
    note(f"{summary['images'] - summary['failed']:,} of {summary['images']:,} images counted")
    return True
