"""Counting a shard: each of its surveys becomes a count folder, once."""

from collections import Counter
from pathlib import Path

import pandas as pd

from wildtally.inference.counter import Tally, fetched
from wildtally.inference.loading import load_counter
from wildtally.models.bundle import Bundle
from wildtally.progress import concerning, note
from wildtally.storage import listings
from wildtally.storage.digests import DigestMemo
from wildtally.storage.drafts import drafting, move_into
from wildtally.storage.leases import shared_lease
from wildtally.storage.places import Place
from wildtally.storage.results import SUMMARY
from wildtally.surveys.counts.contents import contents_of
from wildtally.surveys.counts.counting import count_images, target_of
from wildtally.surveys.seasons.moving import copy_counts, record_files
from wildtally.surveys.seasons.plan import FixedModel, Plan, Survey
from wildtally.surveys.seasons.planning import MODEL, images_path
from wildtally.surveys.seasons.shelf import Shelf


def count_shard(planned: Path, shard: int, root: Place) -> None:
    plan, bundle = Plan.load(planned), Bundle.load(planned / MODEL)
    at_start, sharing = Shelf(root), Counter(survey.content for survey in plan.surveys)
    for index in plan.shards[shard]:
        survey = plan.surveys[index]
        images = pd.read_parquet(images_path(planned, index))
        with (
            concerning(str(survey.place)),
            shared_lease("survey", survey.content, plan.model.key, on=root) as confirm,
        ):
            listings.forget()
            shelf = Shelf(root, only=survey.place)
            earlier = shelf.counts(survey, plan.model)
            if earlier and not _would_gain(images, bundle, shelf.summary(earlier)["failures"]):
                continue
            # Another survey of the same files may have been counted since the start.
            everywhere = Shelf(root) if sharing[survey.content] > 1 else at_start
            with drafting(folder := shelf.new_counts(survey, plan.model)) as draft:
                if _count(survey, images, plan.model, bundle, everywhere, draft):
                    record_files(draft, images)
                    confirm()
                    move_into(folder, draft, last=[SUMMARY])


def _would_gain(images: pd.DataFrame, bundle: Bundle, failures: list[dict[str, str]]) -> bool:
    """Whether an image that failed can be counted now, as after a disk's passing fault."""
    if not failures:
        return False
    failed = images[images["image"].isin([failure["image"] for failure in failures])]
    results = load_counter(bundle).count(fetched(map(target_of, failed.itertuples())))
    gains = any(isinstance(result, Tally) for result in results)
    note("an image that failed can be read now" if gains else "the images that failed still do")
    return gains


def _count(
    survey: Survey,
    images: pd.DataFrame,
    model: FixedModel,
    bundle: Bundle,
    shelf: Shelf,
    draft: Path,
) -> bool:
    """False if the files are no longer those that the count would be kept under."""
    if earlier := shelf.complete_counts(survey, model):
        copy_counts(earlier, draft, images, survey.place)
        note("these files were counted before, under another name")
        return True
    summary = count_images(bundle, images, draft, model_uri=model.uri)
    with DigestMemo() as memo:
        if contents_of(images, memo) != images["content"].tolist():
            note("its files changed while they were counted, so it waits for the next run")
            return False
    note(f"{summary['images'] - summary['failed']:,} of {summary['images']:,} images counted")
    return True
