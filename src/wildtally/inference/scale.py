"""How large a survey's animals appear, told from its pictures where nothing else says.

A detector answers most strongly to animals of the size that it learnt. So a few windows with
animals in them are shown to it at several zooms. A regressor reads their size from its gauge.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wildtally.inference.counter import Counter, Target
from wildtally.inference.detection import DetectionCounter
from wildtally.inference.gauge import Reading, Sighting, read, sight
from wildtally.inference.probe import IN_COUNTING, IN_TRAINING, Effort, Patch, draw_patches
from wildtally.inference.regression import RegressionCounter
from wildtally.models.bundle import Card, RegressionCard, ScaleGauge, ScaleResponse
from wildtally.storage.threads import map_ahead

# Zooms are powers of the step, up to about 4 and down to about a quarter.
_STEP, _MOST_STEPS = 1.32, 5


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


class _Probe:
    """The network's answers to a survey's fullest windows, at any step of zoom."""

    def __init__(
        self, counter: DetectionCounter, targets: Sequence[Target], effort: Effort
    ) -> None:
        self._counter = counter
        seen: list[tuple[Answer, Patch]] = []
        for patch in draw_patches(counter.suitability.card, targets, effort):
            seen.append((self._answer(patch, 0), patch))
            is_enough = sum(answer.count for answer, _ in seen) >= effort.animals
            if len(seen) >= effort.windows or (is_enough and len(seen) >= effort.kept / 2):
                break
        seen = sorted(seen, key=lambda pair: -pair[0].weight)[: effort.kept]
        self.patches = [patch for _, patch in seen]
        self._answers: dict[float, Answer] = {0: Answer.of([answer for answer, _ in seen])}

    def __getitem__(self, step: float) -> Answer:
        if step not in self._answers:
            answers = map_ahead(lambda patch: self._answer(patch, step), self.patches)
            self._answers[step] = Answer.of(list(answers))
        return self._answers[step]

    def _answer(self, patch: Patch, step: float) -> Answer:
        margins = self._counter.margins(patch.shown(_STEP**step))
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
    probe = _Probe(counter, targets, IN_TRAINING)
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


# A zoom matters if it moves the count by this share and this number.
_SAME_COUNT_SHARE, _SAME_COUNT = 0.06, 5
# As shares of the sureness on validation data. At a wrong zoom, stones are answered this faintly.
_FAINT, _SURE = 0.55, 0.7
# Within the first, a zoom changes nothing. Animals differ by the second from site to site, so a
# weak sign of that much leaves no total in doubt. A gauge is the rougher measure.
_BY_PEAK, _BY_GAUGE = (1.18, 1.35), (1.3, 1.5)
# A gauge sees less than the whole of a zoom, so it is read again until it shows less than this.
_SETTLED, _MOST_READINGS = math.log(1.06), 5
# A regressor's frames are in doubt unless it sees animals, so it looks further for them.
_WITH_A_GAUGE = replace(IN_COUNTING, windows=128, decoded_px=1e8)
# Fewer animals are enough if they look this ordinary.
_PLAINLY_ORDINARY, _ENOUGH_ANIMALS, _FEWEST_WINDOWS = math.log(1.15), 25, 4


def can_tell_scale(card: Card) -> bool:
    return bool(
        card.scale_gauge if isinstance(card, RegressionCard) else card.imagery.scale_response
    )


def estimate_scale(counter: Counter, targets: Sequence[Target]) -> ScaleEstimate | None:
    """None if the model cannot tell, or sees too few animals to tell by."""
    card = counter.suitability.card
    if isinstance(counter, DetectionCounter) and card.imagery.scale_response:
        return _by_peak(_Probe(counter, targets, IN_COUNTING), card.imagery.scale_response)
    gauge = card.scale_gauge if isinstance(card, RegressionCard) else None
    if isinstance(counter, RegressionCounter) and gauge:
        return _by_gauge(counter, gauge, targets)
    return None


def _by_peak(probe: _Probe, response: ScaleResponse) -> ScaleEstimate | None:
    step = probe.climb()
    if probe[step].count < _SAME_COUNT:
        return None
    is_peak = abs(step) < _MOST_STEPS
    zoom = (probe.peak(step) if is_peak else _STEP**step) / response.peak
    there = probe[math.log(zoom, _STEP) if _change(zoom) > _BY_PEAK[0] else 0]
    sureness = max(there.sureness, probe[step].sureness) / response.sureness
    if sureness < _FAINT:
        return None
    counts = probe[0].count, there.count
    return _estimate(probe.patches, zoom, counts, _BY_PEAK, is_clear=is_peak and sureness >= _SURE)


def _by_gauge(
    counter: RegressionCounter, gauge: ScaleGauge, targets: Sequence[Target]
) -> ScaleEstimate | None:
    seen: dict[Patch, Sighting] = {}
    here = Reading.of(gauge, [])
    for patch in draw_patches(counter.suitability.card, targets, _WITH_A_GAUGE):
        seen[patch] = sight(counter, gauge, patch, 1)
        here = Reading.of(gauge, list(seen.values()))
        is_ordinary = abs(here.log_size) < _PLAINLY_ORDINARY
        is_enough = here.animals >= (_ENOUGH_ANIMALS if is_ordinary else _WITH_A_GAUGE.animals)
        if len(seen) >= _WITH_A_GAUGE.windows or (is_enough and len(seen) >= _FEWEST_WINDOWS):
            break
    if here.animals < 1:
        return None
    zoom, there = math.exp(-here.log_size), here
    patches = sorted(seen, key=lambda patch: -seen[patch].animals)[: _WITH_A_GAUGE.kept]
    if is_off := _change(zoom) > _BY_GAUGE[0]:
        zoom, there = _settle(counter, gauge, patches, zoom)
        here = Reading.of(gauge, [seen[patch] for patch in patches])
    if there.animals < _SAME_COUNT:
        return None
    is_clear = not is_off or abs(there.log_size) < _SETTLED
    return _estimate(patches, zoom, (here.animals, there.animals), _BY_GAUGE, is_clear=is_clear)


def _settle(
    counter: RegressionCounter, gauge: ScaleGauge, patches: Sequence[Patch], zoom: float
) -> tuple[float, Reading]:
    """The zoom at which the animals look as they did in training, and the last reading."""
    most = _STEP**_MOST_STEPS
    for _ in range(_MOST_READINGS):
        reading = read(counter, gauge, patches, zoom)
        zoom = float(np.clip(zoom * math.exp(-reading.log_size), 1 / most, most))
        if abs(reading.log_size) < _SETTLED:
            break
    return zoom, reading


def _estimate(
    patches: Sequence[Patch],
    zoom: float,
    counts: tuple[float, float],
    limits: tuple[float, float],
    *,
    is_clear: bool,
) -> ScaleEstimate:
    """`counts` are those of the patches as they were, and at that zoom."""
    (before, after), (same_zoom, usual_zoom), change = counts, limits, _change(zoom)
    is_sure = is_clear and after >= _FEWEST_ANIMALS
    moves = change > same_zoom and abs(after - before) >= max(
        _SAME_COUNT_SHARE * after, _SAME_COUNT
    )
    assumed = float(np.median([patch.zoom for patch in patches]))
    return ScaleEstimate(
        animal_scale=float(f"{1 / (assumed * zoom):.3g}"),
        zoom=zoom,
        animals=round(after),
        matters=(is_sure or moves) if change > usual_zoom else (is_sure and moves),
        is_sure=is_sure,
    )


def _change(zoom: float) -> float:
    return max(zoom, 1 / zoom)
