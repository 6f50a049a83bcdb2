"""From a study to a dataset that is safe to train on, or to the reasons why there is none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wildtally.datasets.catalog import as_catalog, list_source, with_stated
from wildtally.datasets.dataset import SINGLE_CLASS, Dataset
from wildtally.datasets.ground_truth import Labelling, label_images
from wildtally.datasets.inspection import FLAT, NOWHERE, Inspection, inspect_images
from wildtally.datasets.recounts import with_recounts
from wildtally.datasets.shared_ground import with_cameras
from wildtally.errors import StoreError, WildtallyError
from wildtally.imagery.image import ImageFacts
from wildtally.imagery.masks import footprint
from wildtally.labels.sources import without_dot_masks
from wildtally.results import PassedOver
from wildtally.storage.copies import original
from wildtally.study.base import Distance
from wildtally.study.settings import Study

MAX_COUNT = 10_000_000


def check_images(images: pd.DataFrame) -> list[str]:
    """A message for each row and expectation that it fails."""
    # It takes seconds to load, which the steps that only read a validation's result are spared.
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    readable = images[images["problem"] == ""]
    usual_bands = readable["bands"].mode().get(0, "")
    usual_dtype = readable["dtype"].mode().get(0, "")
    spelt = images["site"].groupby(images["site"].str.casefold()).transform("first")
    facts = images.assign(
        fraction=images["count"] % 1,
        bands=readable["bands"],
        dtype=readable["dtype"],
        picture_clash=_clashes(readable[~is_void(readable)], "picture"),
        site_spelt=spelt.where(spelt != images["site"]),
        group_clash=_clashes(images[images["group"] != ""], "group"),
    )
    between = gx.expectations.ExpectColumnValuesToBeBetween
    among = gx.expectations.ExpectColumnValuesToBeInSet
    absent = gx.expectations.ExpectColumnValuesToBeNull
    suite = [
        (among(column="problem", value_set=[""]), "{problem}"),
        (between(column="count", min_value=0), "the count of {image} is negative ({count:g})"),
        (
            between(column="count", max_value=MAX_COUNT),
            "the count of {image} is too high ({count:g})",
        ),
        (between(column="fraction", max_value=0), "the count of {image} is not whole ({count:g})"),
        (
            among(column="bands", value_set=[usual_bands]),
            "{image} has the bands {bands}, and most images have {usual_bands}",
        ),
        (
            among(column="dtype", value_set=[usual_dtype]),
            "{image} holds {dtype} values, and most images hold {usual_dtype}",
        ),
        (
            absent(column="site_spelt"),
            "the site {site!r} is {site_spelt!r} above: spell it one way",
        ),
        (
            absent(column="picture_clash"),
            "{image} ({split}) is the same picture as {picture_clash}",
        ),
        (
            absent(column="group_clash"),
            "{image} ({split}) shares the group {group!r} with {group_clash}",
        ),
    ]
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("study").add_dataframe_asset("images")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": facts})

    failures = []
    for expectation, message in suite:
        outcome = batch.validate(expectation, result_format="COMPLETE")
        for row in outcome.result["unexpected_index_list"]:
            values = facts.loc[row].to_dict()
            text = message.format(**values, usual_bands=usual_bands, usual_dtype=usual_dtype)
            failures.append((row, located(values["origin"], text)))
    return [text for _, text in sorted(failures)]


def is_void(images: pd.DataFrame) -> pd.Series:
    """Flat, empty tiles are alike without being views of one place."""
    return images["picture"].str.startswith(FLAT) & ~(images["count"] > 0)


def _clashes(images: pd.DataFrame, key: str) -> pd.Series:
    """For a row whose split is not that of the first row with its `key`, that first row."""
    chosen = images[images["split"] != ""]
    first = chosen.groupby(key)[["image", "split", "origin"]].transform("first")
    where = first["origin"].where(first["origin"] == "", "; " + first["origin"])
    described = first["image"] + " (" + first["split"] + where + ")"
    return described[first["split"] != chosen["split"]]


def located(origin: str, message: str) -> str:
    return f"{origin}: {message}" if origin else message


# Tiles that are cut with a small overlap would otherwise chain into one group.
_SAME_GROUND_SHARE = 0.3


def link_groups(images: pd.DataFrame, facts: Mapping[str, ImageFacts]) -> pd.DataFrame:
    """Add `linked`, a name shared by images that must not be parted, and spread `split` over it."""
    position = pd.Series(np.arange(len(images)), index=images.index)
    named = images["group"] != ""
    pairs = [
        [position[keys.index], position[keys.index].groupby(keys).transform("first")]
        for keys in (images["picture"][~is_void(images)], images["group"][named].str.casefold())
    ]
    # An image that is not used, such as the mosaic that the tiles came from, links nothing.
    used = np.flatnonzero(images["count"].notna() & images["verified"])
    ground = used[same_ground([facts[image] for image in images["image"].iloc[used]])]
    # Where the user has placed both images, such as two seasons of one site, that choice stands.
    placed = (images["split"] != "").to_numpy()
    pairs.append(list(ground[:, ~placed[ground].all(axis=0)]))
    ends = np.concatenate([np.array(pair, dtype=np.int64) for pair in pairs], axis=1)
    links = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(images), len(images)))
    component = pd.Series(connected_components(links, directed=False)[1], index=images.index)

    chosen = images["split"].where(placed).groupby(component)
    if (torn := chosen.transform("nunique") > 1).any():
        names = images["image"][placed & (component == component[torn].iloc[0])]
        raise WildtallyError(
            f"{', '.join(names[:5])} are in different splits, but are linked by shared groups, "
            "pictures or ground"
        )
    name = images["group"].where(named, "~" + images["picture"])
    return images.assign(
        linked=name.groupby(component).transform("min"), split=chosen.transform("first").fillna("")
    )


def same_ground(facts: list[ImageFacts]) -> NDArray[np.int64]:
    """Pairs of positions, as a (2, n) array."""
    crs = next((image.georeference.crs for image in facts if image.georeference), "")
    footprints = np.array([footprint(image, crs) for image in facts], object)
    pairs: NDArray[np.int64] = shapely.STRtree(footprints).query(footprints, "intersects")
    one, other = footprints[pairs]
    shared = shapely.area(shapely.intersection(one, other))
    smaller = np.minimum(shapely.area(one), shapely.area(other))
    same: NDArray[np.bool_] = shared > _SAME_GROUND_SHARE * smaller
    return pairs[:, same]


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
    passed_over: Sequence[PassedOver] = ()


def validate_study(study: Study) -> Validation:
    archive, passed_over = None, list[PassedOver]()
    try:
        listed, passed_over = list_source(study.images, study.columns)
        refusals = [refusal for refusal in listed["refusal"] if refusal]
        if len(refusals) == len(listed):
            return Validation(tuple(refusals), passed_over=passed_over)
        listed = with_stated(listed, resolution=study.resolution)
        catalog = as_catalog(study.images, listed[listed["refusal"] == ""])
        catalog = without_dot_masks(catalog, study.labels)
        inspections = inspect_images(catalog, study.bands)
        images = catalog.join(pd.DataFrame(map(_columns, inspections)))
        if errors := refusals + check_images(images):
            return Validation(tuple(errors), passed_over=passed_over)
        archive = _label(study, images, inspections)
        return Validation((), _assemble(study, archive), archive, passed_over)
    except StoreError:
        raise
    except WildtallyError as error:
        return Validation((str(error),), archive=archive, passed_over=passed_over)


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
        "is_scene": bool(facts and (facts.georeference or facts.rough_place)),
        "scene_m": facts.georeference.resolution_m if facts and facts.georeference else np.nan,
        "pixel_aspect": facts.georeference.aspect if facts and facts.georeference else 1.0,
    }


def _label(study: Study, images: pd.DataFrame, inspections: list[Inspection]) -> Archive:
    facts = {
        image: inspection.facts
        for image, inspection in zip(images["image"], inspections, strict=True)
        if inspection.facts
    }
    images = with_cameras(study, images)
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
                "nothing in it: give it in pixels, such as '20 px', or give the `resolution`"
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
