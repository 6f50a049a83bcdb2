"""A bundle's weights on a GPU."""

import threading
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wildtally.models.bundle import Bundle, Precision
from wildtally.storage.threads import ResourcePool


class TorchRuntime:
    """Each lane has a stream of its own, so one batch is copied while another is computed."""

    batch_px = 4_000_000
    lanes = 2

    def __init__(self, bundle: Bundle, device: str, precision: Precision = "fp32") -> None:
        import torch

        from wildtally.models.export import ChannelsLast, finishing_in_fp32, load_network

        self.name, self.precision = f"torch {device} {precision}", precision
        self._device, self._on_gpu = device, device == "cuda"
        network = ChannelsLast(finishing_in_fp32(load_network(bundle)))
        self._network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._streams = ResourcePool(
            torch.cuda.Stream() if self._on_gpu else None for _ in range(self.lanes)
        )
        self._lock = threading.Lock()

    def __call__(self, pixels: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        import torch

        batch, mixed = torch.from_numpy(pixels), self.precision == "fp16"
        batch = batch.pin_memory() if self._on_gpu else batch
        with (
            self._streams.taken() as stream,
            torch.cuda.stream(stream) if stream else nullcontext(),
        ):
            batch = batch.to(self._device, non_blocking=True)
            outputs = self._outputs(batch, mixed=mixed)
            # Imagery far brighter than any that was checked could overflow fp16.
            if mixed and not all(np.isfinite(output).all() for output in outputs):
                outputs = self._outputs(batch, mixed=False)
        return outputs

    def _outputs(self, batch: Any, *, mixed: bool) -> list[NDArray[np.float32]]:
        import torch

        # TF32 would make a GPU's counts differ from a CPU's in the third digit.
        exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        halved = torch.autocast(self._device, torch.float16, enabled=mixed)
        with self._lock, exact, halved, torch.inference_mode():
            outputs = self._network(batch)
        # The work is only queued so far. Waiting for it outside the lock lets the next be queued.
        return [output.float().cpu().numpy() for output in outputs]
