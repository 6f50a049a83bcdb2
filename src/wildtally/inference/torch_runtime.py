"""A bundle's weights on a GPU."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wildtally.imagery.image import Pixels, Scaling
from wildtally.inference.radiometry import Array, describe_batch
from wildtally.progress import note
from wildtally.storage.threads import thread_budget

if TYPE_CHECKING:
    from torch import Tensor

    from wildtally.models.bundle import Bundle, Precision

_MOST_LANES = 12


def torch_has_gpu() -> bool:
    """Whether there is a card that works. Training and counting both go by this."""
    import torch

    return torch.cuda.is_available() and _card_convolves()


@cache
def _card_convolves() -> bool:
    """A card that torch has no kernels for, such as a V100, still says that it is available."""
    import torch

    try:
        ones = torch.ones(1, 1, 3, 3, device="cuda")
        torch.conv2d(ones, ones).relu().item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        note(f"PyTorch {torch.__version__} cannot use the GPU, so the CPU does the work ({cause})")
        return False
    return True


class TorchRuntime:
    """Callers copy to and from pinned memory side by side, and one thread queues the GPU's work.

    It is always the same one, because cuDNN plans every convolution anew for each thread.
    """

    batch_px = 4_000_000

    def __init__(self, bundle: Bundle, device: str, precision: Precision = "fp32") -> None:
        import torch

        from wildtally.models.export import ChannelsLast, finishing_in_fp32, load_network

        self.name, self.precision = f"torch {device} {precision}", precision
        self.lanes = min(thread_budget(), _MOST_LANES)
        self._device, self._on_gpu = device, device == "cuda"
        network = ChannelsLast(finishing_in_fp32(load_network(bundle)))
        self._network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._queue = ThreadPoolExecutor(1)

    def __call__(self, pixels: Array) -> list[Array]:
        # As they lie in memory, with the bands one after another.
        planes = self._pinned(pixels.transpose(0, 3, 1, 2))
        return self._run(lambda: self._sent(planes), describe=False)

    def from_stored(self, pixels: Pixels, scaling: Scaling, *, describe: bool) -> list[Array]:
        """On the CPU, standardising and describing would take far longer than the network."""
        from wildtally.models.augment import standardise

        values = self._pinned(pixels.values[None])
        valid = None if pixels.valid is None else self._pinned(pixels.valid[None])

        def standardised() -> Tensor:
            mask = None if valid is None else self._sent(valid)
            return standardise(self._sent(values), mask, scaling)

        return self._run(standardised, describe=describe)

    def _pinned(self, array: NDArray[Any]) -> Tensor:
        import torch

        dtype = getattr(torch, array.dtype.name)
        pinned = torch.empty(array.shape, dtype=dtype, pin_memory=self._on_gpu)
        np.copyto(pinned.numpy(), array)
        return pinned

    def _sent(self, pinned: Tensor) -> Tensor:
        return pinned.to(self._device, non_blocking=True)

    def _run(self, inputs: Callable[[], Tensor], *, describe: bool) -> list[Array]:
        # Imagery far brighter than any that was checked could overflow fp16.
        for mixed in [True, False] if self.precision == "fp16" else [False]:
            *outputs, total = self._queue.submit(self._launch, inputs, mixed, describe).result()()
            if total.isfinite():
                break
        # Copies, so that a result that is kept does not hold on to pinned memory.
        return [output.numpy().copy() for output in outputs]

    def _launch(
        self, inputs: Callable[[], Tensor], mixed: bool, describe: bool
    ) -> Callable[[], list[Tensor]]:
        """Gives what waits for the outputs. After them comes the sum of all their values."""
        import torch

        # TF32 would make a GPU's counts differ from a CPU's in the third digit.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False), torch.inference_mode():
            pixels = inputs().contiguous(memory_format=torch.channels_last)
            with torch.autocast(self._device, torch.float16, enabled=mixed):
                outputs = [output.float() for output in self._network(pixels.permute(0, 2, 3, 1))]
            if describe:
                outputs[-1] = describe_batch(pixels, outputs[-1])
            outputs.append(torch.stack([output.sum() for output in outputs]).sum())
            outputs = [output.contiguous().to("cpu", non_blocking=True) for output in outputs]
        done = torch.cuda.Event(blocking=True) if self._on_gpu else None
        if done:
            done.record()

        def wait() -> list[Tensor]:
            if done:
                done.synchronize()
            return outputs

        return wait
