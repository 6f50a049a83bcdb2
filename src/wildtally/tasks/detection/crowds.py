"""Whether a detector counts by its peaks or by its density, as validation data shows."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
from safetensors import safe_open

from wildtally.evaluation.gate import counts_clearly_better
from wildtally.inference.density import reach_for
from wildtally.models.bundle import Bundle, Density, DetectionCard
from wildtally.models.files import WEIGHTS
from wildtally.progress import note
from wildtally.tasks.base import Task

_FEWEST_GROUPS = 3
_MOST_FALL_OF_F1 = 0.01
# A density whose total is further off has not been learnt.
_MOST_FACTOR = 1.5


def has_learnt_density(bundle: Bundle) -> bool:
    with safe_open(bundle.folder / WEIGHTS, "numpy") as weights:
        return "logits.density_bias" in weights.keys()  # noqa: SIM118 (it is no mapping)


def weigh_density(task: Task, bundle: Bundle, by_peaks: pd.DataFrame) -> DetectionCard:
    """The card, with a density if that counts clearly better than the outcomes `by_peaks`."""
    card, samples = bundle.card, task.data.samples("val")
    assert isinstance(card, DetectionCard)
    if by_peaks["group"].nunique() < _FEWEST_GROUPS:
        return card
    reach = reach_for(card.peak_radius)

    def counted(factor: float) -> tuple[DetectionCard, pd.DataFrame]:
        summing = card.model_copy(update={"density": Density(reach=reach, factor=factor)})
        return summing, task.outcomes(replace(bundle, card=summing), samples)

    _, plain = counted(1)
    factor = round(float(plain["truth"].sum() / max(plain["predicted"].sum(), 1)), 4)
    if not 1 / _MOST_FACTOR < factor < _MOST_FACTOR:
        return card
    # Most surveys end here, and are spared counting once more.
    scaled = plain.assign(predicted=plain["predicted"] * factor)
    if not counts_clearly_better(scaled, by_peaks, fitted=1):
        return card
    summing, by_density = counted(factor)
    fall = _f1(by_peaks) - _f1(by_density)
    if fall > _MOST_FALL_OF_F1 or not counts_clearly_better(by_density, by_peaks, fitted=1):
        return card
    note(
        f"It will count by its density: the validation MAE is {_misses(by_density).mean():.3g}, "
        f"against {_misses(by_peaks).mean():.3g} by its peaks"
    )
    if task.fold_models:
        factor *= folds_over_final(task, replace(bundle, card=summing))
    return card.model_copy(update={"density": Density(reach=reach, factor=round(factor, 4))})


def folds_over_final(task: Task, final: Bundle) -> float:
    """How much more the folds' networks sum to than the final one, on images that both have learnt.

    Each network has a bias of its own, of about a percent. A cross-fit measures only the folds'.
    """
    alone, samples = type(task)(task.data), task.data.samples("val")
    own = alone.outcomes(final, samples)["predicted"].to_numpy()
    sums = np.zeros(2)
    for folder in dict.fromkeys(task.fold_models.values()):
        learnt = [task.fold_models[sample.group] != folder for sample in samples]
        theirs = alone.outcomes(replace(final, folder=folder), list(compress(samples, learnt)))
        sums += theirs["predicted"].sum(), own[learnt].sum()
    return float(sums[0] / sums[1]) if sums.all() else 1


def _misses(outcomes: pd.DataFrame) -> "pd.Series[float]":
    return (outcomes["predicted"] - outcomes["truth"]).abs()


def _f1(outcomes: pd.DataFrame) -> float:
    return 1 - float(outcomes["error"].sum() / max(outcomes["out_of"].sum(), 1))
