"""Training a detector: crops of tiles against painted points, judged by F1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wildtally.datasets.chips import PreparedChips
from wildtally.datasets.dataset import SplitData
from wildtally.errors import WildtallyError
from wildtally.imagery.geo import Window
from wildtally.inference.peaks import find_peaks
from wildtally.labels.matching import hits_by_score
from wildtally.models.augment import augment, rescaled, scale_factor
from wildtally.models.bundle import Card, DetectionCard
from wildtally.models.density import add_density, density_loss, paint_density
from wildtally.models.export import NETWORKS
from wildtally.models.losses import focal_loss
from wildtally.models.network import Detector
from wildtally.models.unets import measure_reach_px
from wildtally.tasks.base import SCORE_FLOOR, describe_imagery
from wildtally.tasks.detection.tiles import (
    Marks,
    choose_geometry,
    cut_tiles,
    draw_land_and_sea,
    prepare_tiles,
    thin_out,
)
from wildtally.tasks.training import Example, TrainingSetup, epochs_for

_SQUARE_REACH_PX = 1
# On sparse ground, crops are steered until about this share of them holds an animal.
_OCCUPIED_SHARE = 0.5


def paint_targets(
    marks: Marks, cells: int, *, classes: int, stride: int, sigma_px: float | None
) -> NDArray[np.float32]:
    """A KHW map with a Gaussian on each mark, or without `sigma_px` the paper's 3×3 square.

    Where two marks overlap, the higher takes the cell. A mark with no class is shared among all.
    """
    targets, highest = np.zeros((classes, cells, cells), np.float32), np.zeros((cells, cells))
    reach = math.ceil((3 * sigma_px if sigma_px else _SQUARE_REACH_PX) / stride)
    near = ((marks[:, :2] > -reach * stride) & (marks[:, :2] < (cells + reach) * stride)).all(1)
    for x, y, kind, share in marks[near].tolist():
        spans, profiles = [], []
        for centre in (y, x):
            cell = math.floor(centre / stride)
            span = slice(max(0, cell - reach), min(cells, cell + reach + 1))
            offsets = (np.arange(span.start, span.stop) + 0.5) * stride - centre
            spans.append(span)
            profiles.append(np.exp(-0.5 * (offsets / (sigma_px or math.inf)) ** 2))
        rows, cols = spans
        patch = share * np.outer(*profiles)
        wins = patch > highest[rows, cols]
        split = np.eye(classes)[int(kind)] if kind >= 0 else np.full(classes, 1 / classes)
        np.copyto(targets[:, rows, cols], split[:, None, None] * patch, where=wins)
        np.copyto(highest[rows, cols], patch, where=wins)
    return targets


def _padded(chips: PreparedChips, index: int, window: Window) -> Example:
    """Stored values, and where they are valid and scored: nowhere outside the tile."""
    height, width = chips.shapes[index]
    tile = Window(0, 0, width, height)
    inside = window.intersection(tile)
    chip = chips.read(index, *inside.within(tile))
    shape, stored = (window.height, window.width), chip.pixels.values
    values = np.zeros((*shape, stored.shape[2]), stored.dtype)
    valid, scored = np.zeros((2, *shape), bool)
    values[inside.within(window)] = stored
    valid[inside.within(window)] = chip.pixels.valid_mask
    scored[inside.within(window)] = chip.scored
    return values, valid, scored


def _resized(crop: Example, side_px: int) -> Example:
    values, *masks = crop
    if len(values) == side_px:
        return crop
    planes = torch.from_numpy(values.astype(np.float32)).permute(2, 0, 1)[None]
    resized = rescaled(planes, (side_px, side_px))[0].permute(1, 2, 0).numpy()
    if values.dtype.kind != "f":
        resized = resized.round().clip(np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
    nearest = ((np.arange(side_px) + 0.5) * len(values) / side_px).astype(int)
    return resized.astype(values.dtype, order="C"), *(mask[nearest][:, nearest] for mask in masks)


def _by_cell(crop: Example, card: DetectionCard) -> Example:
    values, valid, scored = crop
    middle = card.output_stride // 2
    return values, valid, scored[middle :: card.output_stride, middle :: card.output_stride]


@dataclass(frozen=True)
class Crops:
    chips: PreparedChips
    label_sets: list[list[Marks]]
    card: DetectionCard
    crop_px: int
    border_px: int
    sigma_px: float | None
    in_an_epoch: int | None
    """Without it, an epoch is the paper's: one crop of each tile, wherever it falls."""
    scale_change: float = 0
    density_sigma_px: float | None = None
    """With it, a density follows the classes' targets."""

    def __len__(self) -> int:
        return self.in_an_epoch or len(self.chips)

    def draw(self, index: int, random: np.random.Generator) -> Example:
        tile, steered = index, False
        if self.in_an_epoch:
            steered = random.random() < self._steered_share
            ends = self._animal_ends if steered else self._area_ends
            tile = int(np.searchsorted(ends, random.random() * ends[-1], side="right"))
        choices = self.label_sets[tile]
        marks = choices[random.integers(len(choices))]

        factor = scale_factor(self.scale_change, random.random()) if self.scale_change else 1
        side_px, border_px = round(self.crop_px / factor), round(self.border_px / factor)
        size = np.array(self.chips.shapes[tile][::-1])
        # Drawing past the edges and clipping shows a tile's rim as often as its middle.
        corner = random.uniform(-side_px / 4, np.maximum(size - side_px * 3 / 4, 0))
        if steered and len(marks):
            inner = random.uniform(border_px, side_px - border_px, 2)
            corner = marks[random.integers(len(marks)), :2] - inner
        last = np.maximum(size - side_px, 0) + border_px
        col, row = np.clip(corner, -border_px, last).astype(int).tolist()

        card = self.card
        crop = _padded(self.chips, tile, Window(col, row, side_px, side_px))
        *pixels, scored = _by_cell(_resized(crop, self.crop_px), card)
        zoom = np.array([*[self.crop_px / side_px] * 2, 1, 1], np.float32)
        marks = (marks - np.array([col, row, 0, 0], np.float32)) * zoom
        targets = paint_targets(
            marks,
            len(scored),
            classes=len(card.classes),
            stride=card.output_stride,
            sigma_px=self.sigma_px,
        )
        if sigma_px := self.density_sigma_px:
            density = paint_density(marks, scored, stride=card.output_stride, sigma_px=sigma_px)
            targets = np.concatenate([targets, density[None]])
        return *pixels, targets, scored[None]

    @cached_property
    def _area_ends(self) -> NDArray[np.int64]:
        return np.cumsum([height * width for height, width in self.chips.shapes])

    @cached_property
    def _animal_ends(self) -> NDArray[np.int64]:
        return np.cumsum([max(map(len, choices)) for choices in self.label_sets])

    @cached_property
    def _steered_share(self) -> float:
        occupied = sum(
            len(np.unique(np.concatenate(choices)[:, :2] // self.crop_px, axis=0))
            for choices in self.label_sets
        )
        return max(0.0, _OCCUPIED_SHARE - float(occupied * self.crop_px**2 / self._area_ends[-1]))


@dataclass(frozen=True)
class WholeTiles:
    chips: PreparedChips
    marks: list[Marks]
    card: DetectionCard

    def __len__(self) -> int:
        return len(self.chips)

    def draw(self, index: int, random: np.random.Generator) -> Example:
        step = self.card.alignment_px
        height, width = (math.ceil(side / step) * step for side in self.chips.shapes[index])
        *pixels, scored = _by_cell(
            _padded(self.chips, index, Window(0, 0, width, height)), self.card
        )
        return *pixels, scored, self.marks[index][:, :2]


_BUDGET_PX = 8e8
_EPOCH_RANGE_PX = (4e6, 1e8)
_TILE_PX = 512
_CROP_PX = 128
_MOST_EMPTY_TILES = {"train": 2000, "val": 100}
_THRESHOLDS = np.linspace(SCORE_FLOOR, 0.98, 49)


@dataclass
class DetectionSetup(TrainingSetup):
    card: DetectionCard
    network: Detector
    radius_px: float
    """The match radius in working pixels."""

    def augmented(self, batch: Sequence[Tensor]) -> list[Tensor]:
        changes = self.settings.augmentation
        return augment(*self.standardised(batch), settings=changes, scaling=self.card.scaling)

    def loss(self, augmented: Sequence[Tensor]) -> Tensor:
        (pixels, *maps), settings = augmented, self.settings
        logits = self.network.inner_logits(pixels)
        first = self.network.border_px // self.card.output_stride
        inner = slice(first, first + logits.shape[-1])
        targets, scored = (values[..., inner, inner] for values in maps)
        classes, scored = len(self.card.classes), scored[:, 0]
        focus = {"gamma": settings.focal_gamma, "alpha": settings.focal_alpha}
        loss = focal_loss(logits[:, :classes], targets[:, :classes], scored, **focus)
        if settings.density:
            loss = loss + density_loss(logits[:, classes], targets[:, classes], scored)
        return loss

    def judge(self, batch: Sequence[Tensor]) -> Tensor:
        """For each threshold: twice the matches, and the detections plus the labels."""
        pixels, scored, truth = self.standardised(batch)
        logits = self.network(pixels)[0][0, ..., : len(self.card.classes)].cpu().numpy()
        peaks = find_peaks(logits, radius=self.card.peak_radius, min_score=SCORE_FLOOR)
        cols, rows = peaks.xy.astype(int).T
        peaks = peaks[scored[0].cpu().numpy()[rows, cols]]
        xy, points = peaks.xy * self.card.output_stride, truth[0].cpu().numpy()
        hits = hits_by_score(points, xy, peaks.scores, self.radius_px)
        kept = peaks.scores >= _THRESHOLDS[:, None]
        tallies = np.stack([2 * (kept & hits).sum(1), kept.sum(1) + len(points)])
        return torch.tensor(tallies, dtype=torch.float64, device=pixels.device)

    def error(self, tallies: Tensor) -> float:
        return 1 - float((tallies[0] / tallies[1].clamp(min=1)).max())


def build_setup(data: SplitData, like: Card | None) -> DetectionSetup:
    study, dataset = data.dataset.study, data.dataset
    settings, draw = study.training, study.training.tiles_per_site
    samples = data.samples("train")
    imagery = like.imagery if like else describe_imagery(dataset, samples)
    geometry = choose_geometry(data, samples, imagery)
    network = NETWORKS[study.model.network](
        study.model.encoder,
        bands=len(imagery.bands),
        classes=len(dataset.classes),
        pretrained=study.model.pretrained,
    )
    assert isinstance(network, Detector)
    if settings.density:
        add_density(network, classes=len(dataset.classes))
    if settings.crop_px:
        _check_crop(settings.crop_px, network)

    random = np.random.default_rng(study.seed)
    tiles, chips = {}, {}
    for split, rule in [("train", settings.labels), ("val", None)]:
        cut = cut_tiles(
            data,
            split,
            rule=rule or study.ground_truth,
            imagery=imagery,
            scale=geometry.scale,
            side_px=draw.size_px if draw else max(_TILE_PX, settings.crop_px or 0),
        )
        if draw and split == "train":
            tiles[split] = draw_land_and_sea(cut, draw, imagery, random)
        else:
            tiles[split] = thin_out(cut, most_empty=_MOST_EMPTY_TILES[split], random=random)
        chips[split] = prepare_tiles(tiles[split], imagery, water_index=study.water_index)

    card = DetectionCard(
        network=study.model.network,
        encoder=study.model.encoder,
        classes=dataset.classes,
        imagery=imagery,
        scaling=like.scaling if like else chips["train"].measure_scaling(),
        data_digest=data.digest,
        scale=geometry.scale,
        margin_px=measure_reach_px(network, bands=len(imagery.bands)),
        alignment_px=network.alignment_px,
        output_stride=network.output_stride,
        peak_radius=round(geometry.peak_radius_px / network.output_stride),
        water_index=study.water_index,
    )
    crop_px = settings.crop_px or _choose_crop(chips["train"].shapes, network)
    epoch_px = np.clip(sum(h * w for h, w in chips["train"].shapes), *_EPOCH_RANGE_PX)
    crops = Crops(
        chips["train"],
        [tile.label_sets for tile in tiles["train"]],
        card,
        crop_px=crop_px,
        border_px=network.border_px,
        sigma_px=geometry.sigma_px if settings.target == "gaussian" else None,
        in_an_epoch=None if draw else max(2, round(epoch_px / crop_px**2)),
        scale_change=settings.augmentation.scale,
        density_sigma_px=geometry.sigma_px if settings.density else None,
    )
    return DetectionSetup(
        card=card,
        network=network,
        settings=settings,
        training=crops,
        validation=WholeTiles(chips["val"], [tile.label_sets[0] for tile in tiles["val"]], card),
        validation_batch_size=1,
        epochs=settings.epochs or epochs_for(_BUDGET_PX, len(crops) * crop_px**2),
        radius_px=study.radius_px(imagery.resolution_m) * geometry.scale,
    )


def _choose_crop(shapes: list[tuple[int, int]], network: Detector) -> int:
    """Small images are shown whole, which teaches how observers treat animals at the edge."""
    side, step = max(map(max, shapes)), network.alignment_px
    if network.border_px or side >= 2 * _CROP_PX:
        return _CROP_PX
    return math.ceil(max(side, 32) / step) * step


def _check_crop(crop_px: int, network: Detector) -> None:
    step = network.alignment_px
    if network.border_px and crop_px < 6 * step:
        raise WildtallyError(f"`training.crop_px` must be at least {6 * step} for this network")
    if not network.border_px and crop_px % step:
        raise WildtallyError(f"`training.crop_px` must be a multiple of {step} for this network")
