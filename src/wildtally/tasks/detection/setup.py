"""A detector's training step, and its validation by F1."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wildtally.inference.density import find_shares, reach_for, round_shares
from wildtally.inference.peaks import SCORE_FLOOR, Detections, find_peaks
from wildtally.models.augment import augment
from wildtally.models.density import density_loss
from wildtally.models.losses import focal_loss
from wildtally.models.network import Detector
from wildtally.models.unets import TokenHead
from wildtally.tasks.training import TrainingSetup

if TYPE_CHECKING:
    from wildtally.models.bundle import DetectionCard

_THRESHOLDS = np.linspace(SCORE_FLOOR, 0.98, 49)
# In units of the labels' loss, so that a teacher weighs the same on sparse ground as in a crowd.
_IMITATION_WEIGHT = 3


@dataclass
class DetectionSetup(TrainingSetup):
    card: DetectionCard
    network: Detector
    radius_px: float
    """The match radius in working pixels."""

    def augmented(self, batch: Sequence[Tensor]) -> list[Tensor]:
        changes = self.settings.augmentation
        return augment(*self.standardised(batch), settings=changes, scaling=self.card.scaling)

    def loss(self, augmented: Sequence[Tensor]) -> Tensor:
        (pixels, *maps), settings = augmented, self.settings
        with self.network.keeping_maps() as features:
            logits = self._logits(pixels)
        first = self.network.border_px // self.card.output_stride
        inner = slice(first, first + logits.shape[-1])
        targets, scored = (values[..., inner, inner] for values in maps)
        classes, scored = len(self.card.classes), scored[:, 0]
        focus = {"gamma": settings.focal_gamma, "alpha": settings.focal_alpha}
        loss = focal_loss(logits[:, :classes], targets[:, :classes], scored, **focus)
        if settings.density:
            loss = loss + density_loss(logits[:, classes], targets[:, classes], scored)
        if self.teacher:
            imitation = self.teacher.error_of(self.network, features, pixels)
            loss = loss + _IMITATION_WEIGHT * loss.detach() * imitation
        return loss

    def _logits(self, inputs: Tensor) -> Tensor:
        return self.network.inner_logits(inputs)

    def judge(self, batch: Sequence[Tensor]) -> Tensor:
        """For each threshold: twice the matches, and the detections plus the labels.

        A density is judged as one more threshold. In a crowd it settles later than the peaks do.
        """
        from wildtally.labels.matching import hits_by_score
        from wildtally.models.bundle import Density

        pixels, scored, truth = self.standardised(batch)
        logits, radius = self.network(pixels)[0][0].cpu().numpy(), self.card.peak_radius
        is_scored, points = scored[0].cpu().numpy(), truth[0].cpu().numpy()

        def on_scored_ground(found: Detections) -> Detections:
            cols, rows = found.xy.astype(int).T
            return replace(found, xy=found.xy * self.card.output_stride)[is_scored[rows, cols]]

        def tally(found: Detections, thresholds: NDArray[np.float64]) -> NDArray[np.int64]:
            hits = hits_by_score(points, found.xy, found.scores, self.radius_px)
            kept = found.scores >= thresholds[:, None]
            return np.stack([2 * (kept & hits).sum(1), kept.sum(1) + len(points)])

        classes = logits[..., : len(self.card.classes)]
        peaks = find_peaks(classes, radius=radius, min_score=SCORE_FLOOR)
        tallies = [tally(on_scored_ground(peaks), _THRESHOLDS)]
        if self.settings.density:
            shares = find_shares(logits, Density(reach=reach_for(radius)), radius=radius)
            rounded = round_shares(on_scored_ground(shares), scale=(1, 1), threshold=0.5)
            tallies.append(tally(rounded, np.array([0.5])))
        return torch.tensor(np.hstack(tallies), dtype=torch.float64, device=pixels.device)

    def error(self, tallies: Tensor) -> float:
        return 1 - float((tallies[0] / tallies[1].clamp(min=1)).max())


@dataclass
class TokenSetup(DetectionSetup):
    """Its training examples are tokens, from tiles that were changed before they were encoded."""

    def augmented(self, batch: Sequence[Tensor]) -> list[Tensor]:
        tokens, *maps = batch
        return [tokens.permute(0, 3, 1, 2).float(), *maps]

    def _logits(self, inputs: Tensor) -> Tensor:
        assert isinstance(self.network, TokenHead)
        return self.network.logits_of_tokens(inputs)
