"""The crops that may be labelled. No two show the same ground, and held-out ones are drawn first.

Validation and test crops are set aside at random before any model has an opinion, so that what is
chosen for training can neither touch them nor bias what is left.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import shapely

from wildtally.datasets.dataset import SINGLE_CLASS, Dataset, Sample, SplitData
from wildtally.datasets.ground_truth import NO_CLICKS, known
from wildtally.datasets.inspection import FLAT, NOWHERE
from wildtally.datasets.shared_ground import camera_of
from wildtally.datasets.splits import FEW_SCENES
from wildtally.datasets.validation import link_groups, validate_study
from wildtally.errors import WildtallyError
from wildtally.flights.ground import on_ground
from wildtally.imagery.geo import Window, reproject
from wildtally.imagery.image import ImageFacts
from wildtally.review.clicks import Point
from wildtally.storage.digests import digest_of
from wildtally.study.base import Distance
from wildtally.study.settings import Study

# A dozen animals across fill a screen, and can be searched without zooming.
_RADII_ACROSS, _LEAST_SIDE_PX = 24, 256
_MOST_CROPS, _LEAST_OF_AN_IMAGE = 20_000, 16
_LEAST_GROUND_SHARE = 0.1
# Of a crop's side: a photo's place is known only roughly, and tiles on a map may share an edge.
_PHOTO_MARGIN, _MAP_MARGIN = 0.03, -0.005
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.15, 60


@dataclass(frozen=True)
class Survey:
    """A study's images, read and linked as `train` will read them."""

    images: pd.DataFrame
    """One for each picture. `is_free` where nothing that is linked to it has labels yet."""
    facts: Mapping[str, ImageFacts]
    classes: tuple[str, ...]
    """Of the labels that the study has already."""

    @classmethod
    def of(cls, study: Study) -> Self:
        if study.missing_labels == "empty":
            raise WildtallyError(
                "`missing_labels: empty` says that every image is labelled already: remove it"
            )
        validation = validate_study(study)
        if not (archive := validation.archive):
            raise WildtallyError("\n".join(validation.errors[:10]))
        images = archive.labelling.images
        has_labels = images["verified"] & (
            images["count"] >= 0 if study.labels else images["count"] == 0
        )
        images = link_groups(images.assign(count=0.0, verified=True), archive.facts)
        # Their splits are `train`'s to draw, and it may have drawn them.
        images["is_free"] = ~images["linked"].isin(images["linked"][has_labels])
        is_blank = images["picture"].str.startswith(FLAT) | (images["area"] == NOWHERE)
        images = images[~is_blank].drop_duplicates("picture")
        if not images["is_free"].any():
            raise WildtallyError(f"every image in {study.images} is labelled already, or blank")
        classes = tuple(sorted(set(archive.labelling.clicks["class"]) - {""}))
        return cls(in_order_of_luck(images, images["picture"], study.seed), archive.facts, classes)


def in_order_of_luck(rows: pd.DataFrame, names: Any, *seed: object) -> pd.DataFrame:
    """At random, but a row has the same luck however many others there are."""
    return rows.iloc[np.argsort([digest_of(*seed, name) for name in names])]


def crop_key(picture: str, window: Window) -> str:
    return " ".join(map(str, [picture, *astuple(window)]))


def window_of(key: str) -> Window:
    return Window(*map(int, key.split()[1:]))


def cut_windows(width: int, height: int, radius_px: float) -> list[Window]:
    """Crops of one size, an animal's length apart, so that none is cut into two of them.

    >>> cut_windows(500, 300, 25)
    [Window(col=0, row=0, width=500, height=300)]
    >>> [(window.col, window.right) for window in cut_windows(1200, 300, 25)]
    [(0, 575), (625, 1200)]
    """
    side_px, gap_px = max(_LEAST_SIDE_PX, _RADII_ACROSS * radius_px), 2 * math.ceil(radius_px)

    def spans(length: int) -> list[tuple[int, int]]:
        count = max(1, round(length / side_px))
        step = (length + gap_px) // count
        return [(number * step, step - gap_px) for number in range(count)]

    return [Window(x, y, wide, high) for y, high in spans(height) for x, wide in spans(width)]


