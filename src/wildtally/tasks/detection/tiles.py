"""A detector's working scale, and the tiles that it trains on, each with its points."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from wildtally.datasets.chips import Chip, PreparedChips, prepare_chips
from wildtally.datasets.dataset import PointIndex, Sample, SplitData
from wildtally.datasets.ground_truth import consensus
from wildtally.errors import WildtallyError
from wildtally.imagery.bands import is_water
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image
from wildtally.labels.consensus import can_decide
from wildtally.models.bundle import Imagery
from wildtally.study.settings import TileDraw

# The network works best on objects about this many of its pixels across.
_OBJECT_PX = 20
OBJECT_PX_FOR_TOKENS = 43
_LEAST_SIGMA_PX = 1.2
_FEW_PX, _SMALL_PX, _FEWEST_GAPS = 6, 14, 50


@dataclass(frozen=True)
class Geometry:
    scale: float
    sigma_px: float
    """Of the Gaussian that marks a point, in working pixels."""
    peak_radius_px: float


def _sizes_and_gaps(
    data: SplitData, samples: list[Sample], imagery: Imagery
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """In pixels: of the boxes, and from each point to its nearest neighbour."""
    sizes, gaps = [np.empty(0)], [np.empty(0)]
    for sample in samples[:: max(1, len(samples) // 1000)]:
        rescaling = np.array(imagery.rescaling(sample.pixel_m))
        sizes.append(data.clicks.of(sample)["size_px"].dropna().to_numpy() * rescaling.mean())
        xy = data.truth.of(sample)[["x", "y"]].to_numpy() * rescaling
        if len(xy) > 1:
            gaps.append(KDTree(xy).query(xy, k=2)[0][:, 1])
    return np.concatenate(sizes), np.concatenate(gaps)


def measure_object_px(data: SplitData, samples: list[Sample], imagery: Imagery) -> float:
    radius_px = data.dataset.study.radius_px(imagery.resolution_m)
    size_px, gap_px = _sizes_and_gaps(data, samples, imagery)

    # An object is about two match radii across, unless its box or its neighbours say less.
    object_px = 2 * radius_px
    if size_px.size:
        object_px = min(object_px, float(np.median(size_px)))
    close_px = float(np.percentile(gap_px, 10)) if gap_px.size else np.inf
    return min(object_px, 3 * close_px) or object_px


def enlarging_for(object_px: float, gaps_px: NDArray[np.float64]) -> float:
    """Close neighbours need a finer scale for their peaks to part. It slows counting by its square.

    Animals that lie on top of each other do not part at any scale, and are left to the density.
    """
    if len(gaps_px) < _FEWEST_GAPS:
        return 1
    close_px, usual_px = np.percentile(gaps_px, [10, 50])
    if 0 < usual_px <= _FEW_PX:
        return 2
    touch, overlap = usual_px <= 1.25 * object_px, close_px < 0.45 * object_px
    return 1.5 if object_px <= _SMALL_PX and touch and not overlap else 1


def choose_geometry(data: SplitData, samples: list[Sample], imagery: Imagery) -> Geometry:
    model, object_px = data.dataset.study.model, measure_object_px(data, samples, imagery)
    scale, peak_share = min(1.0, _OBJECT_PX / object_px), 0.1
    if model.network == "token_head":
        # In steps, so that a few more labels do not call for new tokens.
        scale = 2 ** (round(6 * math.log2(OBJECT_PX_FOR_TOKENS / object_px)) / 6)
        # A head places a point less exactly than a U-Net does.
        peak_share = 0.2
    elif scale == 1:
        scale = enlarging_for(object_px, _sizes_and_gaps(data, samples, imagery)[1])
    scale = model.scale or scale
    working_px = object_px * scale
    return Geometry(
        scale=scale,
        sigma_px=max(_LEAST_SIGMA_PX, 0.12 * working_px),
        peak_radius_px=max(2, peak_share * working_px),
    )


_TILES_A_READ = 16

# Columns: x, y, class (−1 if it has none) and the share of observers who marked it.
Marks = NDArray[np.float32]


@dataclass(frozen=True)
class Tile:
    sample: Sample
    image_size: tuple[int, int]
    """The whole image's, at the working scale."""
    window: Window
    label_sets: list[Marks]
    """In the tile's pixels. One set; or for "mixed" labels, one for each observer."""

    @property
    def is_occupied(self) -> bool:
        return any(len(marks) for marks in self.label_sets)

    @property
    def scales(self) -> tuple[float, float]:
        return self.image_size[0] / self.sample.width, self.image_size[1] / self.sample.height


