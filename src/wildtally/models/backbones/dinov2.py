"""DINOv2 (Oquab et al. 2023): a vision transformer that stays frozen under a small decoder.

Attention over the whole input would make a detection depend on the window that it was scanned
in. So the transformer is shown one square block at a time, on a grid that is fixed to the image.
"""

from typing import Any

import torch
from timm.models import FeatureInfo
from torch import Tensor, nn
from torch.nn import functional

from wildtally.models.backbones.base import Backbone

# timm fits the pretrained patches of 14 px to this, which divides a decoder's strides.
_TOKEN_PX = 16
# A token cannot say where in its patch an animal is, so plain convolutions supply the detail.
_DETAIL_WIDTHS = {2: 16, 4: 32}


class DinoV2(Backbone):
    prefixes = tuple(
        f"vit_{size}_patch14_{registers}dinov2"
        for size in ("small", "base", "large", "giant")
        for registers in ("", "reg4_")
    )
    alignment_px = 128
    always_frozen = True
    # Its work is in products of matrices, which the int8 graph leaves in fp32.
    gains_from_int8 = False

    def build(self, *, bands: int, strides: list[int], pretrained: bool) -> Any:
        self._require(strides)
        transformer = self._create(
            pretrained=pretrained, in_chans=bands, img_size=self.alignment_px, patch_size=_TOKEN_PX
        )
        return _Encoder(transformer, bands, strides)

    def parameter_groups(self, encoder: Any) -> tuple[list[nn.Parameter], list[nn.Parameter]]:
        return list(encoder.transformer.parameters()), list(encoder.detail.parameters())

    def freeze(self, encoder: Any) -> None:
        encoder.transformer.requires_grad_(False)


class _Encoder(nn.Module):
    """The first quarter of the transformer's layers gives the map at stride 8, and the ends of the
    other quarters together give those from stride 16 on."""

    def __init__(self, transformer: Any, bands: int, strides: list[int]) -> None:
        super().__init__()
        self.transformer, self.strides = transformer, strides
        widths = [*_DETAIL_WIDTHS.values()] if min(strides) in _DETAIL_WIDTHS else []
        self.detail = nn.ModuleList(map(_halving, [bands, *widths], widths))
        channels = _DETAIL_WIDTHS | {8: transformer.embed_dim}
        maps = [
            {"num_chs": channels.get(it, 3 * transformer.embed_dim), "reduction": it, "module": ""}
            for it in strides
        ]
        self.feature_info = FeatureInfo(maps, tuple(range(len(maps))))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        with torch.no_grad():
            early, *late = self._tokens(pixels)
        maps = {8: functional.interpolate(early, scale_factor=2.0), 16: torch.cat(late, 1)}
        if 32 in self.strides:
            maps[32] = functional.avg_pool2d(maps[16], 2)
        features = pixels
        for stride, halving in zip(_DETAIL_WIDTHS, self.detail, strict=False):
            maps[stride] = features = halving(features)
        height, width = pixels.shape[2:]
        return [
            maps[it][..., : (height + it - 1) // it, : (width + it - 1) // it]
            for it in self.strides
        ]

    def _tokens(self, pixels: Tensor) -> list[Tensor]:
        """A map from the end of each quarter of the layers, padded to whole blocks."""
        side, (images, bands, height, width) = DinoV2.alignment_px, pixels.shape
        rows, cols = (height + side - 1) // side, (width + side - 1) // side
        padded = functional.pad(pixels, [0, cols * side - width, 0, rows * side - height])
        blocks = padded.reshape(images, bands, rows, side, cols, side).permute(0, 2, 4, 1, 3, 5)
        depth, across = len(self.transformer.blocks), side // _TOKEN_PX
        quarters = self.transformer.forward_intermediates(
            blocks.reshape(-1, bands, side, side),
            indices=[depth * quarter // 4 - 1 for quarter in (1, 2, 3, 4)],
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        channels = self.transformer.embed_dim
        return [
            tokens.reshape(images, rows, cols, across, across, channels)
            .transpose(2, 3)
            .reshape(images, rows * across, cols * across, channels)
            .permute(0, 3, 1, 2)
            for tokens in quarters
        ]


def _halving(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, 2, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
