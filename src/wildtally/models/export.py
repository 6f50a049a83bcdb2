"""A network's way into a bundle, and out of it again."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from wildtally.models.density import add_density, has_density
from wildtally.models.files import GRAPH, WEIGHTS
from wildtally.models.network import EMBEDDING_STRIDE, Detector, Network
from wildtally.models.regressors import Pooled, SummedMap
from wildtally.models.unets import FastUNet, LightUNet, TokenHead, VggUNet

if TYPE_CHECKING:
    from wildtally.models.bundle import Bundle, Card

NETWORKS: dict[str, Callable[..., Network]] = {
    "summed_map": SummedMap,
    "pooled": Pooled,
    "light_unet": LightUNet,
    "fast_unet": FastUNet,
    "token_head": TokenHead,
    "vgg_unet": VggUNet,
}


class ChannelsLast(nn.Module):
    """Takes NHWC pixels, as imagery gives them. After the network's outputs comes an embedding
    of each cell, for drift.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.stage = network.strides.index(EMBEDDING_STRIDE)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        with self.network.keeping_maps() as stages:
            outputs: tuple[Tensor, ...] = self.network(pixels.permute(0, 3, 1, 2))
        embeddings = avg_pool2d(stages[self.stage], Detector.alignment_px // EMBEDDING_STRIDE)
        return *outputs, embeddings.permute(0, 2, 3, 1)


class _InFp32(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            outputs: Tensor = self.layer(features.float())
        return outputs


def finishing_in_fp32(network: Network) -> Network:
    """Under mixed precision a detector's logits would be rounded, and neighbours would tie."""
    if isinstance(network, Detector):
        network.logits = _InFp32(network.logits)
    return network


def save_network(network: Network, folder: Path, *, bands: int) -> None:
    """Write the weights, and a graph that takes any batch, height and width."""
    network = network.cpu().eval()
    weights = {name: values.contiguous() for name, values in network.state_dict().items()}
    # safetensors would make a file that only its owner can read.
    (folder / WEIGHTS).write_bytes(save(weights))
    with warnings.catch_warnings(action="ignore"):
        # Tracing takes a second, where torch.export takes ten.
        torch.onnx.export(
            ChannelsLast(network.backbone.for_export(network)).eval(),
            (torch.zeros(2, 64, 64, bands),),
            folder / GRAPH,
            input_names=["pixels"],
            output_names=[*network.output_names, "embeddings"],
            dynamic_axes={"pixels": {0: "batch", 1: "height", 2: "width"}},
            opset_version=17,
            dynamo=False,
        )


def build_network(card: Card) -> Network:
    """With random weights."""
    network = NETWORKS[card.network](
        card.encoder, bands=len(card.imagery.bands), classes=len(card.classes), pretrained=False
    )
    if _counts_by_density(card):
        add_density(network, classes=len(card.classes))
    return network


def _counts_by_density(card: Card) -> bool:
    return getattr(card, "density", None) is not None


def drop_unused_density(network: Network, bundle: Bundle) -> None:
    """Save a model that counts by its peaks again, as fast as one that never had a density."""
    if has_density(network) and not _counts_by_density(bundle.card):
        save_network(load_network(bundle), bundle.folder, bands=len(bundle.card.imagery.bands))


def load_network(bundle: Bundle) -> Network:
    network, weights = build_network(bundle.card), load_file(bundle.folder / WEIGHTS)
    # An earlier MobileNet was stored with stages that it never used.
    network.load_state_dict({name: weights[name] for name in network.state_dict()})
    return network.eval()
