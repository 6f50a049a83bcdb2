"""How large a survey's animals appear, told from its pictures where nothing else says.

A detector answers most strongly to animals of the size that it learnt. So a few windows with
animals in them are shown to it at several zooms. A regressor has no such peak to go by: its count
grows with the zoom.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from wildtally.errors import ImageError
from wildtally.imagery.geo import Window
from wildtally.imagery.image import Image, ImageFacts, Pixels
from wildtally.inference.counter import Counter, Target
from wildtally.inference.detection import DetectionCounter
from wildtally.inference.regression import read_within
from wildtally.models.bundle import ScaleResponse

_WINDOW_PX = 256
# Zooms are powers of the step, up to about 4 and down to about a quarter.
_STEP, _MOST_STEPS = 1.32, 5


@dataclass(frozen=True)
class _Effort:
    """The search for windows ends at the first of these."""

    animals: int
    windows: int
    kept: int
    """How many of the windows, the fullest, are then zoomed."""
    images: int
    decoded_px: float


_IN_COUNTING = _Effort(animals=80, windows=32, kept=10, images=32, decoded_px=5e7)
_IN_TRAINING = _Effort(animals=300, windows=200, kept=24, images=100, decoded_px=3e8)


@dataclass(frozen=True)
class Answer:
    """What a detector makes of a piece of imagery."""

    count: float
    strength: float
    """The count, with each animal weighed by how sure the network is of it."""

    @classmethod
    def of(cls, parts: Sequence["Answer"]) -> "Answer":
        return cls(sum(part.count for part in parts), sum(part.strength for part in parts))

    @property
    def sureness(self) -> float:
        return self.strength / self.count if self.count else 0

    @property
    def weight(self) -> float:
        """Many faint animals, as stones give at a wrong zoom, weigh less than a few sure ones."""
        return self.strength * self.sureness


class _Patch(Image):
    """A window of an image, held in memory, and the zoom at which that image would be counted."""

    def __init__(self, pixels: Pixels, like: ImageFacts, zoom: float) -> None:
        height, width = pixels.values.shape[:2]
        self.facts = ImageFacts(width, height, like.bands, like.dtype, None)
        self._pixels, self.zoom = pixels, zoom

    def _read_inside(self, window: Window) -> Pixels:
        return self._pixels.part(window, self.facts.extent)


class _Probe:
    """The network's answers to a survey's fullest windows, at any step of zoom."""

    def __init__(
        self, counter: DetectionCounter, targets: Sequence[Target], effort: _Effort
    ) -> None:
        self._counter, self._card = counter, counter.suitability.card
        seen: list[tuple[Answer, _Patch]] = []
        for patch in self._patches(targets, effort):
            seen.append((self._answer(patch, 0), patch))
            is_enough = sum(answer.count for answer, _ in seen) >= effort.animals
            if len(seen) >= effort.windows or (is_enough and len(seen) >= effort.kept / 2):
                break
        seen = sorted(seen, key=lambda pair: -pair[0].weight)[: effort.kept]
        self.patches = [patch for _, patch in seen]
        self._answers: dict[float, Answer] = {0: Answer.of([answer for answer, _ in seen])}

    def __getitem__(self, step: float) -> Answer:
        if step not in self._answers:
            self._answers[step] = Answer.of([self._answer(patch, step) for patch in self.patches])
        return self._answers[step]

    def _patches(self, targets: Sequence[Target], effort: _Effort) -> Iterator[_Patch]:
        random, decoded_px = np.random.default_rng(0), 0
        chosen = random.permutation(len(targets))[: effort.images]
        for target in (targets[index] for index in chosen):
            # Counting says what is wrong with an image that cannot be read.
            with suppress(ImageError), self._card.imagery.open(target.files) as image:
                facts, area = image.facts, target.where_to_count(image.facts)
                zoom = math.sqrt(math.prod(self._card.zoom(facts)))
                side_px = math.ceil(_WINDOW_PX / (zoom * self._card.working_scale))
                windows = list((target.region or facts.extent).tiles(side_px, side_px))
                size_px = facts.width * facts.height
                images = min(len(chosen), math.ceil(effort.decoded_px / size_px))
                for index in random.permutation(len(windows))[: math.ceil(effort.windows / images)]:
                    pixels = read_within(image, windows[index], area, facts)
                    if pixels.valid_mask.any():
                        yield _Patch(pixels, facts, zoom)
                if (decoded_px := decoded_px + size_px) >= effort.decoded_px:
                    return

    def _answer(self, patch: _Patch, step: float) -> Answer:
        zoom = patch.zoom * _STEP**step
        size = patch.facts.scaled_size(zoom * self._card.working_scale)
        is_sharp = self._card.imagery.wants_sharp(replace(patch.facts, animal_scale=1 / zoom), size)
        view = patch.resized(*size, sharp=is_sharp)
        padded = Window(0, 0, *(math.ceil(side / 32) * 32 for side in size))
        margins = self._counter.margins(view.read(padded))
        return Answer(len(margins), float(margins.sum()))

    def climb(self) -> int:
        """The step with the strongest answer, going uphill from the zoom that is assumed."""
        starts = [0] if self[0].count >= _FEWEST_ANIMALS else [0, -2, 2]
        step = max(starts, key=lambda step: self[step].weight)
        while abs(step) < _MOST_STEPS and self[step].weight:
            best = max((step, step - 1, step + 1), key=lambda step: self[step].weight)
            if best == step:
                break
            step = best
        return step

    def peak(self, step: int) -> float:
        """The zoom at the top of a parabola through a strongest step and its neighbours."""
        before, top, after = (math.log(self[step + k].weight + 1e-3) for k in (-1, 0, 1))
        return float(_STEP ** (step + 0.5 * (after - before) / max(2 * top - before - after, 1e-9)))


_FEWEST_ANIMALS, _FEWEST_TO_MEASURE = 15, 50
_CLEAR_FALL = 0.7


def measure_response(counter: Counter, targets: Sequence[Target]) -> ScaleResponse | None:
    """On imagery of the right scale. None if the network's answer does not single it out."""
    if not isinstance(counter, DetectionCounter):
        return None
    probe = _Probe(counter, targets, _IN_TRAINING)
    if probe[0].count < _FEWEST_TO_MEASURE or abs(step := probe.climb()) > 1:
        return None
    if max(probe[step + away].weight for away in (-3, 3)) > _CLEAR_FALL * probe[step].weight:
        return None
    return ScaleResponse(peak=round(probe.peak(step), 3), sureness=round(probe[step].sureness, 4))


