"""MobileNets (Howard et al. 2019, Qin et al. 2024), which count faster than ResNets."""

from typing import Any

from timm.models._efficientnet_blocks import SqueezeExcite
from torch import Tensor, nn
from torch.nn import functional

from wildtally.models.backbones.base import Backbone

_NEIGHBOURHOOD_CELLS = 5


class MobileNet(Backbone):
    prefixes = ("mobilenetv2", "mobilenetv3", "mobilenetv4_conv")

    def build(self, *, bands: int, strides: list[int], pretrained: bool) -> Any:
        encoder = super().build(bands=bands, strides=strides, pretrained=pretrained)
        # timm would go on to run the stages after the last map that is wanted.
        del encoder.blocks[encoder.feature_info.get("stage")[-1] :]
        return encoder

    def confine(self, encoder: nn.Module) -> None:
        for block in list(encoder.modules()):
            if isinstance(whole := getattr(block, "se", None), SqueezeExcite):
                block.se = _LocalSqueezeExcite(whole)


class _LocalSqueezeExcite(nn.Module):
    """Weighs each cell's channels by their means around it, and not over the whole input."""

    def __init__(self, whole: Any) -> None:
        super().__init__()
        # Under the same names, so that either task can start from the other's weights.
        self.conv_reduce, self.act1 = whole.conv_reduce, whole.act1
        self.conv_expand, self.gate = whole.conv_expand, whole.gate

    def forward(self, features: Tensor) -> Tensor:
        side = _NEIGHBOURHOOD_CELLS
        # A mean and a 1×1 convolution can change places, and this way few channels are averaged.
        means = functional.avg_pool2d(
            self.conv_reduce(features), side, 1, side // 2, count_include_pad=False
        )
        weights: Tensor = self.gate(self.conv_expand(self.act1(means)))
        return features * weights
