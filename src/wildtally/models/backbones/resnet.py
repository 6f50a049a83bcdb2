"""ResNets (He et al. 2016), cut and frozen as fastai does it."""

from torch import nn

from wildtally.models.backbones.base import Backbone


class ResNet(Backbone):
    prefixes = ("resnet", "resnext", "wide_resnet")
    strides = (2, 4, 8, 16, 32)
    # The stem and the first two stages.
    early_stride = 8
    never_frozen = (nn.BatchNorm2d, nn.GroupNorm)
