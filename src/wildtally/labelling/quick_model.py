"""The default detector, trained for a few steps on from the last round's.

It stays in memory and runs in PyTorch, since exporting it would take longer than its training.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import save

from wildtally.datasets.dataset import Sample, SplitData
from wildtally.inference.detection import DetectionCounter
from wildtally.inference.peaks import SCORE_FLOOR, Detections
from wildtally.inference.runtimes import Array
from wildtally.models.bundle import CARD, Bundle, DetectionCard, Precision
from wildtally.models.export import load_network
from wildtally.models.files import WEIGHTS
from wildtally.models.network import Network
from wildtally.models.unets import TokenHead
from wildtally.progress import track
from wildtally.review.jobs import NO_POINTS
from wildtally.storage.cache import cached
from wildtally.storage.files import remove, write_json
from wildtally.storage.workspace import workspace
from wildtally.study.loading import build_study
from wildtally.study.settings import Study
from wildtally.tasks.base import target_of
from wildtally.tasks.detection.tokens import Pose, kept_tokens
from wildtally.tasks.detection.training import build_setup
from wildtally.tasks.devices import device
from wildtally.tasks.training import Example, Examples
from wildtally.training.module import fit

# About twenty seconds of one core for a U-Net, and ten for a head on a frozen transformer.
_EXAMPLES = 1000
_KIND = "labelling"


@dataclass(frozen=True)
class QuickModel:
    name: str
    """Its key in the workspace's cache."""
    card: DetectionCard
    network: Network

    @classmethod
    def train(cls, data: SplitData, start: "QuickModel | None", *, name: str, seed: int) -> Self:
        """`data` has only training samples."""
        start = start if start and start.card.classes == data.dataset.classes else None
        like = start.card if start else None
        study = _quick_study(data.dataset.study, like)
        torch.manual_seed(seed)
        setup = build_setup(data.under(study), like)
        if start:
            setup.network.load_state_dict(start.network.state_dict())
        fit(replace(setup, training=_Repeated(setup.training, _EXAMPLES), epochs=1), seed=seed)

        def keep(folder: Path) -> None:
            weights = {key: it.contiguous() for key, it in setup.network.state_dict().items()}
            (folder / WEIGHTS).write_bytes(save(weights))
            write_json(folder / CARD, setup.card.model_dump(mode="json"))

        cached(_KIND, name, keep)
        if start:
            remove(workspace("cache", _KIND) / start.name)
        return cls(name, setup.card, setup.network)

    @classmethod
    def kept(cls, name: str) -> Self | None:
        """None once the cache has let it go, or on another machine."""
        if not (folder := workspace("cache", _KIND) / name).is_dir():
            return None
        card = DetectionCard.model_validate_json((folder / CARD).read_bytes())
        return cls(name, card, load_network(Bundle(folder, card)))

    def detect(self, samples: Sequence[Sample]) -> list[Detections]:
        """The peaks in each sample, however faint."""
        self.network.to(device()).eval()
        counter = DetectionCounter(self.card, _InMemory(self), min_score=SCORE_FLOOR)
        tallies = counter.count_all(map(target_of, samples))
        return [it.detections or NO_POINTS for it in track(tallies, "Looking", total=len(samples))]


@dataclass(frozen=True)
class _Repeated:
    """So many examples, each a new draw."""

    examples: Examples
    size: int

    def __len__(self) -> int:
        return self.size

    def draw(self, index: int, random: np.random.Generator) -> Example:
        return self.examples.draw(index % len(self.examples), random)


def _quick_study(study: Study, like: DetectionCard | None) -> Study:
    """The study's own network and schedule are for `train`, and may take hours."""
    kept = {"name", "task", "images", "labels", "bands", "match_radius", "water_index", "seed"}
    model = like.model_settings() if like else {"scale": study.model.scale}
    model["pretrained"] = study.model.pretrained and not like
    own = {"model": model, "training": {"density": False}}
    return build_study(study.model_dump(include=kept) | own)


@dataclass
class _InMemory:
    """A runtime. What a frozen transformer makes of a crop is worked out once for all rounds."""

    model: QuickModel
    name: str = "torch"
    precision: Precision = "fp32"
    batch_px: int = 0
    lanes: int = 1

    def __call__(self, pixels: Array) -> list[Array]:
        network, planes = self.model.network, torch.from_numpy(pixels).permute(0, 3, 1, 2)
        with torch.no_grad():
            if isinstance(network, TokenHead):
                file = kept_tokens(planes, Pose(), self.model.card, lambda: network.encoder)
                tokens = torch.from_numpy(np.load(file)).permute(2, 0, 1)[None]
                logits = network.logits_of_tokens(tokens.to(device()).float()).permute(0, 2, 3, 1)
            else:
                (logits,) = network(planes.to(device()))
        # The place of the embeddings, which only drift needs.
        return [logits.cpu().numpy(), np.empty((1, 0), np.float32)]
