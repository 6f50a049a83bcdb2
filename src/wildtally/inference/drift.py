"""Whether imagery is like what a model was trained on."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from wildtally.errors import WildtallyError
from wildtally.inference.light import TrainingLight
from wildtally.inference.radiometry import (
    CONTRAST,
    DARKEST,
    FINE_DETAIL,
    FIRST_BAND,
    Region,
    Vectors,
)

PROFILE = "imagery.safetensors"
SIGNS = ("hazy", "blurred", "other light", "other ground")
_LIGHT, GROUND = SIGNS.index("other light"), SIGNS.index("other ground")

# Of ordinary regions, for each sign. Together they flag at most 2.5%.
_FALSE_ALARMS = (0.005, 0.005, 0.005, 0.01)
# The limits are estimates, and held-out sites differ a little, so people are told to expect this.
FLAGGED_BY_CHANCE = 0.05
# A few hundred images cannot settle every direction of a covariance.
_SHRINKAGE = 0.001
# This much leaves only the main directions in which the training imagery varies.
_BROAD_SHRINKAGE = 0.5
# A large scene has some odd regions by chance, so it takes more than this to flag all of it.
_SHARE_BY_CHANCE = 0.2


@dataclass(frozen=True)
class DriftProfile:
    """The training imagery's radiometry and embeddings as Gaussians, and each sign's limit."""

    light: Vectors
    ground: Vectors
    broad_ground: Vectors
    usual: Vectors
    limits: Vectors

    @classmethod
    def fit(cls, training: Vectors, validation: Vectors, *, bands: int) -> Self:
        light, ground = _parts(training, FIRST_BAND + bands - CONTRAST)
        shape = (
            _gaussian(light, _SHRINKAGE),
            _gaussian(ground, _SHRINKAGE),
            _gaussian(ground, _BROAD_SHRINKAGE),
        )
        held_out, fitted = _signs(validation, *shape), _signs(training, *shape)
        # The training imagery adds to the evidence on radiometry. Its embeddings cannot, because
        # the network has learnt from it.
        fitted[:, _LIGHT] = _as_if_left_out(fitted[:, _LIGHT])
        ordinary = [*np.vstack([held_out, fitted]).T[:-1], held_out[:, -1]]
        usual = np.array([np.median(sign) for sign in ordinary], np.float32)
        return cls(*shape, usual, np.array(list(map(_limit, ordinary, _FALSE_ALARMS)), np.float32))

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """A model has none while it is being calibrated, or if its images were too few."""
        try:
            return cls(**load_file(folder / PROFILE)) if (folder / PROFILE).is_file() else None
        except (SafetensorError, TypeError):
            raise WildtallyError(f"{folder / PROFILE} is damaged: fetch it again") from None

    def save(self, folder: Path) -> None:
        (folder / PROFILE).write_bytes(save(asdict(self)))

    def scores(self, descriptions: Vectors, light: TrainingLight | None = None) -> Vectors:
        """For each of SIGNS: 0 is usual, and above 1 is unlike the training imagery."""
        signs = _signs(descriptions, self.light, self.ground, self.broad_ground)
        scores = (signs - self.usual) / (self.limits - self.usual)
        # Where the training imagery holds sea, a black image lies within the limit of every sign.
        # Darkness is a ratio, which no distance shows.
        if light:
            dimness = light.dimness(descriptions)
            scores[dimness > 1, _LIGHT] = np.maximum(scores[:, _LIGHT], dimness)[dimness > 1]
        return scores

    def light_distances(self, radiometry: Vectors) -> Vectors:
        """From the training imagery's radiometry, as a share of the distance that is flagged."""
        logarithms = _log_distance(radiometry[:, CONTRAST:], self.light) - self.limits[_LIGHT]
        distances: Vectors = np.exp(logarithms)
        return distances


