"""Designing a detector for the data, and preparing the tiles that it learns from."""

import math

import numpy as np

from wildtally.datasets.dataset import SplitData
from wildtally.errors import WildtallyError
from wildtally.imagery.image import Scaling
from wildtally.models.backbones.dinov2 import TOKEN_PX, TOKENS_ACROSS
from wildtally.models.bundle import Card, DetectionCard
from wildtally.models.density import add_density
from wildtally.models.export import NETWORKS
from wildtally.models.network import Detector
from wildtally.models.unets import TokenHead, measure_reach_px
from wildtally.study.settings import Training
from wildtally.tasks.base import describe_imagery
from wildtally.tasks.detection.crops import Crops, WholeTiles
from wildtally.tasks.detection.defaults import training_budget_px, with_model_chosen
from wildtally.tasks.detection.setup import DetectionSetup, TokenSetup
from wildtally.tasks.detection.tiles import (
    choose_geometry,
    cut_tiles,
    draw_land_and_sea,
    prepare_tiles,
    thin_out,
)
from wildtally.tasks.detection.tokens import TokenCrops, view_tiles
from wildtally.tasks.training import Examples, epochs_for

_EPOCH_RANGE_PX = (4e6, 1e8)
_TILE_PX = 512
_CROP_PX = 128
_MOST_EMPTY_TILES = {"train": 2000, "val": 100}


# Each validation runs the whole transformer, and costs more than the head's training.
_TOKEN_EPOCHS, _TOKEN_BATCH = 2, 4
_TOKEN_CROPS_AN_ANIMAL, _TOKEN_EPOCH_RANGE = 8, (500, 6000)
# Those of its pretraining. Unlike measured ones, they keep tokens valid as the data grows.
_PHOTO_SCALING = Scaling((123.7, 116.3, 103.5), (58.4, 57.1, 57.4))


def _for_a_head(settings: Training) -> Training:
    """Its examples are several crops in size, and Muon would teach it so few of them by heart."""
    batch_size = _TOKEN_BATCH if settings.batch_size == "auto" else max(2, settings.batch_size // 4)
    changes = {"density": False, "optimizer": "adamw", "batch_size": batch_size}
    return settings.model_copy(update=changes)


def build_setup(data: SplitData, like: Card | None) -> DetectionSetup:
    samples = data.samples("train")
    imagery = like.imagery if like else describe_imagery(data.dataset, samples)
    data = with_model_chosen(data, imagery)
    study, dataset = data.dataset.study, data.dataset
    settings, draw = study.training, study.training.tiles_per_site
    geometry = choose_geometry(data, samples, imagery)
    network = NETWORKS[study.model.network](
        study.model.encoder,
        bands=len(imagery.bands),
        classes=len(dataset.classes),
        pretrained=study.model.pretrained,
    )
    assert isinstance(network, Detector)
    tile_px, scaling = max(_TILE_PX, settings.crop_px or 0), like.scaling if like else None
    if has_tokens := isinstance(network, TokenHead):
        settings, tile_px = _for_a_head(settings), TOKENS_ACROSS * TOKEN_PX
        if imagery.dtype == "uint8" and len(imagery.bands) == len(_PHOTO_SCALING.mean):
            scaling = scaling or _PHOTO_SCALING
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
            side_px=draw.size_px if draw else tile_px,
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
        scaling=scaling or chips["train"].measure_scaling(),
        data_digest=data.digest,
        scale=geometry.scale,
        margin_px=measure_reach_px(network, bands=len(imagery.bands)),
        alignment_px=network.alignment_px,
        output_stride=network.output_stride,
        peak_radius=max(1, round(geometry.peak_radius_px / network.output_stride)),
        water_index=study.water_index,
    )
    label_sets = [tile.label_sets for tile in tiles["train"]]
    sigma_px = geometry.sigma_px if settings.target == "gaussian" else None
    animals = sum(sample.count for sample in samples)
    examples: Examples
    if has_tokens:
        views = view_tiles(chips["train"], label_sets, card, settings.augmentation)
        in_an_epoch = int(np.clip(_TOKEN_CROPS_AN_ANIMAL * animals, *_TOKEN_EPOCH_RANGE))
        side = math.ceil(max(map(max, chips["train"].shapes)) / TOKEN_PX)
        examples, epochs = TokenCrops(views, card, sigma_px, in_an_epoch, side), _TOKEN_EPOCHS
    else:
        crop_px = settings.crop_px or _choose_crop(chips["train"].shapes, network)
        area_px = sum(height * width for height, width in chips["train"].shapes)
        epoch_px = np.clip(area_px, *_EPOCH_RANGE_PX)
        examples = Crops(
            chips["train"],
            label_sets,
            card,
            crop_px=crop_px,
            border_px=network.border_px,
            sigma_px=sigma_px,
            in_an_epoch=None if draw else max(2, round(epoch_px / crop_px**2)),
            scale_change=settings.augmentation.scale,
            density_sigma_px=geometry.sigma_px if settings.density else None,
        )
        budget_px = training_budget_px(card.network, area_px=area_px, animals=animals)
        epochs = epochs_for(budget_px, len(examples) * crop_px**2)
    return (TokenSetup if has_tokens else DetectionSetup)(
        card=card,
        network=network,
        settings=settings,
        training=examples,
        validation=WholeTiles(chips["val"], [tile.label_sets[0] for tile in tiles["val"]], card),
        validation_batch_size=1,
        epochs=settings.epochs or epochs,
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
