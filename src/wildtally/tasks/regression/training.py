"""Designing a regressor for the data, and preparing the images that it learns from."""

import math
from dataclasses import replace

import numpy as np
import torch

from wildtally.datasets.chips import Chip, PreparedChips, prepare_chips
from wildtally.datasets.dataset import Sample
from wildtally.imagery.bands import RGB
from wildtally.inference.regression import read_within
from wildtally.models.bundle import Card, Imagery, RegressionCard
from wildtally.models.export import NETWORKS
from wildtally.models.regressors import Regressor
from wildtally.tasks.base import Task, describe_imagery
from wildtally.tasks.regression.setup import RegressionSetup, SqueezedImages
from wildtally.tasks.training import epochs_for

_BUDGET_PX = 1.6e9
# From here on there is enough to learn the first layers from.
_PLENTY_PX = 2e8
# An image with animals is shown this often: more where that makes too few examples in all.
_SHOWINGS, _ENOUGH_EXAMPLES = (30, 60), 6000
_FEWEST_EPOCHS = 8
_SMALLEST_PX = 256 * 256
_LARGEST_PX = 1064 * 708
_ROOM_FOR_AN_ANIMAL_PX = 32 * 32
_ALIGNMENT_PX = 32
# Without gradients, this many need no more memory than the smallest training batch.
_VALIDATION_BATCH = 8


def choose_input_size(
    image_size: tuple[int, int], crowded_count: float, factor: float = 1
) -> tuple[int, int]:
    """Half of each side, between 256² and the paper's size, or more if animals would not fit.

    >>> choose_input_size((500, 500), 30), choose_input_size((500, 500), 200)
    ((256, 256), (448, 448))
    >>> choose_input_size((6000, 4000), 300), choose_input_size((128, 128), 5)
    ((1056, 704), (128, 128))
    >>> choose_input_size((500, 500), 20, 0.625), choose_input_size((500, 500), 200, 0.625)
    ((160, 160), (448, 448))
    """
    native_px = math.prod(image_size)
    usual_px = factor**2 * np.clip(native_px / 4, _SMALLEST_PX, _LARGEST_PX)
    crowded_px = min(crowded_count * _ROOM_FOR_AN_ANIMAL_PX, 4 * _LARGEST_PX)
    scale = math.sqrt(min(native_px, max(usual_px, crowded_px)) / native_px)
    width, height = (max(2, round(side * scale / _ALIGNMENT_PX)) for side in image_size)
    return width * _ALIGNMENT_PX, height * _ALIGNMENT_PX


def choose_epochs(*, images: int, occupied: int, image_px: int, occupied_share: float) -> int:
    """A few animals that are shown too often are learnt by heart, and new ones are then missed.

    >>> [choose_epochs(images=n, occupied=n, image_px=256**2, occupied_share=0.3)
    ...  for n in (20, 200, 2000)]
    [60, 30, 12]
    >>> choose_epochs(images=800, occupied=80, image_px=64**2, occupied_share=0.3)
    20
    """
    showings = np.clip(_ENOUGH_EXAMPLES / max(occupied, 1), *_SHOWINGS)
    in_an_epoch = max(1, occupied_share * images / max(occupied, 1))
    most = max(round(showings / in_an_epoch), _FEWEST_EPOCHS)
    return min(epochs_for(_BUDGET_PX, images * image_px), most)


def build_setup(task: Task, like: Card | None) -> RegressionSetup:
    study, dataset = task.study, task.data.dataset
    training, validation = task.data.samples("train"), task.data.samples("val")
    imagery = like.imagery if like else describe_imagery(dataset, training)
    sizes = np.array(
        [np.array([s.width, s.height]) * imagery.rescaling(s.pixel_m) for s in training]
    )
    width, height = np.median(sizes, axis=0).round().astype(int).tolist()
    crowded_count = float(np.percentile([sample.count for sample in training], 95))
    input_size = study.model.input_size or choose_input_size(
        (width, height), crowded_count, study.model.input_factor
    )

    chips = _prepare(training, imagery, input_size)
    sides, aspects = np.sqrt(sizes.prod(axis=1)), sizes[:, 0] / sizes[:, 1]
    card = RegressionCard(
        network=study.model.network,
        encoder=study.model.encoder,
        classes=dataset.classes,
        imagery=imagery.model_copy(update={"aspect_range": (aspects.min(), aspects.max())}),
        scaling=like.scaling if like else chips.measure_scaling(),
        data_digest=task.data.digest,
        input_size=input_size,
        image_size=(width, height),
        side_range_px=(sides.min(), sides.max()),
    )

    def examples(samples: list[Sample], prepared: PreparedChips) -> SqueezedImages:
        totals = np.array([sample.count for sample in samples], np.float32)
        by_class = task.class_counts(samples).astype(np.float32)
        return SqueezedImages(prepared, totals, by_class)

    settings = study.training
    images = replace(examples(training, chips), occupied_share=settings.occupied_share)
    if settings.frozen_stem == "auto":
        knows_colours = study.model.pretrained and imagery.bands == RGB
        is_frozen = knows_colours and len(images) * math.prod(input_size) < _PLENTY_PX
        settings = settings.model_copy(update={"frozen_stem": is_frozen})
    epochs = choose_epochs(
        images=len(images),
        occupied=int(np.count_nonzero(images.totals)),
        image_px=math.prod(input_size),
        occupied_share=settings.occupied_share,
    )
    network = NETWORKS[card.network](
        card.encoder,
        bands=len(imagery.bands),
        classes=len(card.classes),
        pretrained=study.model.pretrained,
    )
    assert isinstance(network, Regressor)
    shares = np.nansum(images.by_class, axis=0) + 1
    mean_counts = torch.tensor(images.totals.mean() * shares / shares.sum())
    network.expect(mean_counts, input_px=math.prod(input_size))
    return RegressionSetup(
        card=card,
        network=network,
        settings=settings,
        training=images,
        validation=examples(validation, _prepare(validation, imagery, input_size)),
        validation_batch_size=_VALIDATION_BATCH,
        epochs=settings.epochs or epochs,
    )


def _prepare(samples: list[Sample], imagery: Imagery, size: tuple[int, int]) -> PreparedChips:
    def read(sample: Sample) -> list[Chip]:
        with imagery.open(sample.files) as image:
            view = imagery.resized(image, size)
            pixels = read_within(view, view.facts.extent, sample.area, image.facts)
        return [Chip(pixels, pixels.valid_mask)]

    identity = [(sample.picture, sample.area) for sample in samples], imagery, size
    return prepare_chips(samples, read, identity=identity, files_of=lambda one: one.files.paths)