@dataclass(frozen=True)
class ScaleEstimate:
    animal_scale: float
    """How many times as large as in training the animals appear."""
    zoom: float
    """Over the scale that was assumed."""
    animals: int
    """How many it rests on."""
    matters: bool = False
    """Whether the count would be another at the scale that was assumed."""
    is_sure: bool = True


# A zoom matters if it is this far from 1, and moves the count by this share and this number.
_SAME_ZOOM, _SAME_COUNT_SHARE, _SAME_COUNT = 1.18, 0.06, 5
# As shares of the sureness on validation data. At a wrong zoom, stones are answered this faintly.
_FAINT, _SURE = 0.55, 0.7
# Animals differ this much from site to site, so a weak sign of it leaves no total in doubt.
_USUAL_ZOOM = 1.35


def estimate_scale(counter: Counter, targets: Sequence[Target]) -> ScaleEstimate | None:
    """None if the model cannot tell, or sees too few animals to tell by."""
    response = counter.suitability.card.imagery.scale_response
    if not (response and isinstance(counter, DetectionCounter)):
        return None
    probe = _Probe(counter, targets, _IN_COUNTING)
    step = probe.climb()
    if probe[step].count < _SAME_COUNT:
        return None
    is_peak = abs(step) < _MOST_STEPS
    zoom = (probe.peak(step) if is_peak else _STEP**step) / response.peak
    change = max(zoom, 1 / zoom)
    there = probe[math.log(zoom, _STEP) if change > _SAME_ZOOM else 0]
    sureness = max(there.sureness, probe[step].sureness) / response.sureness
    if sureness < _FAINT:
        return None
    is_sure = is_peak and there.count >= _FEWEST_ANIMALS and sureness >= _SURE
    moves = abs(there.count - probe[0].count) >= max(_SAME_COUNT_SHARE * there.count, _SAME_COUNT)
    usual = float(np.median([patch.zoom for patch in probe.patches]))
    return ScaleEstimate(
        animal_scale=float(f"{1 / (usual * zoom):.3g}"),
        zoom=zoom,
        animals=round(there.count),
        matters=(is_sure or moves) if change > _USUAL_ZOOM else (is_sure and moves),
        is_sure=is_sure,
    )
