"""From a study to a dataset that is safe to train on, or to the reasons why there is none."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from wildtally.datasets.catalog import read_catalog
from wildtally.datasets.dataset import SINGLE_CLASS, Dataset
from wildtally.datasets.expectations import check_images, located
from wildtally.datasets.grouping import link_groups
from wildtally.datasets.inspection import NOWHERE, Inspection, inspect_images
from wildtally.datasets.labelling import Labelling, label_images
from wildtally.datasets.recounts import with_recounts
from wildtally.errors import StoreError, WildtallyError
from wildtally.imagery.image import ImageFacts
from wildtally.storage.copies import original
from wildtally.study.distance import Distance
from wildtally.study.settings import Study

MAX_CLASSES = 100


@dataclass(frozen=True)
class Archive:
    """Every image of a study, verified or not."""

    labelling: Labelling
    facts: dict[str, ImageFacts]
    stated_counts: pd.Series
    """The image table's, which a detector cannot learn from."""


@dataclass(frozen=True)
class Validation:
    errors: tuple[str, ...]
    dataset: Dataset | None = None
    archive: Archive | None = None


def validate_study(study: Study) -> Validation:
    archive = None
    try:
        catalog = read_catalog(study.images, study.columns)
        inspections = inspect_images(catalog, study.bands)
        images = catalog.join(pd.DataFrame(map(_columns, inspections)))
        if errors := check_images(images):
            return Validation(tuple(errors))
        archive = _label(study, images, inspections)
        return Validation((), _assemble(study, archive), archive)
    except StoreError:
        raise
    except WildtallyError as error:
        return Validation((str(error),), archive=archive)


def _columns(inspection: Inspection) -> dict[str, object]:
    facts = inspection.facts
    return {
        "problem": inspection.problem,
        "picture": inspection.picture,
        "area": inspection.area,
        "width": facts.width if facts else 0,
        "height": facts.height if facts else 0,
        "bands": ", ".join(facts.bands) if facts else "",
        "dtype": facts.dtype if facts else "",
        "resolution_m": facts.georeference.resolution_m if facts and facts.georeference else np.nan,
    }


def _label(study: Study, images: pd.DataFrame, inspections: list[Inspection]) -> Archive:
    facts = {
        image: inspection.facts
        for image, inspection in zip(images["image"], inspections, strict=True)
        if inspection.facts
    }
    _require_scale(study, images)
    labelling = with_recounts(study, label_images(study, images, facts))
    linked = replace(labelling, images=link_groups(labelling.images, facts))
    return Archive(linked, facts, images["count"])


def _assemble(study: Study, archive: Archive) -> Dataset:
    labelling, facts = archive.labelling, archive.facts
    images, warnings = labelling.images, list(labelling.warnings)

    outside = images["area"] == NOWHERE
    unlabelled = images["count"].isna() & ~outside
    unverified = ~images["verified"] & ~outside & ~unlabelled
    for left_out, why in [
        (outside, "lie outside their mask or labelled area"),
        (unlabelled, "have no labels (give a count of 0 to an image that is empty)"),
        (unverified, "are not verified"),
    ]:
        if left_out.any():
            example = images["image"][left_out].iloc[0]
            warnings.append(f"{left_out.sum()} images {why} and are left out, such as {example}")
    images = images[~(outside | unlabelled | unverified)]
    if images.empty:
        raise WildtallyError(
            f"no image in {study.images} has verified labels: give it a `count` column, "
            "or give the study `labels`. For counts that are not verified, run `wildtally refine`"
        )
    if not images["count"].any():
        raise WildtallyError("every labelled image is empty, so there is nothing to learn")
    # Of two counts of one picture the higher is kept, since animals are missed more than invented.
    ranked = images.sort_values("image", key=lambda names: names.map(original), kind="stable")
    ranked = ranked.sort_values("count", ascending=False, kind="stable")
    warnings += _describe_duplicates(ranked)
    images = ranked.drop_duplicates("picture").sort_index().reset_index(drop=True)

    clicks, truth = (
        points[points["image"].isin(images["image"])].reset_index(drop=True)
        for points in (labelling.clicks, labelling.truth)
    )
    bands = facts[images["image"][0]].bands
    if study.water_index is not None and not {"green", "nir"} <= set(bands):
        raise WildtallyError(f"`water_index` needs green and nir among the bands {list(bands)}")
    images = images.drop(columns=["problem", "bands", "verified", "mask", "labelled_area"])
    return Dataset(study, images, clicks, truth, bands, _classes(clicks), tuple(warnings))


def _require_scale(study: Study, images: pd.DataFrame) -> None:
    plain = images[images["resolution_m"].isna()]
    for key, distance in [("match_radius", study.match_radius), ("snap", study.snap)]:
        if len(plain) and distance and Distance.parse(distance).unit == "m":
            message = (
                f"{plain['image'].iloc[0]} is not georeferenced, so `{key}: {distance}` means "
                "nothing in it: give it in pixels, such as '20 px'"
            )
            raise WildtallyError(located(plain["origin"].iloc[0], message))


def _describe_duplicates(images: pd.DataFrame) -> list[str]:
    first = images.groupby("picture")[["image", "count"]].transform("first")
    messages = []
    for index, copy in images[images.duplicated("picture")].sort_index().iterrows():
        kept = first.loc[index]
        message = f"{copy['image']} is the same picture as {kept['image']}, and is merged into it"
        if copy["count"] != kept["count"]:
            message += f"; its count of {copy['count']:g} gives way to the higher {kept['count']:g}"
        messages.append(located(copy["origin"], message))
    return messages


def _classes(clicks: pd.DataFrame) -> tuple[str, ...]:
    names = sorted(clicks["class"].unique())
    if len(names) > MAX_CLASSES:
        raise WildtallyError(f"the labels have {len(names)} classes; the most is {MAX_CLASSES}")
    return tuple(name for name in names if name) or SINGLE_CLASS
