"""VGG (Simonyan and Zisserman 2015), whose first block works at full resolution."""

from torch import nn

from wildtally.models.backbones.base import Backbone


class Vgg(Backbone):
    prefixes = ("vgg",)
    strides = (1, 2, 4, 8, 16, 32)
    # Three of its five blocks.
    early_stride = 4
    never_frozen = (nn.BatchNorm2d,)
