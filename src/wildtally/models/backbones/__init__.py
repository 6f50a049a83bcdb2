"""Pretrained backbones from timm, a module for each family."""

import timm

from wildtally.errors import WildtallyError
from wildtally.models.backbones import convnext, resnet, vgg
from wildtally.models.backbones.base import Backbone

FAMILIES: list[type[Backbone]] = [resnet.ResNet, vgg.Vgg, convnext.ConvNeXt]


def backbone_named(name: str) -> Backbone:
    if not timm.is_model(name):
        raise WildtallyError(f"`model.encoder` is {name!r}, which timm does not have")
    return next((family for family in FAMILIES if name.startswith(family.prefixes)), Backbone)(name)
