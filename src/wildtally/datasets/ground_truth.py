"""Ties point labels to images: who looked where, the ground truth, and each image's count."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from wildtally.errors import WildtallyError
from wildtally.imagery.files import open_image
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.imagery.questions import Question
from wildtally.labels.consensus import RECOUNTER, can_decide, ground_truth, is_vote
from wildtally.labels.marks import PLACE_COLUMNS
from wildtally.labels.snapping import snap
from wildtally.storage.copies import original
from wildtally.storage.digests import DigestMemo
from wildtally.storage.prefetch import fetched_ahead
from wildtally.study.base import Distance
from wildtally.study.settings import Study

NO_CLICKS = pd.DataFrame(columns=["image", "x", "y", "observer", "class", "size_px"]).astype(
    {"image": "str", "x": float, "y": float, "observer": "str", "class": "str", "size_px": float}
)
_TRUTH_COLUMNS = ["image", "x", "y", "class"]


@dataclass(frozen=True)
class Labelling:
    images: pd.DataFrame
    """With `observers`, and a `count` that is NaN where the image is unlabelled."""
    clicks: pd.DataFrame
    truth: pd.DataFrame
    warnings: list[str]


def label_images(study: Study, images: pd.DataFrame, facts: Mapping[str, ImageFacts]) -> Labelling:
    # Its readers load GDAL, which training from labels that are already read can do without.
    from wildtally.datasets.crops import with_crops
    from wildtally.labels.points import LabelledImage, read_labels

    if not study.labels:
        nobody = images.assign(observers=[[] for _ in range(len(images))])
        return Labelling(nobody, NO_CLICKS, NO_CLICKS[_TRUTH_COLUMNS], [])

    places = images.drop_duplicates("image")[["image", *PLACE_COLUMNS]].itertuples(index=False)
    labels = read_labels(
        study.labels, [LabelledImage(image, facts[image], *place) for image, *place in places]
    )
    observers = labels.looked.groupby("image")["observer"].agg(sorted).to_dict()
    _check_rules(study, set(labels.looked["observer"]))
    clicks, warnings = labels.points.reset_index(drop=True), list(labels.warnings)
    images = with_crops(images, labels.pieces)
    by_image = images.drop_duplicates("image").set_index("image")

    inside = inside_areas(clicks, by_image["area"])
    if not inside.all():
        warnings.append(f"{(~inside).sum()} points outside a mask or labelled area are left out")
    clicks = clicks[inside].reset_index(drop=True)
    if study.snap:
        clicks = snapped(study, clicks, by_image)
    truth = consensus(study, study.ground_truth, clicks, observers, by_image["resolution_m"])

    looked_at = [observers.get(name, []) for name in images["image"]]
    decided = np.array([can_decide(study.ground_truth, names) for names in looked_at])
    if not decided.all():
        warnings.append(
            f"{(~decided).sum()} images lack the observers that `ground_truth: "
            f"{study.ground_truth}` needs, such as {images['image'][~decided].iloc[0]}"
        )
    marked = images["image"].isin({*clicks["image"], *labels.found_empty})
    if study.missing_labels == "empty":
        marked |= images["count"].isna()
    from_points = images["image"].map(truth["image"].value_counts()).fillna(0).astype(float)
    # A count alone cannot teach a detector where the animals are.
    stated = images["count"].mask((images["count"] > 0) & study.rules.finds_points)
    count = from_points.where(marked & decided, stated)

    differs = images[marked & decided & images["count"].notna() & (images["count"] != count)]
    warnings += [
        f"{row['image']} has a count of {row['count']:g} and {from_points[index]:g} points: "
        "the points are used"
        for index, row in differs.iterrows()
    ]
    labelled = images.assign(count=count, observers=looked_at)
    return Labelling(labelled, clicks, truth[_TRUTH_COLUMNS], warnings)


def consensus(
    study: Study,
    rule: str,
    clicks: pd.DataFrame,
    observers: Mapping[str, list[str]],
    resolutions_m: pd.Series,
) -> pd.DataFrame:
    """The points that `rule` keeps in each image: image, x, y, class, share."""
    columns = [*_TRUTH_COLUMNS, "share"]
    clicks = clicks[clicks["image"].isin([i for i in observers if can_decide(rule, observers[i])])]
    if not is_vote(rule):
        return clicks[clicks["observer"].isin([rule, RECOUNTER])].assign(share=1.0)[columns]
    # A lone observer is the whole of the vote.
    alone = clicks["image"].map({image: len(names) == 1 for image, names in observers.items()})
    parts = [clicks[alone.astype(bool)].assign(share=1.0)[columns]]
    voted_on = clicks[~alone.astype(bool)].groupby("image")
    # The order is part of the data's digest, which an upload must not change.
    for image, points in sorted(voted_on, key=lambda pair: original(pair[0])):
        if not study.match_radius:
            raise WildtallyError("several observers' points need a `match_radius` to be compared")
        radius_px = study.radius_px(known(resolutions_m[image]))
        agreed = ground_truth(points, observers[image], rule, radius_px)
        parts.append(agreed.assign(image=image)[columns])
    return pd.concat(parts, ignore_index=True).astype(parts[0].dtypes)


def known(resolution_m: float) -> float | None:
    return None if np.isnan(resolution_m) else float(resolution_m)


def _check_rules(study: Study, observers: set[str]) -> None:
    for key, rule, extras in [
        ("ground_truth", study.ground_truth, []),
        ("training.labels", study.training.labels, ["mixed", "soft"]),
    ]:
        names = [*extras, *sorted(observers - {""})]
        if rule is not None and rule not in names and (rule == "soft" or not is_vote(rule)):
            choices = ", ".join(["majority", "union", "intersection", "at_least_K", *names])
            raise WildtallyError(f"`{key}` is {rule!r}; it can be {choices}")


def inside_areas(clicks: pd.DataFrame, areas: pd.Series) -> pd.Series:
    inside = pd.Series(True, index=clicks.index)
    for image, points in clicks[clicks["image"].map(areas) != ""].groupby("image"):
        area = shapely.from_wkt(areas[image])
        inside[points.index] = shapely.intersects_xy(area, points["x"], points["y"])
    return inside


def snapped(study: Study, clicks: pd.DataFrame, images: pd.DataFrame) -> pd.DataFrame:
    moved, groups = clicks.copy(), clicks.groupby("image")
    asked = ((own.index, _snapping(study, path, own, images.loc[path])) for path, own in groups)
    with DigestMemo() as memo:
        for rows, question in fetched_ahead(asked, lambda pair: pair[1].to_fetch(memo)):
            moved.loc[rows, ["x", "y"]] = np.array(question.answer(memo))
    return moved


def _snapping(
    study: Study, path: str, points: pd.DataFrame, row: pd.Series
) -> Question[list[list[float]]]:
    radius_px = Distance.parse(str(study.snap)).in_pixels(known(row["resolution_m"]))
    xy = points[["x", "y"]].to_numpy()

    def work() -> list[list[float]]:
        with open_image(ImageFiles(path, row["pan"] or None), declared=study.bands) as image:
            return list(snap(image, xy, radius_px=radius_px).tolist())

    paths = [name for name in (path, row["pan"]) if name]
    topic = {"snapped": study.bands, "radius_px": radius_px}
    return Question(paths, topic, work, list[list[float]], given=xy.tolist())
