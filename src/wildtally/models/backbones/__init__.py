"""Pretrained backbones from timm, a module for each family."""

import timm

from wildtally.errors import WildtallyError
from wildtally.models.backbones import convnext, dinov2, mobilenet, plain, resnet, vgg
from wildtally.models.backbones.base import Backbone

FAMILIES: list[type[Backbone]] = [
    resnet.ResNet,
    vgg.Vgg,
    convnext.ConvNeXt,
    mobilenet.MobileNet,
    dinov2.DinoV2,
    plain.Plain,
]


def backbone_named(name: str) -> Backbone:
    if not (timm.is_model(name) or name in plain.SIZES):
        raise WildtallyError(f"`model.encoder` is {name!r}, which timm does not have")
    return next((family for family in FAMILIES if name.startswith(family.prefixes)), Backbone)(name)
