"""Optimisers and schedules: the stages of training, Muon, and the learning-rate finder."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler, MultiStepLR, OneCycleLR

from wildtally.models.network import Network
from wildtally.progress import track
from wildtally.tasks.devices import autocast, device, has_bf16
from wildtally.tasks.training import TrainingSetup
from wildtally.training.data import training_loader
from wildtally.training.hardware import Ranks
from wildtally.training.replay import Replayed

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ITERATIONS = 5
# The size of a usual AdamW update, so that one learning rate and one weight decay serve both.
_UPDATE_RMS = 0.2


class Muon(torch.optim.AdamW):
    """AdamW, except in groups marked `orthogonal`: they move as far in every direction."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        groups = [group for group in self.param_groups if group["orthogonal"]]
        moving = [(it, g) for g in groups for it in g["params"] if it.grad is not None]
        if moving:
            with torch.no_grad():
                aheads = [ahead for group in groups for ahead in self._look_ahead(group)]
                for (kernel, group), update in zip(moving, self._updates(aheads), strict=True):
                    size = _UPDATE_RMS * max(len(kernel), kernel.numel() // len(kernel)) ** 0.5
                    kernel.sub_(update, alpha=group["lr"] * size)
        super().step()
        return loss

    @cached_property
    def _updates(self) -> Replayed:
        return Replayed(_orthogonalise_kernels)

    def _look_ahead(self, group: dict[str, Any]) -> Sequence[Tensor]:
        """Decay a group's kernels, and take their gradients, which come back with momentum."""
        kernels = [kernel for kernel in group["params"] if kernel.grad is not None]
        if not kernels:
            return []
        gradients, momentum = [kernel.grad for kernel in kernels], group["betas"][0]
        for kernel in kernels:
            # AdamW passes over a parameter that has no gradient.
            kernel.grad = None
            if not (state := self.state[kernel]):
                # AdamW loads no state that lacks a step.
                state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(kernel))
        averages = [self.state[kernel]["exp_avg"] for kernel in kernels]
        torch._foreach_lerp_(averages, gradients, 1 - momentum)
        torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
        return torch._foreach_lerp(gradients, averages, momentum)


def _orthogonalise_kernels(kernels: Sequence[Tensor]) -> list[Tensor]:
    """A GPU takes those of one shape together. A CPU would gain nothing by it."""
    together, updates = defaultdict(list), list(kernels)
    for index, kernel in enumerate(kernels):
        together[kernel.shape if kernel.is_cuda else index].append(index)
    for indices in together.values():
        # In this order, a channels-last kernel is a matrix without being copied.
        alike = [kernels[index].permute(0, 2, 3, 1) for index in indices]
        matrices = torch.stack(alike).flatten(2) if len(alike) > 1 else alike[0].flatten(1)
        turned = orthogonalise(matrices).reshape(-1, *alike[0].shape).permute(0, 1, 4, 2, 3)
        for index, update in zip(indices, turned, strict=True):
            updates[index] = update
    return updates


