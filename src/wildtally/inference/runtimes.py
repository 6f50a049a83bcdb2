"""What runs a bundle's network: the fastest of this machine's ways that the model has passed."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from wildtally.errors import WildtallyError
from wildtally.imagery.image import Pixels, Scaling
from wildtally.inference.openvino_runtime import OpenVinoRuntime
from wildtally.inference.radiometry import describe_cells
from wildtally.inference.torch_runtime import TorchRuntime, torch_has_gpu

if TYPE_CHECKING:
    from wildtally.models.bundle import Bundle, Device, Precision

Array = NDArray[np.float32]

PRECISION_VARIABLE = "WILDTALLY_PRECISION"
# Fastest first. Without VNNI, sums of 8-bit products saturate, and the counts would be wrong.
_INSTRUCTIONS: dict[Precision, set[str]] = {
    "int8": {"avx512_vnni", "avx_vnni"},
    "bf16": {"avx512_bf16"},
}


class Runtime(Protocol):
    name: str
    precision: Precision
    batch_px: int
    """About how many pixels it likes at a time."""
    lanes: int
    """How many calls it works on at once."""

    def __call__(self, pixels: Array) -> list[Array]:
        """The network's outputs for NHWC pixels, in fp32. Any thread may call."""


@runtime_checkable
class TakesStored(Protocol):
    """A runtime that standardises for itself, and so spares a window's copy in floats."""

    def from_stored(self, pixels: Pixels, scaling: Scaling, *, describe: bool) -> list[Array]:
        """The outputs for one window. With `describe`, the last is that of `describe_cells`."""


@runtime_checkable
class Bounded(Protocol):
    """A runtime that knows how much memory its network takes for each pixel."""

    most_px: int
    """Of a window with its context."""

    def release(self) -> None:
        """Give that memory back, until the next call."""


def run_window(
    network: Callable[[Array], Sequence[Array]],
    pixels: Pixels,
    scaling: Scaling,
    *,
    describe: bool = False,
) -> list[Array]:
    """As `from_stored`, for any network, and without the axis of the batch."""
    if isinstance(network, TakesStored):
        return [output[0] for output in network.from_stored(pixels, scaling, describe=describe)]
    inputs = scaling.apply(pixels)
    *outputs, last = (output[0] for output in network(inputs[None]))
    return [*outputs, describe_cells(inputs, last) if describe else last]


def load_runtime(bundle: Bundle, *, fp32: bool = False) -> Runtime:
    return start_runtime(bundle, *choose_runtime(bundle, fp32=fp32))


def choose_runtime(bundle: Bundle, *, fp32: bool = False) -> tuple[Device, Precision]:
    device: Device = "cuda" if has_gpu() else "cpu"
    checks = () if fp32 or fp32_is_asked_for() else bundle.card.precision_checks
    passed = {check.precision for check in checks if check.passed and check.device == device}
    return device, next((one for one in reduced_precisions(device) if one in passed), "fp32")


def start_runtime(bundle: Bundle, device: Device, precision: Precision) -> Runtime:
    if device == "cuda":
        return TorchRuntime(bundle, device, precision)
    return OpenVinoRuntime(bundle, precision)


def reduced_precisions(device: Device) -> list[Precision]:
    """Those that this machine has the instructions for, fastest first."""
    if device == "cuda":
        return ["fp16"]
    return [precision for precision, any_of in _INSTRUCTIONS.items() if any_of & cpu_flags()]


@cache
def cpu_flags() -> frozenset[str]:
    """OpenVINO's own list of capabilities does not tell whether a CPU has VNNI."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        return frozenset(next((line for line in lines if line.startswith("flags")), "").split())
    return frozenset()


def has_gpu() -> bool:
    """Looks for the driver first, because importing torch takes longer than counting a photo."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return torch_has_gpu()


def fp32_is_asked_for() -> bool:
    asked = os.environ.get(PRECISION_VARIABLE, "").strip().lower()
    if asked not in ("", "fp32"):
        raise WildtallyError(
            f"{PRECISION_VARIABLE} is {asked!r}: set it to fp32, or unset it for the fastest "
            "precision that the model was checked in"
        )
    return bool(asked)


class View(NamedTuple):
    is_transposed: bool
    mirrored_axes: tuple[int, ...]
    """Of NHWC pixels."""


# The first leaves the pixels as they are.
VIEWS = [View(*one) for one in product((False, True), ((), (1,), (2,), (1, 2)))]


class Turned:
    """A runtime whose maps are turned back, so that they still fit the image's labels."""

    def __init__(self, runtime: Runtime, view: View) -> None:
        self.name, self.precision = runtime.name, runtime.precision
        self.batch_px, self.lanes = runtime.batch_px, runtime.lanes
        self._runtime, self._view = runtime, view

    def __call__(self, pixels: Array) -> list[Array]:
        is_transposed, axes = self._view
        swapped = (1, 2) if is_transposed else (1, 1)
        outputs = self._runtime(np.flip(pixels, axes).swapaxes(*swapped).copy(order="K"))
        return [np.flip(it.swapaxes(*swapped), axes) if it.ndim > 2 else it for it in outputs]
