"""What a family of backbones declares: its strides, its parameter groups and how it is frozen."""

from dataclasses import dataclass
from typing import Any, ClassVar

import timm
from huggingface_hub import try_to_load_from_cache
from torch import nn

from wildtally.errors import WildtallyError

_STEM_STRIDE = 4


@dataclass(frozen=True)
class Backbone:
    """A timm architecture. As it stands, this serves any that is laid out like a ResNet."""

    name: str

    prefixes: ClassVar[tuple[str, ...]] = ()
    """How the names of the family's members begin."""
    strides: ClassVar[tuple[int, ...]] = (2, 4, 8, 16, 32)
    """Of each feature map that timm gives, in pixels."""
    early_stride: ClassVar[int] = 8
    """The layers up to this feature map are the early ones, which learn most slowly."""
    never_frozen: ClassVar[tuple[type[nn.Module], ...]] = (nn.BatchNorm2d, nn.GroupNorm)
    """The layers that go on learning in a frozen stage, to suit the new imagery."""
    always_frozen: ClassVar[bool] = False
    """Whether every stage of training is a frozen one."""
    gains_from_int8: ClassVar[bool] = True

    def build(self, *, bands: int, strides: list[int], pretrained: bool) -> Any:
        """An encoder that gives a feature map at each of `strides`, and ends with the last."""
        self._require(strides)
        indices = [self.strides.index(stride) for stride in strides]
        encoder = self._create(
            pretrained=pretrained, in_chans=bands, features_only=True, out_indices=indices
        )
        if encoder.feature_info.reduction() != strides:
            raise self._unsuited(f"it has no features at strides {strides}")
        return encoder

    def parameter_groups(self, encoder: Any) -> tuple[list[nn.Parameter], list[nn.Parameter]]:
        """The parameters of the early layers, and those of the rest."""
        return _parted_at(encoder, self.early_stride)

    def stem(self, encoder: Any) -> list[nn.Parameter]:
        """The parameters of the first layers, which find edges and colours in any photo."""
        return _parted_at(encoder, _STEM_STRIDE)[0]

    def freeze(self, encoder: nn.Module) -> None:
        encoder.requires_grad_(False)
        for layer in encoder.modules():
            if isinstance(layer, self.never_frozen):
                layer.requires_grad_(True)

    def confine(self, encoder: nn.Module) -> None:
        """Change the layers that see the whole input, which a detector's must not."""

    def for_export(self, network: Any) -> Any:
        """A trained network on this encoder, or a faster copy that gives the same answers."""
        return network

    def _require(self, strides: list[int]) -> None:
        if missing := sorted(set(strides) - set(self.strides)):
            raise WildtallyError(
                f"the encoder {self.name} has no features at stride {missing[0]}, which this "
                "`model.network` needs: choose another encoder"
            )

    def _create(self, *, pretrained: bool, **options: Any) -> Any:
        try:
            return timm.create_model(
                self.name,
                pretrained=pretrained,
                pretrained_cfg_overlay=self._cached_weights() if pretrained else None,
                **options,
            )
        except Exception as error:
            if pretrained:
                # An architecture that cannot be built is not the connection's fault.
                self._create(pretrained=False, **options)
                raise WildtallyError(
                    f"cannot load the encoder {self.name} ({error}). Its weights come from "
                    "huggingface.co on first use: check the connection, or copy them into the "
                    "folder that HF_HOME names. For a cluster, add the encoder to WEIGHTS in "
                    "`make images`"
                ) from error
            raise self._unsuited(str(error)) from error

    def _unsuited(self, why: str) -> WildtallyError:
        return WildtallyError(
            f"the encoder {self.name} cannot be used ({why}): choose a ResNet, a MobileNet or a "
            "DINOv2, such as resnet18.tv_in1k, mobilenetv4_conv_small.e2400_r224_in1k or "
            "vit_small_patch14_dinov2.lvd142m"
        )

    def _cached_weights(self) -> dict[str, str] | None:
        """Left to itself, timm asks the hub on every load whether the weights have changed."""
        source = timm.get_pretrained_cfg(self.name)
        if not (source and source.hf_hub_id):
            return None
        path = try_to_load_from_cache(source.hf_hub_id, "model.safetensors")
        return {"file": path} if isinstance(path, str) else None


def _parted_at(encoder: Any, stride: int) -> tuple[list[nn.Parameter], list[nn.Parameter]]:
    """The parameters up to the feature map of this stride, and those after it."""
    last = next(one["module"] for one in encoder.feature_info.info if one["reduction"] == stride)
    layers = list(encoder.named_modules())
    # timm flattens the module `stages.1` to `stages_1` when it cuts a network short.
    inside = [_flat(name).startswith(_flat(last)) for name, _ in layers]
    end = len(layers) - inside[::-1].index(True)
    own = [list(layer.parameters(recurse=False)) for _, layer in layers]
    return [p for ps in own[:end] for p in ps], [p for ps in own[end:] for p in ps]


def _flat(module_name: str) -> str:
    return module_name.replace(".", "_") + "_"
