"""How far a fit has come. On disk it is a checkpoint: one safetensors file, with JSON inside."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.optim import Optimizer

from wildtally.progress import note
from wildtally.storage.files import whole
from wildtally.storage.paths import AnyPath, S3Path
from wildtally.storage.threads import WriteBehind
from wildtally.storage.transfers import on_disk

_TENSORS = ("weights", "best_weights", "moments")
# Short epochs would otherwise send hundreds of megabytes every few seconds.
_UPLOAD_INTERVAL_S = 60


@dataclass(frozen=True)
class Epoch:
    epoch: int
    train_loss: float
    val_error: float
    """NaN where there is no validation data, and the last epoch is kept."""
    learning_rate: float
    seconds: float


@dataclass
class FitState:
    """The schedule and every random draw follow from the epoch's number, so need no state."""

    batch_size: int
    stage: int = 0
    epochs_in_stage: int = 0
    history: list[Epoch] = field(default_factory=list)
    best_error: float = math.inf
    weights: dict[str, Tensor] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    moments: dict[str, Tensor] = field(default_factory=dict)
    """The optimiser's state."""

    def add(self, epoch: Epoch, network: torch.nn.Module, optimizer: Optimizer) -> None:
        self.history.append(epoch)
        self.epochs_in_stage += 1
        self.weights = snapshot(network.state_dict())
        states = optimizer.state_dict()["state"]
        self.moments = snapshot(
            {f"{n}.{name}": values for n, state in states.items() for name, values in state.items()}
        )
        if math.isnan(epoch.val_error) or epoch.val_error <= self.best_error:
            self.best_error, self.best_weights = epoch.val_error, snapshot(self.weights)

    def next_stage(self) -> None:
        self.stage, self.epochs_in_stage, self.moments = self.stage + 1, 0, {}

    def restore(self, optimizer: Optimizer) -> None:
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        states: dict[int, dict[str, Tensor]] = {}
        for key, values in self.moments.items():
            number, name = key.split(".")
            # A fused optimiser takes for granted that a moment is laid out as its parameter is.
            laid_out = torch.empty_like(parameters[int(number)] if values.ndim else values)
            states.setdefault(int(number), {})[name] = laid_out.copy_(values)
        optimizer.load_state_dict({**optimizer.state_dict(), "state": states})

    def save(self, path: AnyPath) -> None:
        facts = {name: value for name, value in vars(self).items() if name not in _TENSORS}
        facts["history"] = [asdict(epoch) for epoch in self.history]
        tensors = {
            f"{kind}/{name}": values
            for kind in _TENSORS
            for name, values in getattr(self, kind).items()
        }
        with whole(path) as draft:
            save_file(tensors, draft, {"record": json.dumps(facts)})

    @classmethod
    def load(cls, path: AnyPath) -> Self | None:
        if not path.is_file():
            return None
        try:
            with on_disk(path) as file, safe_open(file, "pt") as stored:
                facts = json.loads(stored.metadata()["record"])
                record = cls(**{**facts, "history": [Epoch(**it) for it in facts["history"]]})
                for key in stored.offset_keys():
                    kind, name = key.split("/")
                    getattr(record, kind)[name] = stored.get_tensor(key).clone()
        except SafetensorError:
            note(f"The checkpoint {path} is damaged, so training starts again")
            return None
        return record


@contextmanager
def saving(checkpoint: AnyPath | None) -> Iterator[Callable[[FitState], None]]:
    """Gives what to call after each epoch. Training does not wait for an upload."""
    if not isinstance(checkpoint, S3Path):
        yield lambda record: record.save(checkpoint) if checkpoint else None
        return
    with WriteBehind(interval_s=_UPLOAD_INTERVAL_S) as later:
        # An epoch replaces the record's tensors and alters none, so the copy can share them.
        yield lambda it: later(partial(replace(it, history=[*it.history]).save, checkpoint))


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies that take no room on a GPU, laid out as safetensors needs."""
    return {
        name: torch.empty(values.shape, dtype=values.dtype).copy_(values.detach())
        for name, values in tensors.items()
    }
