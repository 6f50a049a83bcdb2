"""What training and export need of any network."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from torch import Tensor, nn

from wildtally.models.backbones import backbone_named

# Every encoder also gives its features at this stride, by which imagery is compared for drift.
# Deeper ones learn to ignore all but the animals.
EMBEDDING_STRIDE = 8


class Network(nn.Module):
    """Maps NCHW pixels to a tuple of outputs, each with the batch as its first axis."""

    output_names: tuple[str, ...]
    strides: ClassVar[tuple[int, ...]]
    """Of the feature maps that it takes from its encoder."""

    def __init__(self, encoder: str, *, bands: int, pretrained: bool) -> None:
        super().__init__()
        self.backbone = backbone_named(encoder)
        self.encoder: Any = self.backbone.build(
            bands=bands, strides=list(self.strides), pretrained=pretrained
        )

    def parameter_groups(self) -> list[list[nn.Parameter]]:
        """The early layers, the rest of the encoder, and the head: each may have its own rate."""
        head = [p for name, p in self.named_parameters() if not name.startswith("encoder.")]
        return [*self.backbone.parameter_groups(self.encoder), head]

    def freeze_encoder(self) -> None:
        self.backbone.freeze(self.encoder)

    @contextmanager
    def keeping_maps(self) -> Iterator[list[Tensor]]:
        """Gives a list that fills with the encoder's feature maps when the network is run."""
        maps: list[Tensor] = []
        with self.encoder.register_forward_hook(lambda *call: maps.extend(call[2])):
            yield maps


class Detector(Network):
    """Sees only so far. Its one output is a logit for each cell and class, as NhwK."""

    output_names = ("logits",)
    alignment_px = 16
    output_stride: int
    logits: nn.Module
    """The last layer."""
    border_px = 0
    """How far into a crop the output of `inner_logits` begins."""

    def __init__(self, encoder: str, *, bands: int, pretrained: bool) -> None:
        super().__init__(encoder, bands=bands, pretrained=pretrained)
        self.backbone.confine(self.encoder)

    def inner_logits(self, pixels: Tensor) -> Tensor:
        """NKhw logits for as much of a training crop as the network answers for."""
        raise NotImplementedError

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        return (self.inner_logits(pixels).permute(0, 2, 3, 1),)


def convolution(inputs: int, outputs: int, *, size: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