def orthogonalise(matrix: Tensor) -> Tensor:
    """The same directions, with every singular value brought near 1. It may be a stack of them."""
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / matrix.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-20)
    matrix = matrix.bfloat16() if has_bf16() else matrix
    add_product = torch.addmm if matrix.ndim == 2 else torch.baddbmm
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.mT
        matrix = add_product(matrix, add_product(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


_STEP_AFTER_EPOCHS = 5
# fastai trains the encoder's batch norm at a tenth of the head's rate while the rest is frozen.
_FROZEN_SHARES = (0.1, 0.1, 1.0)


@dataclass(frozen=True)
class Stage:
    epochs: int
    learning_rate: float | Literal["find"]
    rate_shares: tuple[float, ...]
    """Each parameter group's rate, as a share of the head's."""
    frozen: bool
    frozen_stem: bool = False


def stages_of(setup: TrainingSetup) -> list[Stage]:
    settings = setup.settings
    shares = (1 / settings.rate_spread, settings.rate_spread**-0.5, 1.0)
    stem = settings.frozen_stem is True
    stages = [
        Stage(settings.frozen_epochs, settings.frozen_learning_rate, _FROZEN_SHARES, frozen=True),
        Stage(setup.epochs, settings.learning_rate, shares, frozen=False, frozen_stem=stem),
    ]
    return [stage for stage in stages if stage.epochs]


def set_trainable(network: Network, stage: Stage) -> None:
    network.requires_grad_(True)
    if stage.frozen or network.backbone.always_frozen:
        network.freeze_encoder()
    elif stage.frozen_stem:
        for parameter in network.backbone.stem(network.encoder):
            parameter.requires_grad_(False)


def build_optimizer(setup: TrainingSetup, stage: Stage, rate: float) -> torch.optim.Optimizer:
    settings, groups = setup.settings, []
    for group, share in zip(setup.network.parameter_groups(), stage.rate_shares, strict=True):
        kinds: dict[tuple[bool, bool], list[nn.Parameter]] = defaultdict(list)
        for parameter in group:
            if parameter.requires_grad:
                orthogonal = settings.optimizer == "muon" and parameter.shape[2:] == (3, 3)
                kinds[parameter.ndim > 1, orthogonal].append(parameter)
        groups += [
            {
                "params": parameters,
                "lr": rate * share,
                "weight_decay": settings.weight_decay * decays,
                "orthogonal": orthogonal,
            }
            for (decays, orthogonal), parameters in kinds.items()
        ]
    kind = Muon if settings.optimizer == "muon" else torch.optim.AdamW
    return kind(groups, betas=(0.9, 0.99), fused=True)


def build_schedule(
    optimizer: torch.optim.Optimizer, name: str, *, epochs: int, steps_an_epoch: int
) -> LRScheduler:
    if name == "step":
        return MultiStepLR(optimizer, [_STEP_AFTER_EPOCHS * steps_an_epoch], gamma=0.1)
    rates = [group["lr"] for group in optimizer.param_groups]
    # OneCycleLR divides by the length of its rise, which must not be zero.
    steps = max(epochs * steps_an_epoch, 8)
    return OneCycleLR(optimizer, rates, total_steps=steps, pct_start=0.25)


_RATES = np.geomspace(1e-6, 1, 60)
_SMOOTHING = 0.85


def find_rate(
    setup: TrainingSetup, stage: Stage, *, batch_size: int, seed: int, ranks: Ranks
) -> float:
    """A tenth of the rate at which the smoothed loss was lowest. The network is left as it was."""
    network = setup.network.to(device()).train()
    before = copy.deepcopy(network.state_dict())
    optimizer = build_optimizer(setup, stage, 1.0)
    shares = [group["lr"] for group in optimizer.param_groups]
    loader = training_loader(setup, batch_size=batch_size, seed=seed, ranks=ranks)
    batches = chain.from_iterable(loader for _ in count())
    average, losses = 0.0, list[float]()
    for rate in track(_RATES, "Finding a learning rate", total=len(_RATES)):
        for group, share in zip(optimizer.param_groups, shares, strict=True):
            group["lr"] = float(rate) * share
        with autocast():
            loss = setup.loss(setup.augmented([values.to(device()) for values in next(batches)]))
        loss = loss * ranks.share_of(batch_size)
        optimizer.zero_grad()
        loss.backward()
        for parameter in network.parameters():
            if parameter.grad is not None:
                ranks.sum(parameter.grad)
        optimizer.step()
        average = _SMOOTHING * average + (1 - _SMOOTHING) * ranks.sum(loss.detach()).item()
        smoothed = average / (1 - _SMOOTHING ** (len(losses) + 1))
        if not math.isfinite(smoothed) or smoothed > 4 * min(losses, default=math.inf):
            break
        losses.append(smoothed)
    network.zero_grad()
    network.load_state_dict(before)
    # The first few averages are over too few batches to be trusted.
    skipped = min(10, len(losses) // 2)
    return float(_RATES[skipped + np.argmin(losses[skipped:] or [0])]) / 10
