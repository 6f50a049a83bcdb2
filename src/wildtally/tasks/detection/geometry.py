"""A detector's working scale, and the size of its marks, from the labels alone."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from wildtally.datasets.samples import Sample, SplitData
from wildtally.models.card import Imagery

# The network works best on objects about this many of its pixels across.
_OBJECT_PX = 20
_LEAST_SIGMA_PX = 1.2


@dataclass(frozen=True)
class Geometry:
    scale: float
    sigma_px: float
    """Of the Gaussian that marks a point, in working pixels."""
    peak_radius_px: float


def choose_geometry(data: SplitData, samples: list[Sample], imagery: Imagery) -> Geometry:
    study = data.dataset.study
    radius_px = study.radius_px(imagery.resolution_m)
    sizes, gaps = [np.empty(0)], [np.empty(0)]
    for sample in samples[:: max(1, len(samples) // 1000)]:
        rescaling = imagery.rescaling(sample.resolution_m)
        sizes.append(data.clicks.of(sample)["size_px"].dropna().to_numpy() * rescaling)
        xy = data.truth.of(sample)[["x", "y"]].to_numpy() * rescaling
        if len(xy) > 1:
            gaps.append(KDTree(xy).query(xy, k=2)[0][:, 1])
    size_px, gap_px = np.concatenate(sizes), np.concatenate(gaps)

    # An object is about two match radii across, unless its box or its neighbours say less.
    object_px = 2 * radius_px
    if size_px.size:
        object_px = min(object_px, float(np.median(size_px)))
    close_px = float(np.percentile(gap_px, 10)) if gap_px.size else np.inf
    object_px = min(object_px, 3 * close_px) or object_px
    scale = study.model.scale or min(1.0, _OBJECT_PX / object_px)
    working_px = object_px * scale
    return Geometry(
        scale=scale,
        sigma_px=max(_LEAST_SIGMA_PX, 0.12 * working_px),
        peak_radius_px=max(2, 0.1 * working_px),
    )
