"""Images of which only some ground is labelled, in crops that may each have a split."""

import json
from collections.abc import Sequence

import pandas as pd
import shapely

from wildtally.datasets.dataset import CROPS, Dataset, PointIndex
from wildtally.datasets.inspection import NOWHERE
from wildtally.storage.digests import digest_of


def with_crops(images: pd.DataFrame, pieces: pd.DataFrame) -> pd.DataFrame:
    """Each image's `area` cut down to the pieces that were checked, and any `crops` with splits."""
    areas, crops = images["area"].copy(), pd.Series("", images.index, dtype="str")
    by_image = dict(iter(pieces.groupby("image")))
    for row, image in images[images["image"].isin(by_image)].iterrows():
        own, frame = by_image[image["image"]], shapely.box(0, 0, image["width"], image["height"])
        inside = [_within(area, image["area"], frame) for area in own["area"]]
        if "" not in inside:
            checked = shapely.union_all(shapely.from_wkt(inside))
            areas[row] = checked.wkt if checked.area >= 1 else NOWHERE
        if own["split"].any():
            # Ground that nobody drew at random is no fair sample to judge a model on.
            splits = own["split"].replace("", "train")
            crops[row] = json.dumps(
                [it for it in zip(inside, splits, strict=True) if it[0] != NOWHERE]
            )
    return images.assign(area=areas, **{CROPS: crops} if crops.any() else {})


def _within(area: str, outer: str, frame: shapely.Polygon) -> str:
    if not area:
        return outer
    inside = shapely.from_wkt(area) & (shapely.from_wkt(outer) if outer else frame)
    return str(inside.wkt) if inside.area >= 1 else NOWHERE


def in_crops(dataset: Dataset) -> pd.DataFrame:
    """The images, with a row for each crop in place of an image that has some.

    `crop` names one that is a part of its image. Crops are `linked` as their images are, unless
    a scene that is in no `group` has crops in several splits.
    """
    images = dataset.images
    if CROPS not in images:
        return images.assign(crop="")
    rows = images.assign(
        own=[json.loads(it) if it else [None] for it in images[CROPS]],
        has_crops=images[CROPS] != "",
    ).explode("own", ignore_index=True)
    index, has_crops = PointIndex(dataset.truth), rows.pop("has_crops")
    crops = rows[has_crops]
    areas: Sequence[str] = [area for area, _ in crops["own"]]
    drawn = pd.Series([split for _, split in crops["own"]], crops.index, dtype="str")
    rows.loc[has_crops, "area"] = areas
    rows.loc[has_crops, "split"] = drawn.mask(crops["split"].isin(["val", "test"]), crops["split"])
    rows.loc[has_crops, "count"] = [
        float(len(index.within(image, shapely.from_wkt(area or None))))
        for image, area in zip(crops["image"], areas, strict=True)
    ]
    names = [digest_of(*pair) for pair in rows[["picture", "area"]].to_numpy()]
    rows["crop"] = (
        pd.Series(names, dtype="str").radd("crop:").where(has_crops & (rows["area"] != ""), "")
    )

    linked = rows["linked"]
    is_free = (has_crops & (rows["group"] == "")).groupby(linked).transform("all")
    is_parted = is_free & (rows["split"].groupby(linked).transform("nunique") > 1)
    own_name = rows["crop"].where(rows["crop"] != "", "~" + rows["picture"])
    return rows.drop(columns=["own", CROPS]).assign(linked=linked.mask(is_parted, own_name))
