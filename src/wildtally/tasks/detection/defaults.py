"""The network and the length of training that suit the amount of data."""

import math

from wildtally.datasets.dataset import Sample, SplitData
from wildtally.datasets.folds import is_scarce
from wildtally.errors import WildtallyError
from wildtally.models.backbones import backbone_named
from wildtally.models.bundle import Imagery
from wildtally.study.search import changed
from wildtally.study.settings import Study
from wildtally.tasks.detection.tiles import OBJECT_PX_FOR_TOKENS, measure_object_px

_FOR_FEW, _FOR_MANY = "vit_small_patch14_dinov2.lvd142m", "resnet18.tv_in1k"
# A ResNet is far faster, but needs thousands of animals to learn what the head does from hundreds.
_FEW_ANIMALS = 3000
# These two bound the transformer's work, in training and in every later count.
_MOST_WORKING_PX, _MOST_ENLARGING = 1e8, 1.5
# It stays frozen, so it could not learn what a further band means.
_MOST_BANDS = 3


def with_model_chosen(data: SplitData, imagery: Imagery) -> SplitData:
    """The data, under a study that names its encoder and a network that fits that."""
    study = data.dataset.study
    encoder = study.model.encoder
    if encoder == "auto":
        encoder = _FOR_FEW if _suits_a_frozen_transformer(data, imagery) else _FOR_MANY
    network = study.model.network
    if backbone_named(encoder).always_frozen:
        network = "token_head"
    elif network == "token_head":
        raise WildtallyError(f"`token_head` needs a DINOv2 as `model.encoder`, such as {_FOR_FEW}")
    model = study.model.model_copy(update={"encoder": encoder, "network": network})
    return data.under(study.model_copy(update={"model": model}))


def _suits_a_frozen_transformer(data: SplitData, imagery: Imagery) -> bool:
    model, training = data.dataset.study.model, data.dataset.study.training
    if model.network != "light_unet":
        return model.network == "token_head"
    # A study that states any of these is describing how a U-Net should learn.
    stated = [model.scale, training.epochs, training.crop_px, training.tiles_per_site]
    samples = data.samples("train")
    is_few = _has_few_animals(samples)
    if any(stated) or not (model.pretrained and is_few) or len(imagery.bands) > _MOST_BANDS:
        return False
    scale = OBJECT_PX_FOR_TOKENS / measure_object_px(data, samples, imagery)
    area_px = sum(
        it.window.width * it.window.height * math.prod(imagery.rescaling(it.pixel_m))
        for it in samples
    )
    return scale <= _MOST_ENLARGING and area_px * scale**2 <= _MOST_WORKING_PX


def _has_few_animals(samples: list[Sample]) -> bool:
    return sum(sample.count for sample in samples) < _FEW_ANIMALS


# It starts from nothing, so all of it learns at once, and quickly.
_STUDENT = {
    "model.network": "fast_unet",
    "model.encoder": "plain_wide",
    "training.learning_rate": 0.01,
    "training.rate_spread": 1,
    "training.frozen_epochs": 0,
    "training.distil": False,
}


def student_for(data: SplitData) -> Study | None:
    """Only with labels enough to teach and to judge it, where the study leaves the model open."""
    study = data.dataset.study
    is_open = (study.model.network, study.model.encoder) == ("light_unet", "auto")
    if not (study.training.distil and is_open) or study.training.epochs:
        return None
    if _has_few_animals(data.samples("train")) or is_scarce(data):
        return None
    return changed(study, _STUDENT)


_MOST_BUDGET_PX, _PASSES, _PX_FOR_AN_ANIMAL = 1.25e9, 32, 2e4
# A small network that starts from nothing goes on gaining, and its steps are cheap.
_LONGER_FOR = {"fast_unet": 2}


def training_budget_px(network: str, *, area_px: float, animals: float) -> float:
    """How many pixels a U-Net is shown. More would only teach it a few images by heart.

    >>> [training_budget_px("light_unet", area_px=px, animals=64) for px in (1e6, 1e9)]
    [32000000.0, 1250000000.0]
    """
    wanted_px = max(_PASSES * area_px, _PX_FOR_AN_ANIMAL * animals)
    return min(wanted_px, _MOST_BUDGET_PX) * _LONGER_FOR.get(network, 1)