@dataclass(frozen=True)
class Pool:
    study: Study
    survey: Survey
    crops: pd.DataFrame
    """By key, in random order: its image's columns, its own `area`, and the `unit` whose split
    it shares."""

    @classmethod
    def cut(cls, study: Study, survey: Survey, radius: Distance, *, first: Collection[str]) -> Self:
        """The crops with the keys in `first` are in it, whatever else shows their ground."""
        images = survey.images
        free = images[images["is_free"]]
        keys = [*_keys(free, radius, study.seed)]
        keys = [*dict.fromkeys([*first, *sorted(keys, key=lambda it: digest_of(study.seed, it))])]
        crops = pd.DataFrame({"key": keys, "picture": [key.split()[0] for key in keys]})
        crops = crops.merge(images, on="picture").set_index("key", drop=False).rename_axis(None)
        crops["area"] = [_area_of(crop) for crop in crops.itertuples()]
        crops = crops[crops["area"] != NOWHERE]
        labelled = images[~images["is_free"]]
        is_apart = _apart(pd.concat([labelled, crops]), survey.facts, len(labelled))
        crops = crops[is_apart[len(labelled) :] | crops.index.isin(list(first))]
        # As in `train`, a few large scenes are split by their ground, and many by the image.
        is_grouped = crops["linked"].isin(images["linked"][images["group"] != ""])
        is_whole = is_grouped | (free["linked"].nunique() >= FEW_SCENES)
        return cls(study, survey, crops.assign(unit=crops["linked"].where(is_whole, crops["key"])))

    def hold_out(
        self, splits: Mapping[str, str], has_data: Callable[[str], bool]
    ) -> dict[str, str]:
        """Add crops for validation and test to the `splits` that some have already."""
        crops, splits = self.crops, dict(splits)
        sizes, given = Counter(crops["unit"]), crops["split"]
        units = {crops.at[key, "unit"]: it for key, it in splits.items() if key in crops.index}
        room = _HELD_OUT_SHARE * len(crops)
        for split in ("test", "val"):
            is_given = (given == split).any()
            source = split if is_given else "" if (given == "").any() else "train"
            wanted = min(_MOST_HELD_OUT, math.inf if is_given else math.ceil(room))
            wanted -= list(splits.values()).count(split)
            taken = sum(sizes[unit] for unit, own in units.items() if own == split)
            for key, unit in crops["unit"][given == source].items():
                has_room = is_given or not taken or taken + sizes[unit] / 2 <= room
                is_open = units[unit] == split if unit in units else has_room
                if wanted > 0 and key not in splits and is_open and has_data(key):
                    taken += sizes[unit] * (unit not in units)
                    units[unit] = splits[key] = split
                    wanted -= 1
        if not ({"val", "test"} <= set(splits.values()) and len(self.for_training(splits))):
            raise WildtallyError(
                "there is too little ground to label: training, validation and test each need "
                f"some of their own, and {self.study.images} has {len(sizes)} separate pieces. Add "
                "images, or part them into more groups"
            )
        return splits

    def for_training(self, splits: Mapping[str, str]) -> pd.DataFrame:
        crops = self.crops
        held_out = crops.index.isin([key for key, split in splits.items() if split != "train"])
        is_apart = ~crops["unit"].isin(crops["unit"][held_out])
        return crops[is_apart & crops["split"].isin(["", "train"])]

    def samples(self, keys: Collection[str]) -> list[Sample]:
        return self.labelled(dict.fromkeys(keys, ()), SINGLE_CLASS).samples("train")

    def labelled(
        self, points: Mapping[str, Collection[Point]], classes: tuple[str, ...]
    ) -> SplitData:
        """These crops as training data."""
        crops = self.crops.loc[list(points)].reset_index(drop=True)
        rows = [(self.crops.at[key, "image"], *point) for key in points for point in points[key]]
        truth = pd.DataFrame(rows, columns=["image", "x", "y", "class"])
        clicks = truth.assign(observer="", size_px=np.nan)[NO_CLICKS.columns].astype(
            NO_CLICKS.dtypes
        )
        counts = [float(len(own)) for own in points.values()]
        table = crops.assign(group=crops["unit"], split="train", count=counts, weight=1.0)
        images = table.drop_duplicates("image").reset_index(drop=True)
        bands = self.survey.facts[self.crops["image"].iloc[0]].bands
        dataset = Dataset(self.study, images, clicks, clicks[truth.columns], bands, classes, ())
        return SplitData(dataset, table)


