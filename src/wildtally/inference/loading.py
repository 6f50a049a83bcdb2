"""The counter that goes with a bundle."""

from functools import partial

from wildtally.inference.counter import Counter
from wildtally.inference.detection import DetectionCounter
from wildtally.inference.drift import DriftProfile
from wildtally.inference.light import TrainingLight
from wildtally.inference.radiometry import Appraisal
from wildtally.inference.regression import RegressionCounter
from wildtally.inference.runtimes import Runtime, load_runtime
from wildtally.inference.suitability import Suitability
from wildtally.models.bundle import Bundle, RegressionCard
from wildtally.storage.processes import reuse_freed_memory
from wildtally.storage.threads import thread_budget


def load_counter(
    bundle: Bundle,
    *,
    runtime: Runtime | None = None,
    min_score: float | None = None,
    appraise: Appraisal | None = None,
) -> Counter:
    """Unless `appraise` says otherwise, regions are scored by the bundle's drift profile."""
    reuse_freed_memory(heaps=max(thread_budget() // 2, 1))
    card, profile = bundle.card, DriftProfile.load(bundle.folder)
    light = TrainingLight.of(card.scaling, profile.light if profile else None)
    if profile and not appraise:
        appraise = partial(profile.scores, light=light)
    suitability, runtime = Suitability(card, profile, light), runtime or load_runtime(bundle)
    if isinstance(card, RegressionCard):
        return RegressionCounter(card, runtime, appraise=appraise, suitability=suitability)
    return DetectionCounter(
        card, runtime, min_score=min_score, appraise=appraise, suitability=suitability
    )
