"""Small encoders of our own, which learn from nothing and count several times as fast.

They have only dense 3×3 convolutions. A CPU runs those best, and they lose least in 8 bits.
"""

from copy import deepcopy
from typing import Any

import torch
from timm.models import FeatureInfo
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from wildtally.models.backbones.base import Backbone

# By stride: the width, and how many convolutions follow the one that halves the map.
_Stages = dict[int, tuple[int, int]]
SIZES: dict[str, _Stages] = {
    "plain": {2: (16, 0), 4: (32, 1), 8: (64, 2), 16: (96, 1), 32: (128, 1)},
    "plain_wide": {2: (24, 0), 4: (48, 1), 8: (96, 2), 16: (192, 2), 32: (256, 1)},
}


class Plain(Backbone):
    prefixes = ("plain",)

    def build(self, *, bands: int, strides: list[int], pretrained: bool) -> Any:
        return _Encoder(SIZES[self.name], bands, strides)

    def stem(self, encoder: Any) -> list[nn.Parameter]:
        return []

    def freeze(self, encoder: nn.Module) -> None:
        """It knows nothing yet that is worth keeping."""

    def for_export(self, network: Any) -> Any:
        network = deepcopy(network)
        for stage in network.encoder.stages:
            for place, layer in enumerate(stage):
                if isinstance(layer, _Residual):
                    stage[place] = layer.folded()
        return network


class _Encoder(nn.Module):
    def __init__(self, stages: _Stages, bands: int, strides: list[int]) -> None:
        super().__init__()
        self.stages, maps, inputs = nn.ModuleList(), list[dict[str, Any]](), bands
        for stride, (width, depth) in stages.items():
            if stride <= max(strides):
                blocks = (_Residual(width) for _ in range(depth))
                halving = _normalised(inputs, width, stride=2)
                self.stages.append(nn.Sequential(*halving, nn.ReLU(inplace=True), *blocks))
                maps.append(
                    {"num_chs": width, "reduction": stride, "module": f"stages.{len(maps)}"}
                )
                inputs = width
        self.feature_info = FeatureInfo(maps, tuple(list(stages).index(it) for it in strides))

    def forward(self, features: Tensor) -> list[Tensor]:
        maps = [features := stage(features) for stage in self.stages]
        return [maps[index] for index in self.feature_info.out_indices]


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = _normalised(width, width, stride=1)

    def forward(self, features: Tensor) -> Tensor:
        changed: Tensor = self.change(features) + features
        return changed.relu_()

    @torch.no_grad()
    def folded(self) -> nn.Module:
        """The sum moves into the kernel, which saves a tenth of the time."""
        layers: Any = self.change
        fused = fuse_conv_bn_eval(*layers)
        fused.weight += nn.init.dirac_(torch.empty_like(fused.weight))
        return nn.Sequential(fused, nn.ReLU())


def _normalised(inputs: int, outputs: int, *, stride: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs)
    )
