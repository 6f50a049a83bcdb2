"""Networks that give a map of where animals are."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildtally.errors import WildtallyError
from wildtally.models.network import Detector, convolution

# Nearly every cell is background, so training starts from that belief.
_PRIOR_LOGIT = -4.0


class LightUNet(Detector):
    """A ResNet's first three stages under a narrow decoder that ends at half resolution."""

    output_stride = 2
    strides: ClassVar[tuple[int, ...]] = (2, 4, 8, 16)
    _WIDTHS: ClassVar[tuple[int, ...]] = (64, 64, 32)

    def __init__(self, encoder: str, *, bands: int, classes: int, pretrained: bool) -> None:
        super().__init__(encoder, bands=bands, pretrained=pretrained)
        deepest, *skips = reversed(self.encoder.feature_info.channels())
        below = [deepest, *self._WIDTHS[:-1]]
        self.ups = nn.ModuleList(map(_AddingUp, below, skips, self._WIDTHS))
        self.logits = _logit_layer(self._WIDTHS[-1], classes, cells=self._cells_across**2)

    @property
    def _cells_across(self) -> int:
        """Of the output, in one of the decoder's last map."""
        return self.strides[0] // self.output_stride

    def inner_logits(self, pixels: Tensor) -> Tensor:
        features, *skips = reversed(self.encoder(pixels))
        for up, skip in zip(self.ups, skips, strict=True):
            features = up(features, skip)
        logits: Tensor = self.logits(features).float()
        across = self._cells_across
        return functional.pixel_shuffle(logits, across) if across > 1 else logits


class FastUNet(LightUNet):
    """Its decoder ends at quarter resolution, where each cell answers for four."""

    strides = (4, 8, 16)
    _WIDTHS = (64, 32)


class TokenHead(Detector):
    """Four layers over a frozen transformer's tokens: little enough to learn from few labels.

    A token depends on all of its window, so a scan's windows are as much a part of this network
    as its weights are.
    """

    output_stride = 8
    strides = (8, 16)
    _WIDTH = 128

    def __init__(self, encoder: str, *, bands: int, classes: int, pretrained: bool) -> None:
        super().__init__(encoder, bands=bands, pretrained=pretrained)
        self.hidden = nn.Sequential(
            nn.Dropout2d(0.4),
            convolution(self.encoder.feature_info.channels()[-1], self._WIDTH, size=1),
            convolution(self._WIDTH, self._WIDTH),
            convolution(self._WIDTH, self._WIDTH),
        )
        self.logits = _logit_layer(self._WIDTH, classes, cells=4, size=3)

    def inner_logits(self, pixels: Tensor) -> Tensor:
        return self.logits_of_tokens(self.encoder(pixels)[-1])

    def logits_of_tokens(self, tokens: Tensor) -> Tensor:
        return functional.pixel_shuffle(self.logits(self.hidden(tokens)).float(), 2)


class _AddingUp(nn.Module):
    """Narrowing both maps and adding them costs far less than convolving their concatenation."""

    def __init__(self, below: int, skip: int, width: int) -> None:
        super().__init__()
        self.below = nn.Conv2d(below, width, 1, bias=False)
        self.skip = nn.Conv2d(skip, width, 1, bias=False)
        self.mix = convolution(width, width)

    def forward(self, below: Tensor, skip: Tensor) -> Tensor:
        enlarged = functional.interpolate(self.below(below), scale_factor=2.0)
        mixed: Tensor = self.mix(enlarged + self.skip(skip))
        return mixed


class VggUNet(Detector):
    """Bowler et al.'s network: a padded VGG-16 under an unpadded decoder, 412 px in and 340 out."""

    output_stride = 1
    # Each level's two convolutions trim two of its cells: 2 × (8 + 4 + 2 + 1).
    border_px = 30
    _WIDTHS = (512, 256, 128, 32)
    strides = (1, 2, 4, 8, 16)

    def __init__(self, encoder: str, *, bands: int, classes: int, pretrained: bool) -> None:
        super().__init__(encoder, bands=bands, pretrained=pretrained)
        deepest, *skips = reversed(self.encoder.feature_info.channels())
        self.ups = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(below + skip, width, 3),
                nn.ReLU(inplace=True),
                nn.Conv2d(width, width, 3),
                nn.ReLU(inplace=True),
            )
            for below, skip, width in zip(
                [deepest, *self._WIDTHS], skips, self._WIDTHS, strict=False
            )
        )
        self.logits = _logit_layer(self._WIDTHS[-1], classes)

    def inner_logits(self, pixels: Tensor) -> Tensor:
        features, *skips = reversed(self.encoder(pixels))
        trimmed = 0
        for up, skip in zip(self.ups, skips, strict=True):
            features = functional.interpolate(features, scale_factor=2.0, mode="bilinear")
            trimmed *= 2
            height, width = features.shape[2:]
            beside = skip[:, :, trimmed : trimmed + height, trimmed : trimmed + width]
            features = up(torch.cat([features, beside], 1))
            trimmed += 2
        logits: Tensor = self.logits(features).float()
        return logits

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        """Pads what the decoder will trim, so that every pixel has an answer."""
        padding = 2 * self.alignment_px
        spare = padding - self.border_px
        (logits,) = super().forward(functional.pad(pixels, [padding] * 4))
        return (logits[:, spare:-spare, spare:-spare],)


def _logit_layer(width: int, classes: int, *, cells: int = 1, size: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(width, classes * cells, size, padding=size // 2)
    layer.bias = nn.Parameter(torch.full([classes * cells], _PRIOR_LOGIT - math.log(classes)))
    return layer


@torch.no_grad()
def measure_reach_px(detector: Detector, *, bands: int) -> int:
    """How far a pixel's influence spreads, found by following NaN through the network."""
    step = detector.alignment_px
    if isinstance(detector, TokenHead):
        # It has no limit, so this is only context for the animals at a window's edge.
        return 2 * step
    for half in (16 * step, 128 * step):
        probe = torch.zeros(1, bands, step, 2 * half + step)
        probe[..., half : half + step] = torch.nan
        was_training = detector.training
        touched = detector.eval()(probe)[0].isnan().any(3).any(1)[0].nonzero()
        detector.train(was_training)
        first, last = int(touched.min()), int(touched.max()) + 1
        stride = detector.output_stride
        reach = max(half - first * stride, last * stride - half - step)
        if reach < half:
            return reach
    raise WildtallyError(
        "`model.encoder` looks at a whole image at once, so its detections would depend on how a "
        "scene is cut up: choose a plain ResNet, a MobileNet or a DINOv2"
    )
