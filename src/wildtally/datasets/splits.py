"""Giving every image or block a split, and keeping the splits that were given before.

A few large scenes are cut into blocks on the map, with a gap between different splits. The grid is
fixed to the ground, in the scene's UTM zone, so a place keeps its block every season.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from pydantic import BaseModel

from wildtally.datasets.crops import in_crops
from wildtally.datasets.dataset import CROPS, Dataset, PointIndex, SplitData
from wildtally.datasets.ground_truth import known
from wildtally.datasets.shared_ground import in_stretches, keep_apart
from wildtally.errors import WildtallyError
from wildtally.imagery.files import read_facts
from wildtally.imagery.geo import reproject, utm_zone
from wildtally.imagery.image import ImageFiles
from wildtally.progress import note
from wildtally.storage.copies import original
from wildtally.storage.digests import digest_of
from wildtally.study.settings import Splitting

FEW_SCENES = 20
_LARGE_PX = 512
_WANTED_BLOCKS = 60
_BLOCK_RANGE_PX = (160, 1024)
_GAP_SHARE = 0.04


@dataclass(frozen=True)
class BlockSize:
    side_px: float
    side_m: float | None


def choose_block_size(images: pd.DataFrame, radius_px: float) -> BlockSize | None:
    """None if there are enough images to split by image, or they are too small to cut."""
    areas = [
        shapely.from_wkt(area).area if area else width * height
        for area, width, height in images[["area", "width", "height"]].itertuples(index=False)
    ]
    large = (images["width"] * images["height"]).max() >= _LARGE_PX**2
    if images["linked"].nunique() >= FEW_SCENES or not large:
        return None
    side_px = float(np.clip(math.sqrt(sum(areas) / _WANTED_BLOCKS), *_BLOCK_RANGE_PX))
    side_px = round(max(side_px, radius_px / _GAP_SHARE))
    resolution_m = images["resolution_m"].median()
    return BlockSize(side_px, None if np.isnan(resolution_m) else side_px * float(resolution_m))


def cut_blocks(images: pd.DataFrame, size: BlockSize) -> pd.DataFrame:
    """A row for each block: its image's columns, `grid`, `i`, `j`, `key`, `cell` and `area`."""
    blocks = []
    for _, image in images.iterrows():
        frame = shapely.box(0, 0, image["width"], image["height"])
        whole = shapely.from_wkt(image["area"]) & frame if image["area"] else frame
        grid, (first_i, first_j), corners = _grid(image, size)
        for i, j in product(range(corners.shape[0] - 1), range(corners.shape[1] - 1)):
            cell = shapely.Polygon(corners[[i, i + 1, i + 1, i], [j, j, j + 1, j + 1]])
            if (area := cell & whole).area >= 1:
                place = {"grid": grid, "i": first_i + i, "j": first_j + j}
                key = ":".join(map(str, ["block", *place.values()]))
                blocks.append({**image, **place, "key": key, "cell": cell, "area": area.wkt})
    return pd.DataFrame(blocks)


def _grid(image: pd.Series, size: BlockSize) -> tuple[str, NDArray[np.int64], NDArray[np.float64]]:
    """The grid's name, its first block, and the pixel positions of its corners over the image."""
    frame = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * [image["width"], image["height"]]
    place = read_facts(ImageFiles(image["image"], image["pan"] or None)).georeference
    if not (place and size.side_m):
        first, corners = _corners(frame / size.side_px)
        return image["picture"], first, corners * size.side_px

    outline = place.to_map(frame)
    centre = outline.mean(axis=0, keepdims=True)
    zone = utm_zone(*reproject(centre, source=place.crs, target="EPSG:4326")[0])
    first, corners = _corners(reproject(outline, source=place.crs, target=zone) / size.side_m)
    on_map = reproject(corners.reshape(-1, 2) * size.side_m, source=zone, target=place.crs)
    return zone, first, place.to_pixels(on_map).reshape(corners.shape)


