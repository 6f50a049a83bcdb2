"""DINOv2 (Oquab et al. 2023): a vision transformer that stays frozen under a small head."""

from typing import Any

import torch
from timm.models import FeatureInfo
from torch import Tensor, nn
from torch.nn import functional

from wildtally.models.backbones.base import Backbone

# timm fits the pretrained patches of 14 px to this, which divides a decoder's strides.
TOKEN_PX = 16
# It was pretrained on squares of so many tokens a side.
TOKENS_ACROSS = 37


class DinoV2(Backbone):
    prefixes = tuple(
        f"vit_{size}_patch14_{registers}dinov2"
        for size in ("small", "base", "large", "giant")
        for registers in ("", "reg4_")
    )
    strides = (8, 16, 32)
    always_frozen = True
    # Its work is in products of matrices, which the int8 graph leaves in fp32.
    gains_from_int8 = False

    def build(self, *, bands: int, strides: list[int], pretrained: bool) -> Any:
        self._require(strides)
        transformer = self._create(
            pretrained=pretrained,
            in_chans=bands,
            img_size=TOKENS_ACROSS * TOKEN_PX,
            patch_size=TOKEN_PX,
        )
        return _Encoder(transformer, strides)

    def parameter_groups(self, encoder: Any) -> tuple[list[nn.Parameter], list[nn.Parameter]]:
        return list(encoder.parameters()), []

    def stem(self, encoder: Any) -> list[nn.Parameter]:
        return []

    def freeze(self, encoder: Any) -> None:
        encoder.requires_grad_(False)


class _Encoder(nn.Module):
    """The first quarter of the layers gives the map at stride 8, and the ends of the next two
    together give those from stride 16 on. The last quarter describes the whole picture better and
    each place in it worse, and is dropped."""

    def __init__(self, transformer: Any, strides: list[int]) -> None:
        super().__init__()
        self.ends = [len(transformer.blocks) * quarter // 4 for quarter in (1, 2, 3)]
        transformer.blocks = transformer.blocks[: self.ends[-1]]
        self.transformer, self.strides = transformer, strides
        width = transformer.embed_dim
        maps = [
            {"num_chs": width if it == 8 else 2 * width, "reduction": it, "module": ""}
            for it in strides
        ]
        self.feature_info = FeatureInfo(maps, tuple(range(len(maps))))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        with torch.no_grad():
            early, *late = self._tokens(pixels)
        maps = {8: functional.interpolate(early, scale_factor=2.0), 16: torch.cat(late, 1)}
        if 32 in self.strides:
            maps[32] = functional.avg_pool2d(maps[16], 2)
        return [maps[it] for it in self.strides]

    def _tokens(self, pixels: Tensor) -> list[Tensor]:
        """timm's own way to fit the positions to an input cannot be exported for every size."""
        model = self.transformer
        patches = model.patch_embed.proj(pixels)
        images, width, rows, cols = patches.shape
        places = model.pos_embed[:, -(TOKENS_ACROSS**2) :].unflatten(1, [TOKENS_ACROSS] * 2)
        places = functional.interpolate(places.permute(0, 3, 1, 2), (rows, cols), mode="bilinear")
        first = model.cls_token + (0 if model.no_embed_class else model.pos_embed[:, :1])
        if model.reg_token is not None:
            first = torch.cat([first, model.reg_token], 1)
        tokens = (patches + places).flatten(2).transpose(1, 2).to(patches.dtype)
        tokens, maps = torch.cat([first.expand(images, -1, -1).to(tokens.dtype), tokens], 1), []
        for number, block in enumerate(model.blocks, start=1):
            tokens = block(tokens)
            if number in self.ends:
                own = model.norm(tokens[:, model.num_prefix_tokens :])
                maps.append(own.reshape(images, rows, cols, width).permute(0, 3, 1, 2))
        return maps
