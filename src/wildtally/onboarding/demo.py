"""The demo: two small synthetic surveys, each trained on, promoted and counted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from wildtally.api import train
from wildtally.arguments import public
from wildtally.counting.count import count
from wildtally.errors import WildtallyError
from wildtally.onboarding.synthetic.albatrosses import make_albatross_survey
from wildtally.onboarding.synthetic.seals import FLOWN_SEALS, make_seal_flight, make_seal_survey
from wildtally.progress import Event, emit
from wildtally.results import DemoResult
from wildtally.storage.files import whole
from wildtally.storage.workspace import DEMO


@dataclass(frozen=True)
class _Survey:
    make: Callable[[Path], Path]
    new_images: str
    overrides: tuple[str, ...] = ()
    fly: Callable[[Path], None] | None = None


_SURVEYS = {
    "seals": _Survey(make_seal_survey, "new-survey", ("training.epochs=10",), fly=make_seal_flight),
    # A stated length would forgo cross-fitting, and its few validation birds give a poor threshold.
    "albatrosses": _Survey(make_albatross_survey, "new-survey/scenes.csv"),
}


@public
def demo(folder: str | Path = DEMO, *, only: Sequence[str] = ()) -> dict[str, DemoResult]:
    """Train, promote and count on two small synthetic surveys.

    Args:
        folder: For the surveys and their results.
        only: "seals" (regression), "albatrosses" (detection) or both, which is the default.

    Returns:
        For each survey, its count's summary and its training's "metrics".

    Example:
        results = wildtally.demo(only=["seals"])
        print(results["seals"]["total"])
    """
    if set(only) - set(_SURVEYS):
        raise WildtallyError(f"the demo's surveys are {' and '.join(_SURVEYS)}")
    return {name: _show(name, Path(folder, name)) for name in only or _SURVEYS}


def _show(name: str, folder: Path) -> DemoResult:
    survey, study = _SURVEYS[name], folder / "study.yaml"
    emit(Event("step", f"A synthetic survey of {name}, in {folder}"))
    if not folder.exists():
        with whole(folder) as draft:
            survey.make(draft)
    elif not (folder / survey.new_images).exists():
        raise WildtallyError(f"{folder} is not from an earlier demo: choose another folder")
    metrics = train(study, out=folder / "run", overrides=survey.overrides)
    emit(Event("step", "Count a new survey"))
    counted = count(metrics["model_uri"], folder / survey.new_images, out=folder / "counts")
    paths = {"study": str(study), "counts": str(folder / "counts")}
    shown = cast(DemoResult, {**paths, "metrics": metrics, **counted})
    if survey.fly:
        emit(Event("step", "Count a flight of overlapping photos"))
        if not (folder / "flight").exists():
            with whole(folder / "flight") as draft:
                survey.fly(draft)
        flown = count(metrics["model_uri"], folder / "flight", out=folder / "flight-counts")
        shown["flight"] = {**flown, "counts": str(folder / "flight-counts"), "truth": FLOWN_SEALS}
    return shown