def _keys(images: pd.DataFrame, radius: Distance, seed: int) -> Iterator[str]:
    """A random share of each image's, where there would be too many."""
    left, each = _MOST_CROPS, max(_LEAST_OF_AN_IMAGE, _MOST_CROPS // len(images))
    for image in images.itertuples():
        windows = cut_windows(
            image.width, image.height, radius.in_pixels(known(image.resolution_m))
        )
        if image.area:
            is_inside = shapely.intersects(shapely.from_wkt(image.area), list(map(_box, windows)))
            windows = [windows[number] for number in np.flatnonzero(is_inside)]
        drawn = np.random.default_rng([seed, int(image.picture, 16)]).permutation(len(windows))
        yield from (crop_key(image.picture, windows[number]) for number in drawn[:each])
        if (left := left - len(drawn[:each])) <= 0:
            return


def _box(window: Window) -> Any:
    return shapely.box(window.col, window.row, window.right, window.bottom)


def _area_of(crop: Any) -> str:
    window = window_of(crop.key)
    if (window.width, window.height) == (crop.width, crop.height):
        return str(crop.area)
    box = _box(window)
    inside = box & shapely.from_wkt(crop.area) if crop.area else box
    return str(inside.wkt) if inside.area >= _LEAST_GROUND_SHARE * box.area else NOWHERE


def _apart(rows: pd.DataFrame, facts: Mapping[str, ImageFacts], fixed: int) -> np.ndarray:
    """Which rows show no ground that an earlier one keeps. The first `fixed` keep theirs."""
    crs = next((it.georeference.crs for it in facts.values() if it.georeference), "")
    spaces, grounds = zip(
        *(_ground(row, facts[row.image], crs) for row in rows.itertuples()), strict=True
    )
    is_kept, shapes = np.ones(len(rows), bool), np.array(grounds, object)
    for own in pd.Series(spaces).groupby(list(spaces)).indices.values():
        if len(own) > 1:
            tree = shapely.STRtree(shapes[own])
            for row in own:
                if is_kept[row]:
                    others = own[tree.query(shapes[row], "intersects")]
                    is_kept[others[others >= max(row + 1, fixed)]] = False
    return is_kept


def _ground(row: Any, facts: ImageFacts, crs: str) -> tuple[str, Any]:
    """The name of the plane that it lies on, and its outline there."""
    outline = (shapely.from_wkt(row.area) if row.area else _box(facts.extent)).convex_hull
    if row.camera:
        space, ground = f"flight {row.plane}", on_ground(outline, camera_of(row))
        return space, ground.buffer(_PHOTO_MARGIN * math.sqrt(ground.area), join_style="mitre")
    if place := facts.georeference:
        corners = reproject(
            place.to_map(shapely.get_coordinates(outline)), source=place.crs, target=crs
        )
        if np.isfinite(corners).all():
            ground = shapely.Polygon(corners)
            return "map", ground.buffer(_MAP_MARGIN * math.sqrt(ground.area))
    return row.picture, outline
