"""The record of an audit's design. It outlives the count that it was drawn from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field

from wildtally.storage.files import write_text
from wildtally.storage.formats import Stored
from wildtally.storage.places import Place
from wildtally.storage.results import AUDIT
from wildtally.surveys.audits.sampling import Sample, draw
from wildtally.surveys.audits.units import Unit

PLAN = Path(AUDIT, "plan.json")


@dataclass(frozen=True)
class Entry:
    unit: Unit
    predicted: dict[str, float]
    """By column of counts.csv, when the unit entered the audit."""
    size: float
    random_number: float
    probability: float = 0.0


@dataclass(frozen=True)
class CutOut:
    name: str
    """What the sheet calls the unit."""
    file: str
    pictures: tuple[str, ...]
    """The digests of the image and of the cut-out, under which a model may have trained on it."""


class Plan(Stored):
    seed: int
    tile_px: int
    model_uri: str
    model_digest: str
    n: int = 0
    count_digest: str = ""
    image_keys: list[str] = Field([], description="Of that count's images, in its order.")
    entries: list[Entry] = Field([])
    cut_outs: dict[str, CutOut] = Field({}, description="By unit: drawn now, or ever recounted.")

    @classmethod
    def load(cls, folder: Place) -> Self | None:
        try:
            return cls.read(folder / PLAN, cure="restore it from a copy")
        except FileNotFoundError:
            return None

    def save(self, folder: Place) -> None:
        write_text(folder / PLAN, self.model_dump_json())

    def sample(self) -> Sample:
        sizes, numbers = np.transpose([(entry.size, entry.random_number) for entry in self.entries])
        return draw(sizes, numbers, self.n)

    def drawn_keys(self) -> list[str]:
        return [self.entries[index].unit.key for index in self.sample().drawn]
