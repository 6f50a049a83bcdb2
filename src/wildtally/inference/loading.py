"""The counter that goes with a bundle."""

from wildtally.inference.counter import Counter
from wildtally.inference.detection import DetectionCounter
from wildtally.inference.drift import DriftProfile
from wildtally.inference.radiometry import Appraisal
from wildtally.inference.regression import RegressionCounter
from wildtally.inference.runtimes import Runtime, load_runtime
from wildtally.models.bundle import Bundle, RegressionCard


def load_counter(
    bundle: Bundle,
    *,
    runtime: Runtime | None = None,
    min_score: float | None = None,
    appraise: Appraisal | None = None,
) -> Counter:
    """Unless `appraise` says otherwise, regions are scored by the bundle's drift profile."""
    if not appraise and (profile := DriftProfile.load(bundle.folder)):
        appraise = profile.scores
    runtime = runtime or load_runtime(bundle)
    if isinstance(bundle.card, RegressionCard):
        return RegressionCounter(bundle.card, runtime, appraise=appraise)
    return DetectionCounter(bundle.card, runtime, min_score=min_score, appraise=appraise)
