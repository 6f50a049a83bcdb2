"""Networks that give an image's counts, by class, and a map of where they came from."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildtally.models.network import EMBEDDING_STRIDE, Network


class Regressor(Network):
    output_names = ("counts", "heat")

    def expect(self, mean_counts: Tensor, *, input_px: int) -> None:
        """Start out near the training set's mean, where the network has a way to."""


class SummedMap(Regressor):
    """Sums a non-negative map, so counts add up over an image and the map explains them."""

    strides = (EMBEDDING_STRIDE, 16)

    def __init__(self, encoder: str, *, bands: int, classes: int, pretrained: bool) -> None:
        super().__init__(encoder, bands=bands, pretrained=pretrained)
        channels = self.encoder.feature_info.channels()[-1]
        self.hidden = nn.Sequential(nn.Conv2d(channels, 128, 1), nn.ReLU())
        self.density = nn.Conv2d(128, classes, 1)
        # Stored with the weights, so that fine-tuning goes on as training began.
        self.register_buffer("pretrained", torch.tensor(int(pretrained)))

    def train(self, mode: bool = True) -> Self:
        """Normalising by a batch would make an image's count depend on the others in it."""
        super().train(mode)
        if self.get_buffer("pretrained"):
            self.encoder.eval()
        return self

    def expect(self, mean_counts: Tensor, *, input_px: int) -> None:
        in_a_cell = (mean_counts * self.strides[-1] ** 2 / input_px).clamp(1e-6, 20)
        self.density.bias = nn.Parameter(in_a_cell.expm1().log())

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(self.encoder(pixels)[-1])
        # A sum of thousands of small numbers needs more digits than bf16 has.
        with torch.autocast(pixels.device.type, enabled=False):
            density = functional.softplus(self.density(hidden.float()))
        return density.sum((2, 3)), density.sum(1)


class Pooled(Regressor):
    """Hoekendijk et al.'s network: a whole ResNet, pooled, under fastai's two-layer head."""

    strides = (EMBEDDING_STRIDE, 32)

    def __init__(self, encoder: str, *, bands: int, classes: int, pretrained: bool) -> None:
        super().__init__(encoder, bands=bands, pretrained=pretrained)
        pooled = 2 * self.encoder.feature_info.channels()[-1]
        self.first = _Dense(pooled, 512, dropout=0.25)
        self.second = _Dense(512, classes, dropout=0.5)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder(pixels)[-1].float()
        with torch.autocast(pixels.device.type, enabled=False):
            hidden = self.first(torch.cat([features.amax((2, 3)), features.mean((2, 3))], 1))
            # The class activation map weighs each channel by the count's slope along it.
            slope = ((hidden > 0) * self.second.slopes().sum(0)) @ self.first.slopes()
            weights = slope.reshape(slope.shape[0], 2, -1).sum(1)
            heat = (features * weights[:, :, None, None]).sum(1).relu()
            return self.second(hidden.relu()), heat


class _Dense(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, dropout: float) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(inputs)
        self.dropout = nn.Dropout(dropout)
        self.linear = nn.Linear(inputs, outputs, bias=False)
        nn.init.kaiming_normal_(self.linear.weight)

    def forward(self, values: Tensor) -> Tensor:
        outputs: Tensor = self.linear(self.dropout(self.norm(values)))
        return outputs

    def slopes(self) -> Tensor:
        variance = self.norm.get_buffer("running_var")
        return self.linear.weight * self.norm.weight / (variance + self.norm.eps).sqrt()
