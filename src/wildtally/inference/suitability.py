"""Whether a model can count an image: by the size of its pixels, its values and its band order.

Imagery that is merely new to a model is counted, and flagged as drift. It is refused only where one
change to the file would make it ordinary, and would change its count.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, permutations
from typing import Protocol

import numpy as np

from wildtally.imagery.bands import RGB
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.inference.drift import GROUND, DriftProfile
from wildtally.inference.light import Floats, Levels, TrainingLight
from wildtally.inference.peaks import Detections
from wildtally.inference.radiometry import CONTRAST, FINE_DETAIL, FIRST_BAND, Region
from wildtally.models.bundle import Card

# Enlarged by this much, pixels still show nine in ten of the smallest animals.
_MOST_ENLARGED = 1.4
_FEWEST_WORKING_PX, _MOST_SHRUNK = 4, 0.01

# Dusk and shade stay within these gains. A photo's gamma and its 8 bits leave more room below.
_DARKEST, _DARKEST_PHOTO, _BRIGHTEST = 0.28, 0.18, 4
# No light explains these, so not even an empty image is given the benefit of the doubt.
_FAR_TOO_DARK, _FAR_TOO_BRIGHT = 1 / 30, 100
_USUAL_SIGMAS, _USUAL_COLOUR_SIGMAS = 2.5, 4
# A factor multiplies detail as it does brightness. Snow and cloud are bright and smooth.
_LEAST_DETAIL = 0.5

# Another order must bring the image this many times nearer to the training imagery. It takes less
# for one that sensors use, with green between red and blue.
_NEARER_BY_USUAL_ORDER, _NEARER_BY_ANY_ORDER = 1.5, 2.5
# A usual order that is only this much nearer has to prove itself by the animals that it shows.
_NEARER_IF_PROVEN = 1.05
# As a share of the distance at which drift flags the light. Nearer than this, all orders fit.
_LEAST_DISTANCE = 0.5
_MOST_BANDS_PERMUTED = 6
# Counts that differ by less than either are the same. A regressor's are fractional.
_SAME_COUNT, _SAME_COUNT_SHARE = 0.5, 0.03
_SAME_SCORE, _SAME_GROUND = 0.02, 0.05
_FAR_MORE, _FAR_MORE_FACTOR = 5, 2


class Outcome(Protocol):
    @property
    def counts(self) -> Floats: ...
    @property
    def regions(self) -> Sequence[Region]: ...
    @property
    def detections(self) -> Detections | None: ...


def _count_changes(found: Outcome, cured: Outcome) -> bool:
    change = abs(cured.counts - found.counts).sum()
    return bool(change >= max(_SAME_COUNT_SHARE * found.counts.sum(), _SAME_COUNT))


def _shows_far_more(found: Outcome, cured: Outcome) -> bool:
    return bool(cured.counts.sum() >= _FAR_MORE_FACTOR * found.counts.sum() + _FAR_MORE)


def _network_agrees(found: Outcome, cured: Outcome, *, is_flagged: bool) -> bool:
    """A bluer year moves the bands' means as a swap does. Only the network can tell them apart:
    it finds the right order more familiar, and is as sure of its animals. Where the light is
    flagged as well, either will do.
    """
    before, after = (
        np.mean([region.values[GROUND] for region in one.regions]) for one in (found, cured)
    )
    sure_before, sure_after = (
        one.detections.scores.mean() if one.detections else 0 for one in (found, cured)
    )
    if is_flagged:
        agrees = after < before or sure_after > sure_before
    else:
        agrees = after < before - _SAME_GROUND and sure_after > sure_before - _SAME_SCORE
    return bool(agrees and _count_changes(found, cured)) or _shows_far_more(found, cured)


@dataclass(frozen=True)
class Doubt:
    reason: str
    cured: ImageFiles | None = None
    """The image as it was probably meant, to be counted too. None where there is no doubt left."""
    is_borne_out: Callable[[Outcome, Outcome], bool] = _count_changes
    """By the image as it is, and once cured."""


@dataclass(frozen=True)
class Suitability:
    card: Card
    profile: DriftProfile | None = None
    light: TrainingLight | None = None

    def why_out_of_scale(self, files: ImageFiles, facts: ImageFacts) -> str:
        """Blank if the image's pixels can be brought to the model's size."""
        imagery = self.card.imagery
        if facts.animal_scale or not (facts.pixel_m and imagery.resolution_m):
            return ""
        rescaling = imagery.rescaling(facts.pixel_m)
        sizes = " × ".join(dict.fromkeys(f"{side_m:.3g}" for side_m in facts.pixel_m))
        found = f"{files.image} has pixels of {sizes} m, and the model learnt from "
        found += f"{imagery.resolution_m:.3g} m"
        if max(rescaling) < _MOST_SHRUNK and max(facts.scaled_size(rescaling)) < _FEWEST_WORKING_PX:
            return f"{found}, so it would shrink to nothing: check its CRS and its units"
        # Shrinking one side gives the other no detail back.
        enlarged = math.sqrt(math.prod(max(factor, 1) for factor in rescaling))
        coarsest_m = max(_MOST_ENLARGED * working_resolution_m(self.card), imagery.coarsest_m or 0)
        if enlarged * imagery.resolution_m <= coarsest_m * 1.01:
            return ""
        return (
            f"{found}. Beyond {coarsest_m:.2g} m it would miss animals: use finer imagery, "
            "or train a model on imagery like this"
        )

    def doubts(
        self, files: ImageFiles, facts: ImageFacts, levels: Levels, regions: Sequence[Region]
    ) -> Iterator[Doubt]:
        """The surest first. A `value_scale` of 1 vouches for the values."""
        if self.light and levels.lit and files.value_scale != 1:
            yield from self._on_values(self.light, files, facts, levels, regions)
        if self.profile and regions:
            yield from self._on_band_order(self.profile, files, facts, regions)

    def _on_values(
        self,
        light: TrainingLight,
        files: ImageFiles,
        facts: ImageFacts,
        levels: Levels,
        regions: Sequence[Region],
    ) -> Iterator[Doubt]:
        means, is_photo = levels.means, facts.dtype == "uint8"
        if (
            overall := float(light.gain(means))
        ) < 1:  # A black background makes the rest no darker.
            means = means * min(levels.pixels / levels.lit, 1 / max(overall, 1e-9))
        gain, ratios = float(light.gain(means)), means / light.mean
        darkest = min(_DARKEST_PHOTO if is_photo else _DARKEST, 1 - _USUAL_SIGMAS * light.gain_std)
        # In every band: beside ice, the sea is as dark as this in near infrared.
        is_far = ratios.max() < _FAR_TOO_DARK or ratios.min() > _FAR_TOO_BRIGHT
        if gain < darkest:
            is_doubtful = gain > 0 and light.colour_distance(means) < _USUAL_COLOUR_SIGMAS
        else:
            is_doubtful = gain > _BRIGHTEST and not is_photo and self._is_detailed(regions, gain)
        if not (is_far or is_doubtful):
            return
        stated = files.value_scale or 1
        found = (
            f"{files.image} has values around {levels.means.mean():.3g}"
            + f" once multiplied by {stated:g}" * (stated != 1)
            + f", and the model learnt from values around {light.mean.mean():.3g}"
        )
        if gain <= 0:
            yield Doubt(f"{found}: export it as the training images were")
            return
        reason = (
            f"{found}, so they are on another scale. Give the exact factor that converts them, "
            f"which is near {float(f'{stated / gain:.1g}'):g}, with --value-scale or a "
            "`value_scale` column; or 1, to count them as they are"
        )
        is_sure = is_far and not is_photo
        yield Doubt(reason, None if is_sure else replace(files, value_scale=stated / gain))

    def _is_detailed(self, regions: Sequence[Region], gain: float) -> bool:
        if not (self.profile and regions):
            return True
        usual = self.profile.light[0, FINE_DETAIL - CONTRAST]
        energy = np.mean([region.radiometry[FINE_DETAIL] for region in regions])
        return bool(math.exp((energy - usual) / 2) > _LEAST_DETAIL * gain)

    def _on_band_order(
        self, profile: DriftProfile, files: ImageFiles, facts: ImageFacts, regions: Sequence[Region]
    ) -> Iterator[Doubt]:
        movable = [at for at, name in enumerate(facts.bands) if name in facts.assumed_bands]
        if len(movable) < 2:
            return
        seen, scaling = np.array([region.radiometry for region in regions]), self.card.scaling
        as_taken = profile.light_distances(seen)
        if as_taken.max() < _LEAST_DISTANCE:
            return
        means = seen[:, FIRST_BAND:] * scaling.std + scaling.mean
        likely = []
        for moved in _reorderings(movable):
            order = np.arange(len(facts.bands))
            order[movable] = moved
            seen[:, FIRST_BAND:] = (means[:, order] - scaling.mean) / scaling.std
            distance = _root_mean_square(profile.light_distances(seen))
            really = {facts.bands[at]: name for at, name in zip(order, facts.bands, strict=True)}
            names = tuple(really.get(name, name) for name in facts.assumed_bands)
            nearer = _root_mean_square(as_taken) / distance
            needed = _NEARER_BY_USUAL_ORDER if _is_usual(names) else _NEARER_BY_ANY_ORDER
            if distance < 1 and nearer > (_NEARER_IF_PROVEN if _is_usual(names) else needed):
                likely.append((nearer / needed, names))
        if likely:
            evidence, names_in_file = max(likely)
            agrees = partial(_network_agrees, is_flagged=_root_mean_square(as_taken) > 1)
            yield Doubt(
                f"{files.image} does not name its bands. They were taken for "
                f"{','.join(facts.assumed_bands)}, but look like {','.join(names_in_file)}: "
                "say which they are with --band-order or a `band_order` column",
                replace(files, band_order=names_in_file),
                agrees if evidence >= 1 else _shows_far_more,
            )


def working_resolution_m(card: Card) -> float:
    """A model that shrinks its imagery has that much detail to spare."""
    return (card.imagery.resolution_m or 0) / min(card.working_scale, 1)


def _reorderings(positions: Sequence[int]) -> Iterator[Sequence[int]]:
    """Every order of a few bands. Of many, those with two swapped, or a run reversed or turned."""
    if len(positions) <= _MOST_BANDS_PERMUTED:
        yield from permutations(positions)
        return
    for first, last in combinations(range(len(positions)), 2):
        start, *middle, end = run = positions[first : last + 1]
        for changed in ([end, *middle, start], run[::-1], [*middle, end, start], [end, *run[:-1]]):
            yield [*positions[:first], *changed, *positions[last + 1 :]]


def _is_usual(names: Sequence[str]) -> bool:
    return any(tuple(names[at : at + 3]) in (RGB, RGB[::-1]) for at in range(len(names)))


def _root_mean_square(values: np.ndarray) -> float:
    return math.sqrt(np.square(values).mean())