def _signs(descriptions: Vectors, light: Vectors, ground: Vectors, broad: Vectors) -> Vectors:
    radiometry, embedding = _parts(descriptions, light.shape[1])
    # Haze lifts the darkest shadow. Blur takes fine detail, and leaves the contrast.
    softness = descriptions[:, CONTRAST] - descriptions[:, FINE_DETAIL]
    # Odd but ordinary ground lies far out in known directions, and another habitat in new ones.
    novelty = _log_distance(embedding, ground) - _log_distance(embedding, broad) / 2
    darkest = descriptions[:, DARKEST]
    return np.column_stack([darkest, softness, _log_distance(radiometry, light), novelty])


def _parts(descriptions: Vectors, radiometric: int) -> tuple[Vectors, Vectors]:
    """The radiometry, and the embedding as a direction, which contrast does not change."""
    radiometry, features = np.split(descriptions[:, CONTRAST:], [radiometric], axis=1)
    roots = np.sign(features) * np.sqrt(np.abs(features))
    return radiometry, roots / (np.linalg.norm(roots, axis=1, keepdims=True) + 1e-9)


def _log_distance(vectors: Vectors, gaussian: Vectors) -> Vectors:
    # Not `@`, whose threads would go on spinning beside the network's.
    whitened = np.einsum("ij,jk->ik", vectors - gaussian[0], gaussian[1:])
    distances: Vectors = np.log(np.linalg.norm(whitened, axis=1) + 0.01)
    return distances


def _as_if_left_out(log_distances: Vectors) -> Vectors:
    """Each point pulls a Gaussian towards itself, by its leverage."""
    n = len(log_distances)
    leverage = np.minimum(np.exp(2 * log_distances) * n / (n - 1) ** 2, 0.99)
    left_out: Vectors = log_distances + math.log(n / (n - 1)) - np.log1p(-leverage) / 2
    return left_out


def _gaussian(vectors: Vectors, shrinkage: float) -> Vectors:
    """The mean, above the matrix that whitens."""
    covariance = np.cov(vectors, rowvar=False)
    covariance += (shrinkage * covariance.diagonal().mean() + 1e-9) * np.eye(len(covariance))
    whitening = np.linalg.cholesky(np.linalg.inv(covariance))
    return np.vstack([vectors.mean(axis=0), whitening]).astype(np.float32)


def _limit(ordinary: NDArray[np.floating], false_alarms: float) -> float:
    """The higher of a rank, which suits many values, and a t limit, which suits a few."""
    from scipy.special import stdtrit

    n, kept = len(ordinary), 1 - false_alarms
    ordered = np.sort(ordinary)
    by_rank = ordered[min(math.ceil(kept * (n + 1)), n) - 1]
    # Too few values do not reach so far into the tail, which is then taken to be exponential.
    top = ordered[n * 3 // 4 - 1 :]
    by_rank += (top[1:] - top[0]).mean() * max(-math.log((n + 1) * false_alarms), 0)
    reach = stdtrit(n - 1, kept) * math.sqrt(1 + 1 / n) * ordinary.std(ddof=1)
    return float(max(by_rank, ordinary.mean() + reach)) + 1e-3


def signs_of(regions: Sequence[Region]) -> str:
    """What is unusual about any of the regions. Haze and blur explain the other signs."""
    shown = np.array([region.values > 1 for region in regions])
    shown[shown[:, :_LIGHT].any(axis=1), _LIGHT:] = False
    return ", ".join(compress(SIGNS, shown.max(axis=0)))


def unlike(regions: Sequence[Region]) -> list[Region]:
    return [region for region in regions if region.values.max() > 1]


def judge_image(regions: Sequence[Region]) -> tuple[str, float]:
    """An image's signs if it is flagged, and the share of its regions that are, or NaN."""
    if not regions:
        return "", math.nan
    flagged = unlike(regions)
    share = len(flagged) / len(regions)
    is_flagged = share > _SHARE_BY_CHANCE and len(flagged) >= min(2, len(regions))
    return signs_of(flagged) if is_flagged else "", round(share, 4)
