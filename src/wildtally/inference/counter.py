"""What counting takes and gives, for either task, and an image's result as a row."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wildtally.errors import ImageError
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image, ImageFacts, ImageFiles
from wildtally.imagery.sketch import BLANK, Sketch
from wildtally.inference.drift import judge_image
from wildtally.inference.light import Levels
from wildtally.inference.peaks import Detections
from wildtally.inference.radiometry import Region
from wildtally.inference.suitability import Suitability
from wildtally.models.bundle import Card
from wildtally.storage.prefetch import fetched_ahead

POINT_COLUMNS = ("image", "x", "y", "score", "class")


@dataclass(frozen=True)
class Target:
    """An image to count, or a part of one."""

    files: ImageFiles
    area: Any = None
    """A shapely geometry in the image's pixels. It takes the place of `files.mask`."""
    region: Window | None = None
    """A window around `area`, which spares a detector the rest of the scene."""
    map_path: Path | None = None
    """Where a detector writes its probability map, which is too large to hand back."""
    refusal: str = ""
    """Why it fails, where that is known from the survey's other images."""
    is_labelled: bool = False
    """It is then counted however unsuited the model is, since its score will show the harm."""
    on_counted: "Callable[[Tally, Image], None] | None" = None
    """A detector shows it the image at the network's scale, before a photo's pixels are let go."""

    def where_to_count(self, facts: ImageFacts) -> Any:
        if self.area is not None or not self.files.mask:
            return self.area
        import shapely

        from wildtally.imagery.masks import read_area

        area = read_area(self.files.mask, facts)
        if shapely.clip_by_rect(area, 0, 0, facts.width, facts.height).area < 1:
            raise ImageError(
                f"{self.files.mask} covers no part of {self.files.image}: check that it is this "
                "scene's mask, and that both have the right CRS"
            )
        return area


@dataclass(frozen=True)
class Tally:
    target: Target
    facts: ImageFacts
    counts: NDArray[np.float64]
    """By class."""
    surveyed_px: float
    detections: Detections | None = None
    heat: NDArray[np.float32] | None = field(default=None, repr=False)
    warning: str = ""
    regions: Sequence[Region] = field(default=(), repr=False)
    """Those that could be compared with the training imagery."""
    region_counts: Mapping[Window, float] = field(default_factory=dict, repr=False)
    """A regressor's, which has no points to tell them by."""
    sketch: Sketch = field(default_factory=BLANK.copy, repr=False)
    """Of the pixels that were read, by which a copy is found without reading them again."""
    levels: Levels = field(default_factory=Levels, repr=False)
    unsuited: str = ""
    """Why `count` would refuse this labelled image."""

    @property
    def count(self) -> float:
        return float(self.counts.sum())

    @property
    def surveyed_m2(self) -> float | None:
        place = self.facts.georeference
        pixel_m = place.resolution_m if place else self.facts.resolution_m
        return self.surveyed_px * pixel_m**2 if pixel_m else None


@dataclass(frozen=True)
class Failure:
    target: Target
    reason: str


def fetched(targets: Iterable[Target]) -> Iterator[Target]:
    """Small images in S3 are fetched many at a time, ahead of a counter's few threads."""
    return fetched_ahead(targets, lambda target: () if target.refusal else target.files.paths)


class Counter(ABC):
    finds_points: bool
    suitability: Suitability

    @abstractmethod
    def _count(self, targets: Iterable[Target]) -> Iterator[Tally | Failure]:
        """A result for each target, in order, whatever its values are."""

    def count(self, targets: Iterable[Target]) -> Iterator[Tally | Failure]:
        """A result for each target, in order. An image that the model cannot count fails alone."""
        for result in self._count(targets):
            if isinstance(result, Failure) or not (reason := self._why_unsuited(result)):
                yield result
            elif result.target.is_labelled:
                yield replace(result, unsuited=reason)
            else:
                if result.target.map_path:
                    result.target.map_path.unlink(missing_ok=True)
                yield Failure(result.target, reason)

    def count_all(self, targets: Iterable[Target]) -> Iterator[Tally]:
        """For labelled data, where a missing image would bias a score."""
        for result in self.count(fetched(replace(one, is_labelled=True) for one in targets)):
            if isinstance(result, Failure):
                raise ImageError(result.reason)
            yield result

    @contextmanager
    def _opened(self, target: Target) -> Iterator[Image]:
        if target.refusal:
            raise ImageError(target.refusal)
        with self.suitability.card.imagery.open(target.files) as image:
            reason = self.suitability.why_out_of_scale(target.files, image.facts)
            if reason and not target.is_labelled:
                raise ImageError(reason)
            yield image

    def _why_unsuited(self, tally: Tally) -> str:
        target, facts = tally.target, tally.facts
        if reason := self.suitability.why_out_of_scale(target.files, facts):
            return reason
        for doubt in self.suitability.doubts(target.files, facts, tally.levels, tally.regions):
            if not doubt.cured:
                return doubt.reason
            trial = replace(target, files=doubt.cured, map_path=None, on_counted=None)
            [cured] = self._count([trial])
            if isinstance(cured, Tally) and doubt.is_borne_out(tally, cured):
                return doubt.reason
        return ""


def count_columns(classes: Sequence[str]) -> list[str]:
    by_class = [f"count_{name}" for name in classes] if len(classes) > 1 else []
    return ["image", "count", "status", *by_class, "surveyed_m2", "drift", "drift_share", "note"]


def count_row(result: Tally | Failure, classes: Sequence[str]) -> list[object]:
    """A failed image has no count, which is not a count of zero."""
    image, shown = result.target.files.image, len(classes) if len(classes) > 1 else 0
    if isinstance(result, Failure):
        return [image, math.nan, "failed", *[math.nan] * (shown + 1), "", math.nan, result.reason]
    number = _to_four_places if result.detections is None else int
    by_class = [number(count) for count in result.counts[:shown]]
    surveyed_m2 = math.nan if result.surveyed_m2 is None else round(result.surveyed_m2, 2)
    note = result.warning if result.surveyed_px else "it holds no pixels to survey"
    return [
        image,
        number(result.count),
        "ok",
        *by_class,
        surveyed_m2,
        *judge_image(result.regions),
        note,
    ]


def count_table(rows: Iterable[list[object]], card: Card) -> pd.DataFrame:
    """For callers who get no summary, so that each note must say if the model is unproven."""
    counts = pd.DataFrame(rows, columns=count_columns(card.classes))
    if card.unproven:
        counts["note"] = [". ".join(filter(None, [own, card.unproven])) for own in counts["note"]]
    return counts


def _to_four_places(count: float) -> float:
    return round(float(count), 4)
