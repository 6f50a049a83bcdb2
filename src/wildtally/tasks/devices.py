"""The device that trains, and its fastest precision."""

from typing import Literal

import torch

from wildtally.inference.torch_runtime import torch_has_gpu


def device() -> torch.device:
    """With no index, since each rank has made its own GPU the current one."""
    return torch.device("cuda" if torch_has_gpu() else "cpu")


def has_bf16() -> bool:
    """Emulated bf16 is slower than fp32, so only the hardware's own counts."""
    if torch_has_gpu():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def precision() -> Literal["bf16-mixed", "32-true"]:
    return "bf16-mixed" if has_bf16() else "32-true"


def autocast() -> torch.autocast:
    """The same precision, for work outside Lightning's loop."""
    return torch.autocast(device().type, torch.bfloat16, enabled=has_bf16())
