"""The scale of each survey's photos, where only their pictures can give it or confirm it."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wildtally.datasets.catalog import as_cells, files_of_row
from wildtally.imagery.files import is_known_to_be_plain
from wildtally.inference.counter import Counter, Target
from wildtally.inference.scale import ScaleEstimate, estimate_scale
from wildtally.labels.marks import PLACE_COLUMNS
from wildtally.results import ScaleFinding

# A network hardly notices a photo that is this much nearer than the rest of its flight.
_SAME_HEIGHT = 1.12


@dataclass(frozen=True)
class Scales:
    animal_scale: pd.Series
    """The image table's column, with what was found."""
    findings: list[ScaleFinding]
    doubts: dict[int, str]


def find_scales(images: pd.DataFrame, counter: Counter, *, trusted: Collection[int]) -> Scales:
    """The resolution of the `trusted` rows was stated, or borne out by their flight."""
    imagery, column = counter.suitability.card.imagery, images["animal_scale"].copy()
    findings, doubts = [], dict[int, str]()
    rows = images[(column == "") & (images["refusal"] == "")]
    if imagery.resolution_m and imagery.scale_response:
        is_photo = rows["image"].map(is_known_to_be_plain).astype(bool)
        rows = rows[is_photo & ~rows.index.isin(trusted)]
    for _, survey in rows.groupby(list(PLACE_COLUMNS)) if imagery.scale_response else ():
        pixels_m = pd.to_numeric(survey["resolution_m"], errors="coerce").astype(float)
        # A model that has no resolution still learns from them which photos are nearer than most.
        expected = (imagery.resolution_m or pixels_m.median()) / pixels_m
        if not imagery.resolution_m:
            expected = expected.where(abs(np.log(expected)) > np.log(_SAME_HEIGHT))
            column[survey.index] = as_cells(expected.round(3))
        probed = survey.assign(animal_scale=column).itertuples()
        if not (found := estimate_scale(counter, [Target(files_of_row(row)) for row in probed])):
            continue
        is_used = found.matters and found.is_sure
        if is_used:
            scales = (expected / found.zoom).fillna(found.animal_scale)
            column[survey.index] = as_cells(scales.round(3))
        elif found.matters:
            doubts |= dict.fromkeys(survey.index, _doubt(found, bool(imagery.resolution_m)))
        findings.append(
            ScaleFinding(
                image=survey["image"].iloc[0],
                images=len(survey),
                animal_scale=found.animal_scale,
                animals=found.animals,
                rescaled=is_used,
            )
        )
    return Scales(column, findings, doubts)


def _doubt(found: ScaleEstimate, has_resolution: bool) -> str:
    cure = "--resolution or a `resolution_m` column"
    if not has_resolution:
        cure = "--animal-scale, since the model was trained without a resolution"
    return (
        f"its survey's animals seem {found.animal_scale:.2g} times as large as in training, but "
        f"the pictures do not settle it, so it was counted as it is: give the scale with {cure}"
    )


def scale_text(finding: ScaleFinding) -> str:
    found = f"Animals appear {finding['animal_scale']:.2f} times as large as in training"
    found += f", by {finding['animals']:,} of them in the survey of {finding['image']}"
    return found + (". It was counted at that scale" if finding["rescaled"] else "")
