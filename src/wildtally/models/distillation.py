"""Teaching a small encoder to see what a trained one sees (Romero et al. 2015).

A label says little about each pixel. A teacher's feature maps say much, and bring with them what
it learnt in pretraining.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from wildtally.models.network import Network

if TYPE_CHECKING:
    from wildtally.models.bundle import Card

# The deepest ones, which a student and its teacher must have at the same strides.
_MAPS = 2
_ADAPTERS = "adapters"


@dataclass(frozen=True)
class Teacher:
    card: Card
    encoder: Any

    def enrol(self, student: Network) -> None:
        """Give it layers that turn its maps into the teacher's, to learn along with the rest."""
        widths = (it.feature_info.channels()[-_MAPS:] for it in (student.encoder, self.encoder))
        layers = (nn.Conv2d(own, wanted, 1) for own, wanted in zip(*widths, strict=True))
        student.add_module(_ADAPTERS, nn.ModuleList(layers))
        self.encoder.eval().to(memory_format=torch.channels_last)

    def dismiss(self, student: Network) -> None:
        delattr(student, _ADAPTERS)

    def error_of(self, student: Network, maps: Sequence[Tensor], pixels: Tensor) -> Tensor:
        """The share of each map's variance that the student's `maps` miss, summed."""
        with torch.no_grad():
            wanted = self.encoder.to(pixels.device)(pixels)[-_MAPS:]
        adapters = student.get_submodule(_ADAPTERS).children()
        errors = [
            functional.mse_loss(adapter(own).float(), (theirs / (theirs.std() + 1e-6)).float())
            for adapter, own, theirs in zip(adapters, maps[-_MAPS:], wanted, strict=True)
        ]
        return torch.stack(errors).sum()
