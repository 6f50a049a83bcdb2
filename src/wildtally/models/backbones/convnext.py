"""ConvNeXt (Liu et al. 2022). Its stem has stride 4, so it serves regression but no U-Net."""

from torch import nn

from wildtally.models.backbones.base import Backbone


class ConvNeXt(Backbone):
    prefixes = ("convnext_",)
    strides = (4, 8, 16, 32)
    # The stem and the first two stages.
    early_stride = 8
    never_frozen = (nn.LayerNorm,)