def cut_tiles(
    data: SplitData, split: str, *, rule: str, imagery: Imagery, scale: float, side_px: int
) -> list[Tile]:
    points = _points_under(rule, data)
    classes = {name: index for index, name in enumerate(data.dataset.classes)}
    tiles = []
    for sample in data.samples(split):
        if rule != "mixed" and not can_decide(rule, sample.observers):
            continue
        across, down = (scale * factor for factor in imagery.rescaling(sample.pixel_m))
        size = (max(1, round(sample.width * across)), max(1, round(sample.height * down)))
        scales = np.array(size) / (sample.width, sample.height)
        found = points.of(sample)
        kinds = [classes.get(name, -1) if len(classes) > 1 else 0 for name in found["class"]]
        marks = np.column_stack([found[["x", "y"]].to_numpy() * scales, kinds, found["share"]])
        label_sets = [marks]
        if rule == "mixed" and sample.observers:
            label_sets = [marks[found["observer"] == name] for name in sample.observers]
        for window in _even_tiles(sample.window, scales, side_px):
            inside = [_marks_within(marks, window) for marks in label_sets]
            tiles.append(Tile(sample, size, window, inside))
    if split == "train" and not any(tile.is_occupied for tile in tiles):
        raise WildtallyError(f"the training images have no points under the labels {rule!r}")
    return tiles


def _points_under(rule: str, data: SplitData) -> PointIndex:
    dataset = data.dataset
    if rule == "mixed":
        return PointIndex(dataset.clicks.assign(share=1.0))
    if rule == dataset.study.ground_truth:
        return PointIndex(dataset.truth.assign(share=1.0))
    images: pd.DataFrame = dataset.images.set_index("image")
    observers = images["observers"].map(list).to_dict()
    return PointIndex(
        consensus(dataset.study, rule, dataset.clicks, observers, images["resolution_m"])
    )


def _even_tiles(native: Window, scales: NDArray[np.float64], side_px: int) -> Iterator[Window]:
    """Tiles of one size, so that none is a sliver."""
    col, row = round(native.col * scales[0]), round(native.row * scales[1])
    right, bottom = round(native.right * scales[0]), round(native.bottom * scales[1])
    whole = Window(col, row, max(1, right - col), max(1, bottom - row))
    sides = (math.ceil(n / math.ceil(n / side_px)) for n in (whole.width, whole.height))
    return whole.tiles(*sides)


def _marks_within(marks: NDArray[np.float64], window: Window) -> Marks:
    moved = marks - (window.col, window.row, 0, 0)
    inside = ((moved[:, :2] >= 0) & (moved[:, :2] < (window.width, window.height))).all(axis=1)
    return np.asarray(moved[inside], np.float32)


def thin_out(tiles: list[Tile], *, most_empty: int, random: np.random.Generator) -> list[Tile]:
    """Every tile with an animal, and a draw of the empty ones, which may run to gigapixels."""
    empty = [index for index, tile in enumerate(tiles) if not tile.is_occupied]
    dropped = set(random.permutation(empty)[max(most_empty, len(tiles) - len(empty)) :])
    return [tile for index, tile in enumerate(tiles) if index not in dropped]


def draw_land_and_sea(
    tiles: list[Tile], draw: TileDraw, imagery: Imagery, random: np.random.Generator
) -> list[Tile]:
    """The paper's fixed numbers for each site. Without green and nir bands, all is land."""
    room: dict[str, list[int]] = defaultdict(lambda: [draw.land, draw.sea])
    chosen = []
    # Tiles with animals come first, so that a large island's colonies are not left out by chance.
    order = sorted(random.permutation(len(tiles)), key=lambda index: not tiles[index].is_occupied)
    for index in order:
        left = room[tiles[index].sample.site]
        if any(left) and left[at_sea := _is_sea(tiles[index], imagery)]:
            left[at_sea] -= 1
            chosen.append(index)
    return [tiles[index] for index in sorted(chosen)]


def _is_sea(tile: Tile, imagery: Imagery) -> bool:
    if tile.is_occupied or not {"green", "nir"} <= set(imagery.bands):
        return False
    with imagery.open(tile.sample.files) as image:
        return bool(_read(image, tile, imagery, water_index=0.0).scored.mean() < 0.5)


def prepare_tiles(
    tiles: Sequence[Tile], imagery: Imagery, *, water_index: float | None
) -> PreparedChips:
    # Tiles of one image are read together, because a photo is decoded whole.
    reads: list[list[Tile]] = []
    for tile in tiles:
        if reads and reads[-1][0].sample is tile.sample and len(reads[-1]) < _TILES_A_READ:
            reads[-1].append(tile)
        else:
            reads.append([tile])

    def read(together: list[Tile]) -> list[Chip]:
        with imagery.open(together[0].sample.files) as image:
            return [_read(image, tile, imagery, water_index=water_index) for tile in together]

    places = [(t.sample.picture, t.sample.area, t.image_size, t.window) for t in tiles]
    identity = places, imagery, water_index
    return prepare_chips(reads, read, identity=identity, files_of=lambda t: t[0].sample.files.paths)


def _read(image: Image, tile: Tile, imagery: Imagery, *, water_index: float | None) -> Chip:
    pixels = imagery.resized(image, tile.image_size).read(tile.window)
    chip = Chip(pixels, pixels.valid_mask)
    if tile.sample.area is not None:
        from wildtally.imagery.masks import area_mask

        looked = area_mask(tile.sample.area, tile.window, scale=tile.scales)
        chip = replace(chip, scored=chip.scored & looked)
    if water_index is not None:
        water = is_water(pixels.values, image.facts.bands, threshold=water_index)
        chip = replace(chip, scored=chip.scored & ~water)
    return chip