def _corners(frame: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    low, high = np.floor(frame.min(axis=0)).astype(np.int64), np.ceil(frame.max(axis=0))
    steps = [np.arange(start, stop + 1) for start, stop in zip(low, high, strict=True)]
    return low, np.stack(np.meshgrid(*steps, indexing="ij"), axis=-1)


def part_blocks(blocks: pd.DataFrame) -> pd.Series:
    """Each block's area, less a strip along every neighbour that is in another split.

    A neighbour may belong to the next scene, or to another season's. Scenes that stay `whole`
    are the user's own division, and are left as they are.
    """
    splits = blocks[~blocks["whole"]].groupby(["grid", "i", "j"])["split"].agg(set).to_dict()
    areas = []
    for block in blocks.itertuples():
        area = shapely.from_wkt(block.area)
        corners = shapely.get_coordinates(block.cell)
        steps = corners[[1, 3]] - corners[0]
        gap_px = _GAP_SHARE * math.sqrt(block.cell.area)
        for di, dj in () if block.whole else product((-1, 0, 1), repeat=2):
            if splits.get((block.grid, block.i + di, block.j + dj), set()) - {block.split}:
                neighbour = shapely.Polygon(corners + (di, dj) @ steps)
                area -= neighbour.buffer(gap_px, join_style="mitre")
        areas.append(area.wkt if area.area >= 1 else None)
    return pd.Series(areas, index=blocks.index)


class Ledger(BaseModel):
    """Splits by picture and by block.

    Also by path, so that a photo that is exported again keeps its split, and by group, so that a
    group keeps its own when its images are replaced.
    """

    format: int = 1
    block_size: BlockSize | None = None
    splits: dict[str, str] = {}
    parted: list[str] = []
    """Pictures that were drawn when their overlap with others was known."""

    def recall(self, samples: pd.DataFrame) -> pd.Series:
        """Each sample's earlier split; blank if it is new."""
        names = [samples["picture"], _paths(samples), samples["key"], _group_names(samples)]
        picture, path, key, group = (name.map(self.splits).astype("str") for name in names)
        own = picture.fillna(path).fillna(key)
        # Groups may have been renumbered, so a name counts only if no member is known.
        is_known = own.notna().groupby(samples["group"]).transform("any")
        return own.fillna(group.mask(is_known)).fillna("")

    def extended(self, samples: pd.DataFrame, block_size: BlockSize | None) -> "Ledger":
        whole = samples[samples["whole"]]
        # New scenes of the ground under a whole scene follow it, unless that ground is spoken for.
        splits = dict(zip(whole["key"], whole["split"], strict=True)) | self.splits
        blocks = samples[~samples["whole"]]
        splits.update(zip(blocks["key"], blocks["split"], strict=True))
        for names in (whole["picture"], _paths(whole), _group_names(whole)):
            splits.update(zip(names, whole["split"], strict=True))
        parted = {*self.parted, *samples["picture"][~samples["fixed"] & _overlaps(samples).any()]}
        return Ledger(
            block_size=block_size or self.block_size, splits=splits, parted=sorted(parted)
        )


def _overlaps(samples: pd.DataFrame) -> pd.Series:
    return samples.reindex(columns=["plane"])["plane"].notna()


def _paths(samples: pd.DataFrame) -> pd.Series:
    return samples["image"].map(original)


def _group_names(samples: pd.DataFrame) -> pd.Series:
    return "group:" + samples["group"]


# Training must still see the rare high counts.
_MOST_OF_A_BIN = 1 / 3


def count_bins(counts: pd.Series, bins: int) -> pd.Series:
    """Bins of equal width from 0 to the highest count.

    >>> count_bins(pd.Series([0, 4, 5, 9]), 2).tolist()
    [0, 0, 1, 1]
    """
    return (counts * bins // (counts.max() + 1)).astype(int)


def draw_splits(
    samples: pd.DataFrame, settings: Splitting, *, seed: int, held_out: Collection[str]
) -> pd.Series:
    """Fill in the blanks of `samples.split`, a whole `group` at a time.

    Groups are drawn for the splits in `held_out`, and the rest train.
    """
    groups = samples.groupby("group").agg(
        size=("count", "size"), count=("count", "mean"), split=("split", "first")
    )
    groups["bin"] = count_bins(groups["count"], settings.bins)
    # Ordering by a digest gives a group the same luck however many others there are.
    groups = groups.loc[sorted(groups.index, key=lambda name: digest_of(seed, name))]
    was_free = groups["split"] == ""
    # Empty groups stand apart, or a sparse survey could be tested on no animals at all.
    strata = groups["bin"].where(groups["count"] > 0, -1)

    if "test" in held_out and settings.test == "equal":
        sizes = groups.groupby("bin")["size"].sum()
        _draw(groups, groups["bin"], "test", _equal_quotas(sizes, settings))
    elif "test" in held_out:
        _draw(groups, strata, "test", groups["size"].groupby(strata).sum() * settings.test_share)
    if "val" in held_out:
        rest = groups["size"].where(groups["split"] != "test", 0)
        _draw(groups, strata, "val", rest.groupby(strata).sum() * settings.val_share)
    groups["split"] = groups["split"].replace("", "train")

    for split in ["train", *sorted(held_out, reverse=True)]:
        if not (groups["split"] == split).any():
            shared = groups["split"].duplicated(keep=False)
            spare = groups[was_free & shared].sort_values(["size", "count"], kind="stable")
            groups.loc[spare.index[len(spare) // 2 :][:1], "split"] = split
    return samples["group"].map(groups["split"])


def _equal_quotas(sizes: pd.Series, settings: Splitting) -> pd.Series:
    """The same number from each bin; what thin bins cannot give, the others make up."""
    if settings.test_per_bin:
        return (sizes // 2).clip(upper=settings.test_per_bin)
    room = np.floor(sizes * _MOST_OF_A_BIN)
    wanted = min(settings.test_share * sizes.sum(), room.sum())
    each = next(n for n in range(int(room.max()) + 1) if room.clip(upper=n).sum() >= wanted)
    return room.clip(upper=each)


def _draw(groups: pd.DataFrame, strata: pd.Series, split: str, quotas: pd.Series) -> None:
    """Take free groups until each stratum has its quota, carrying rounding to the next one."""
    have = groups["size"].where(groups["split"] == split, 0).groupby(strata).sum()
    owed, drawn = 0.0, []
    for stratum in sorted(quotas.index, reverse=True):
        owed += quotas[stratum] - have[stratum]
        for name, size in groups["size"][(strata == stratum) & (groups["split"] == "")].items():
            if size / 2 <= owed:
                drawn.append(name)
                owed -= size
    groups.loc[drawn, "split"] = split


def archive_weights(samples: pd.DataFrame, bins: int) -> NDArray[np.float64]:
    """How many of all the samples each test sample stands for, by count bin; 1 for the others."""
    own = count_bins(samples["count"], bins).to_numpy()
    test = (samples["split"] == "test").to_numpy()
    present, inverse, tested = np.unique(own[test], return_inverse=True, return_counts=True)
    # A bin with no test sample is spoken for by the nearest that has one.
    nearest = np.abs(own[:, None] - present).argmin(axis=1)
    weights = np.ones(len(samples))
    weights[test] = (np.bincount(nearest) / tested)[inverse]
    return weights


SPLITS = ("train", "val", "test")


def split_dataset(dataset: Dataset, earlier: Ledger) -> tuple[SplitData, Ledger]:
    study = dataset.study
    images = listed = in_crops(dataset)
    block_size = earlier.block_size if earlier.splits else _block_size(dataset)
    block_size = block_size if study.split.blocks else None
    if has_stretches := not block_size and _overlaps(images).any():
        before = earlier.recall(_cut(dataset, images, None))
        is_drawn = (before == "") | images["picture"].isin(earlier.parted)
        is_open = images["split"].isin(["", *["train"] * _lacks_blanks(images["split"])])
        images = in_stretches(images, is_open & is_drawn, before)
    samples = _cut(dataset, images, block_size)
    remembered = earlier.recall(samples)
    given, held_out = _what_to_draw(samples["split"], remembered)
    is_inherited = (remembered != "") & ~samples["picture"].isin(earlier.parted)
    samples["fixed"] = (given != "") | is_inherited
    samples["split"] = _one_for_each_group(samples["group"], given, remembered)
    if moved := ((remembered != "") & (remembered != samples["split"])).sum():
        note(f"{moved} samples change split, because their `split` or `group` has changed")

    has_hard = samples["hard"].groupby(samples["group"]).transform("any")
    samples["split"] = samples["split"].mask(has_hard & (samples["split"] == ""), "train")
    samples = _with_seen(dataset, samples)
    samples["split"] = _draw_from_unseen(dataset, samples, held_out)
    if has_stretches:  # Named as every later run will name them.
        samples["group"] = in_stretches(listed, is_open & is_drawn, samples["split"])["linked"]
    ledger = earlier.extended(samples, block_size)
    samples = _finish(dataset, samples)
    if "test" in held_out and study.split.test == "equal":
        fair = ~samples["hard"]
        samples.loc[fair, "weight"] = archive_weights(samples[fair], study.split.bins)
    return SplitData(dataset, samples), ledger


def hold_out_site(dataset: Dataset, site: str) -> SplitData:
    """All of one site for test, and the other sites drawn into training and validation."""
    if not (dataset.images["site"] == site).any():
        raise WildtallyError(f"no labelled image is of the site {site!r}")
    images, block_size = in_crops(dataset).assign(split=""), _block_size(dataset)
    images = images if block_size else in_stretches(images, images["site"] != site, images["split"])
    samples = _cut(dataset, images, block_size)
    samples["fixed"] = there = samples["site"] == site
    samples["split"] = there.map({True: "test", False: ""})
    samples = samples[there | ~samples["group"].isin(samples["group"][there])]
    samples = _with_seen(dataset, samples)
    if samples["seen"][there].all():
        raise NothingUnseenError(f"`model.start_from` has learnt from all of the site {site!r}")
    samples["split"] = _draw_from_unseen(dataset, samples, ["val"])
    return SplitData(dataset, _finish(dataset, samples))


class NothingUnseenError(WildtallyError):
    """The parent has learnt from so much of the data that no model could be judged."""


def _with_seen(dataset: Dataset, samples: pd.DataFrame) -> pd.DataFrame:
    """Add `seen`: whether the parent has learnt from any of the sample's group."""
    if not dataset.parent:
        return samples.assign(seen=False)
    every = SplitData(dataset, samples.assign(split="", weight=1.0)).samples("")
    return samples.assign(seen=samples["group"].isin(dataset.parent.groups_seen(every)))


def _draw_from_unseen(
    dataset: Dataset, samples: pd.DataFrame, held_out: Collection[str]
) -> pd.Series:
    """The shares are of what the parent has not seen, or its data would crowd the new out of
    training."""
    study, rest = dataset.study, samples[~samples["seen"] | (samples["split"] != "")]
    if rest.empty:
        return samples["split"].replace("", "train")
    drawn = draw_splits(rest, study.split, seed=study.seed, held_out=held_out)
    return drawn.reindex(samples.index, fill_value="train")


def _judged_on_unseen(dataset: Dataset, samples: pd.DataFrame) -> pd.DataFrame:
    """For this run only: of what the parent has learnt, validation trains and test is left out."""
    seen, splits = samples["seen"], samples["split"]
    lost = {split: int((seen & (splits == split)).sum()) for split in ("val", "test")}
    splits = splits.mask(seen & (splits == "val"), "train")
    free = ~seen & (splits == "train") & ~samples["group"].isin(samples["group"][samples["hard"]])
    if free.any() and not (splits == "val").any():
        splits[free] = _draw_from_unseen(dataset, samples[free].assign(split=""), ["val"])
    if missing := [name for name in lost if not (~seen & (splits == name)).any()]:
        raise NothingUnseenError(
            f"nothing is left for {' and '.join(missing)}, since `model.start_from` has learnt "
            f"from {seen.sum():,} of the {len(seen):,} samples. Label images of other ground, or "
            "train without it"
        )
    if any(lost.values()):
        note(
            f"The parent model has learnt from {lost['val']:,} validation samples, which are "
            f"trained on, and from {lost['test']:,} test samples, which are left out"
        )
    return samples.assign(split=splits)[~seen | (splits == "train")]


def _what_to_draw(given: pd.Series, remembered: pd.Series) -> tuple[pd.Series, list[str]]:
    """A split that the user's column lacks is drawn from its blanks, or else from its `train`."""
    absent = [split for split in ("val", "test") if not (given == split).any()]
    if _lacks_blanks(given):
        note(f"the `split` column has no {' or '.join(absent)}: drawing from its training images")
        return given.mask((given == "train") & remembered.isin(["", *absent]), ""), absent
    return given.mask((given == "train") & remembered.isin(absent), ""), sorted({"val", *absent})


def _lacks_blanks(given: pd.Series) -> bool:
    """Whether the user's column leaves no images from which to draw a split that it lacks."""
    return not ((given == "").any() or {"val", "test"} <= set(given))


def _block_size(dataset: Dataset) -> BlockSize | None:
    if not dataset.study.split.blocks or CROPS in dataset.images:
        return None
    radius_px = dataset.study.radius_px(known(dataset.images["resolution_m"].min()))
    return choose_block_size(dataset.images, radius_px)


def _cut(dataset: Dataset, images: pd.DataFrame, block_size: BlockSize | None) -> pd.DataFrame:
    """Samples, each with a `key`, and the `group` that it is drawn with.

    An image stays `whole`, in one split, unless it is cut into blocks that are drawn one by one.
    """
    is_crop = images["crop"] != ""
    keys = images["crop"].where(is_crop, images["picture"])
    uncut = images.assign(key=keys, group=images["linked"], whole=~is_crop)
    if not block_size or is_crop.all():
        return uncut
    grouped = images["linked"].isin(images["linked"][(images["group"] != "") | is_crop])
    blocks = cut_blocks(images.assign(grouped=grouped)[~is_crop], block_size)
    grouped, placed = blocks.pop("grouped"), blocks["split"] != ""
    # Scenes that the user has placed keep their own split, even where they show the same ground.
    # Any other block of that ground follows them.
    followed = _one_for_each_group(blocks["key"], blocks["split"], blocks["split"])
    split = blocks["split"].where(placed | grouped, followed)
    alone = blocks["key"] + split.where(split == "", ":" + split)
    blocks = blocks.assign(
        group=blocks["linked"].where(grouped, alone),
        split=split,
        whole=grouped | placed,
        count=_count(dataset, blocks),
    )
    return pd.concat([blocks, uncut[is_crop]], ignore_index=True) if is_crop.any() else blocks


def _count(dataset: Dataset, blocks: pd.DataFrame) -> list[float]:
    index = PointIndex(dataset.truth)
    areas = zip(blocks["image"], shapely.from_wkt(blocks["area"]), strict=True)
    return [float(len(index.within(image, area))) for image, area in areas]


def _one_for_each_group(groups: pd.Series, given: pd.Series, remembered: pd.Series) -> pd.Series:
    """The user's choice; failing that the earlier one. What was trained on is never held out."""
    ranks = pd.Series(range(4), index=[*SPLITS, ""])
    chosen, earlier = (s.map(ranks).groupby(groups).transform("min") for s in (given, remembered))
    return chosen.where(chosen < ranks[""], earlier).map(dict(enumerate(ranks.index)))


def _without_shared_ground(dataset: Dataset, samples: pd.DataFrame) -> pd.DataFrame:
    can_crop = dataset.study.rules.finds_points
    kept = keep_apart(samples, samples["fixed"], can_crop=can_crop)
    cropped = kept[kept["area"] != samples["area"][kept.index]]
    kept.loc[cropped.index, "count"] = _count(dataset, cropped)
    if len(cropped) or len(kept) < len(samples):
        note(
            f"Photos overlap. So that no ground is in two splits, {len(samples) - len(kept)} "
            f"samples are left out and {len(cropped)} are cropped"
        )
    if seen := int((~kept["new_ground"]).sum()):
        note(f"{seen} test samples show ground that training shows: figures without them follow")
    return kept


def _finish(dataset: Dataset, samples: pd.DataFrame) -> pd.DataFrame:
    if samples["seen"].any():
        samples = _judged_on_unseen(dataset, samples)
    if "cell" in samples:
        is_block = samples["crop"] == ""
        areas = samples["area"].mask(is_block, part_blocks(samples[is_block]))
        samples = samples.assign(area=areas).dropna(subset="area")
        samples = samples.drop(columns=["grid", "i", "j", "cell"])
        samples["count"] = _count(dataset, samples)
    if _overlaps(samples).any():
        samples = _without_shared_ground(dataset, samples)
    # Images that were picked for a model's errors are no fair sample to judge any model on.
    samples = samples[~samples["hard"] | (samples["split"] == "train")]
    if missing := [split for split in SPLITS if not (samples["split"] == split).any()]:
        raise WildtallyError(
            f"nothing is left for {' and '.join(missing)}: train, val and test each need a group "
            f"of labelled images, and the study has {samples['group'].nunique()}. Images are one "
            "group if they share a `group` or show the same ground. Label more, or choose with a "
            "`split` column"
        )
    if not samples["count"][samples["split"] == "train"].any():
        raise WildtallyError("every training image is empty: label more images that hold animals")
    return (
        samples.drop(columns=["whole", "fixed", "crop"]).assign(weight=1.0).reset_index(drop=True)
    )
