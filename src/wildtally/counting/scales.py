"""The scale of each survey's photos, where only their pictures can give it or confirm it."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wildtally.datasets.catalog import as_cells, files_of_row
from wildtally.imagery.files import is_known_to_be_plain
from wildtally.inference.counter import Counter, Target
from wildtally.inference.regression import SCALE_ASSUMED
from wildtally.inference.scale import ScaleEstimate, can_tell_scale, estimate_scale
from wildtally.labels.marks import PLACE_COLUMNS
from wildtally.results import ScaleFinding

# A network hardly notices a photo that is this much nearer than the rest of its flight.
_SAME_HEIGHT = 1.12
_AN_ANIMAL = 0.5


@dataclass(frozen=True)
class Scales:
    animal_scale: pd.Series
    """The image table's column, with what was found."""
    findings: list[ScaleFinding]
    unsettled: dict[int, str]
    """Why a row is in doubt, where its survey's pictures point to another scale."""
    unchecked: pd.Index
    """The rows whose scale nothing bore out."""
    was_looked_for: bool
    cure: str

    def doubts(self, counts: pd.DataFrame) -> dict[int, str]:
        """A regressor's frame, unlike its tiles, has not even its size to suggest its scale."""
        rows = counts.loc[self.unchecked]
        is_guessed = rows["note"] == SCALE_ASSUMED
        why = "the model cannot tell that from the pictures"
        if self.was_looked_for:
            is_guessed &= rows["count"].astype(float) >= _AN_ANIMAL
            why = "too few animals were seen to check that"
        doubt = f"{SCALE_ASSUMED}, and {why}: {self.cure}"
        return dict.fromkeys(rows.index[is_guessed], doubt) | self.unsettled


def find_scales(images: pd.DataFrame, counter: Counter, *, trusted: Collection[int]) -> Scales:
    """The resolution of the `trusted` rows was stated, or borne out by their flight."""
    card, column = counter.suitability.card, images["animal_scale"].copy()
    imagery, can_tell = card.imagery, can_tell_scale(card)
    findings, doubts, unchecked = [], dict[int, str](), images.index
    cure = _cure(bool(imagery.resolution_m))
    rows = images[(column == "") & (images["refusal"] == "")]
    if imagery.resolution_m and can_tell:
        is_photo = rows["image"].map(is_known_to_be_plain).astype(bool)
        rows = rows[is_photo & ~rows.index.isin(trusted)]
    for _, survey in rows.groupby(list(PLACE_COLUMNS)) if can_tell else ():
        pixels_m = pd.to_numeric(survey["resolution_m"], errors="coerce").astype(float)
        # A model that has no resolution still learns from them which photos are nearer than most.
        expected = (imagery.resolution_m or pixels_m.median()) / pixels_m
        if not imagery.resolution_m:
            expected = expected.where(abs(np.log(expected)) > np.log(_SAME_HEIGHT))
            column[survey.index] = as_cells(expected.round(3))
        probed = survey.assign(animal_scale=column).itertuples()
        if not (found := estimate_scale(counter, [Target(files_of_row(row)) for row in probed])):
            continue
        unchecked = unchecked.difference(survey.index)
        is_used = found.matters and found.is_sure
        if is_used:
            scales = (expected / found.zoom).fillna(found.animal_scale)
            column[survey.index] = as_cells(scales.round(3))
        elif found.matters:
            doubts |= dict.fromkeys(survey.index, _doubt(found, cure))
        findings.append(
            ScaleFinding(
                image=survey["image"].iloc[0],
                images=len(survey),
                animal_scale=found.animal_scale,
                animals=found.animals,
                rescaled=is_used,
            )
        )
    return Scales(column, findings, doubts, unchecked, can_tell, cure)


def _cure(has_resolution: bool) -> str:
    if has_resolution:
        return "give the scale with --resolution or a `resolution_m` column"
    return (
        "give the scale with --animal-scale or an `animal_scale` column (1 if it is that of the "
        "training images), since the model was trained without a resolution"
    )


def _doubt(found: ScaleEstimate, cure: str) -> str:
    return (
        f"its survey's animals seem {found.animal_scale:.2g} times as large as in training, but "
        f"the pictures do not settle it, so it was counted as it is: {cure}"
    )


def scale_text(finding: ScaleFinding) -> str:
    found = f"Animals appear {finding['animal_scale']:.2f} times as large as in training"
    found += f", by {finding['animals']:,} of them in the survey of {finding['image']}"
    return found + (". It was counted at that scale" if finding["rescaled"] else "")
