"""Close-ups of a detector's misses and false alarms."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wildtally.datasets.dataset import Sample
from wildtally.evaluation.scores import ScoredSample
from wildtally.imagery.geo import Points, Window
from wildtally.imagery.preview import to_rgb
from wildtally.labels.matching import match
from wildtally.models.bundle import Imagery
from wildtally.reports.figures import Crop, crop_gallery
from wildtally.reports.page import Block, Section, Text

_SHOWN = 8
_REACH_RADII = 5


def mistakes_section(
    samples: Sequence[Sample], scored: Sequence[ScoredSample], imagery: Imagery, *, threshold: float
) -> Section:
    misses, false_alarms = [], []
    for index, scene in enumerate(scored):
        truth = scene.truth[["x", "y"]].to_numpy()
        kept = scene.detections[scene.detections.scores >= threshold]
        found, hits = match(truth, kept.xy, scene.radius_px)
        misses += [(index, xy) for xy in np.delete(truth, found, axis=0)]
        false_alarms += [(index, xy) for xy in np.delete(kept.xy, hits, axis=0)]

    def close_up(index: int, xy: Points) -> Crop:
        sample, scene = samples[index], scored[index]
        reach = max(16, round(_REACH_RADII * scene.radius_px))
        with imagery.open(sample.files) as image:
            window = Window(int(xy[0]), int(xy[1]), 0, 0).grown(reach)
            window = window.intersection(image.facts.extent)
            rgb = to_rgb(image.read(window), imagery.bands)
        corner = np.array([window.col, window.row])
        return Crop(
            title=f"{Path(sample.files.image).name}\nx {xy[0]:.0f}, y {xy[1]:.0f}",
            rgb=rgb,
            truth=scene.truth[["x", "y"]].to_numpy() - corner,
            detections=scene.detections.xy[scene.detections.scores >= threshold] - corner,
            focus=xy - corner,
        )

    blocks: list[Block] = []
    for name, meaning, cases in [
        ("misses", "labels with no detection", misses),
        ("false alarms", "detections with no label", false_alarms),
    ]:
        # An even spread shows the usual mistake, where the worst would show only the oddest.
        shown = [cases[i] for i in np.unique(np.linspace(0, len(cases), _SHOWN, False, dtype=int))
                 if cases]  # fmt: skip
        caption = f"{len(shown)} of the {len(cases):,} {name}: {meaning}."
        crops = [close_up(*case) for case in shown]
        blocks.append(crop_gallery(name, caption, crops) if crops else Text(text=f"No {name}."))
    return Section(title="Misses and false alarms", blocks=blocks)
