"""Pretrained backbones from timm, cut off after a chosen stage."""

from typing import Any

import timm
from huggingface_hub import try_to_load_from_cache

from wildtally.errors import WildtallyError


def build_encoder(name: str, *, bands: int, strides: list[int], pretrained: bool) -> Any:
    """A module that gives a feature map at each of `strides`, which are powers of two."""
    if not timm.is_model(name):
        raise WildtallyError(f"`model.encoder` is {name!r}, which timm does not have")
    # A ResNet's first feature map is at stride 2, and a VGG's at stride 1.
    first = 0 if name.startswith("vgg") else 1
    stages = [stride.bit_length() - 1 - first for stride in strides]
    try:
        encoder: Any = timm.create_model(
            name,
            pretrained=pretrained,
            pretrained_cfg_overlay=_cached_weights(name) if pretrained else None,
            features_only=True,
            out_indices=stages,
            in_chans=bands,
        )
    except Exception as error:
        raise WildtallyError(
            f"cannot load the encoder {name} ({error}). Its weights come from huggingface.co on "
            "first use: check the connection, or copy them into the folder that HF_HOME names. "
            "For a cluster, add the encoder to WEIGHTS in `make images`"
        ) from error
    if encoder.feature_info.reduction() != strides:
        raise WildtallyError(f"the encoder {name} has no features at strides {strides}")
    return encoder


def _cached_weights(name: str) -> dict[str, str] | None:
    """Left to itself, timm asks the hub on every load whether the weights have changed."""
    source = timm.get_pretrained_cfg(name)
    if not (source and source.hf_hub_id):
        return None
    path = try_to_load_from_cache(source.hf_hub_id, "model.safetensors")
    return {"file": path} if isinstance(path, str) else None
