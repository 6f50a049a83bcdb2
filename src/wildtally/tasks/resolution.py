"""What validation data says of a new model and scale: how coarse its imagery may be, and whether
it can tell a survey's scale.
"""

import numpy as np
import PIL.Image
from PIL.Image import Resampling

from wildtally.datasets.dataset import SplitData
from wildtally.inference.gauge import fit_gauge
from wildtally.inference.loading import load_counter
from wildtally.inference.regression import RegressionCounter
from wildtally.inference.runtimes import Array, Runtime, load_runtime
from wildtally.inference.scale import measure_response
from wildtally.inference.suitability import working_resolution_m
from wildtally.models.bundle import Bundle, Card, RegressionCard
from wildtally.tasks.base import Task, target_of

_COARSENINGS = (1.7, 2, 3, 4)
_MOST_SAMPLES, _FEWEST_ANIMALS = 48, 50
# The images' counts may move by this share of their total, up and down together.
_MOST_CHANGE = 0.1


def measure_coarsest(task: Task, bundle: Bundle) -> Card:
    """The card, with the coarsest pixels in which validation imagery still counts alike.

    Trees outlast a coarsening that erases birds, so no one limit suits all models.
    """
    card, samples = bundle.card, task.data.samples("val")
    samples = samples[:: -(-len(samples) // _MOST_SAMPLES)]
    if not card.imagery.resolution_m or sum(one.count for one in samples) < _FEWEST_ANIMALS:
        return card
    runtime = load_runtime(bundle, fp32=True)

    def counts(through: Runtime) -> np.ndarray:
        return np.array([tally.count for tally in task.tallies(bundle, samples, through)])

    sharp, coarsest_m = counts(runtime), card.imagery.coarsest_m or 0
    for factor in _COARSENINGS:
        if abs(counts(_Coarsened(runtime, factor)) - sharp).sum() >= _MOST_CHANGE * sharp.sum():
            break
        coarsest_m = max(coarsest_m, round(factor * working_resolution_m(card), 4))
    imagery = card.imagery.model_copy(update={"coarsest_m": coarsest_m or None})
    return card.model_copy(update={"imagery": imagery})


def measure_scale_response(task: Task, bundle: Bundle) -> Card:
    """The card, with how a detector answers validation imagery at other zooms."""
    card, response = bundle.card, None
    if task.study.rules.finds_points:
        counter = load_counter(bundle, runtime=load_runtime(bundle, fp32=True))
        response = measure_response(counter, list(map(target_of, task.data.samples("val"))))
    imagery = card.imagery.model_copy(update={"scale_response": response})
    return card.model_copy(update={"imagery": imagery})


def measure_scale_gauge(bundle: Bundle, data: SplitData) -> Card:
    """The card, with a gauge for a regressor of tiles. Whole frames are counted at any distance.

    It holds for these weights alone, so no fold's model can stand in for them.
    """
    card = bundle.card
    if not isinstance(card, RegressionCard) or card.learnt_whole_frames:
        return card
    training, validation = (
        [target_of(sample) for sample in data.samples(split) if sample.count]
        for split in ("train", "val")
    )
    counter = RegressionCounter(card, load_runtime(bundle, fp32=True))
    return card.model_copy(update={"scale_gauge": fit_gauge(counter, training, validation)})


class _Coarsened:
    """A runtime that sees its input as coarser pixels would show it, once enlarged again."""

    def __init__(self, runtime: Runtime, factor: float) -> None:
        self.name, self.precision = runtime.name, runtime.precision
        self.batch_px, self.lanes = runtime.batch_px, runtime.lanes
        self._runtime, self._factor = runtime, factor

    def __call__(self, pixels: Array) -> list[Array]:
        coarse = pixels.copy(order="K")
        for image, band in np.ndindex(len(pixels), pixels.shape[-1]):
            plane = PIL.Image.fromarray(np.ascontiguousarray(pixels[image, ..., band]))
            width, height = (max(round(side / self._factor), 1) for side in plane.size)
            sensed = plane.resize((width, height), Resampling.BOX)
            coarse[image, ..., band] = np.asarray(sensed.resize(plane.size, Resampling.LANCZOS))
        return self._runtime(coarse)
