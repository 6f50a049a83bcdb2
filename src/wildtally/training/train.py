"""From split data to a finished bundle, or to the one that the same inputs gave before."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd

from wildtally.datasets.dataset import Sample, SplitData
from wildtally.datasets.folds import FOLDS, plan_folds
from wildtally.errors import WildtallyError
from wildtally.evaluation.gate import MIN_GROUPS
from wildtally.inference.drift import DriftProfile
from wildtally.inference.loading import load_counter
from wildtally.inference.radiometry import Vectors
from wildtally.models.bundle import Bundle, Card
from wildtally.models.provenance import Provenance
from wildtally.progress import note, track
from wildtally.storage.cache import kept
from wildtally.storage.digests import digest_of
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import write_table
from wildtally.tasks.base import target_of
from wildtally.tasks.held_out import cross_fitted, keep_outcomes
from wildtally.tasks.registry import task_for
from wildtally.training.checkpoints import checkpoint_of
from wildtally.training.nodes import Nodes
from wildtally.versions import DATA_VERSION, FIT_VERSION


def for_fine_tuning(data: SplitData, card: Card) -> SplitData:
    """The data, under a study that has the card's network and trains all of it at lower rates."""
    study = data.dataset.study
    for what, wanted, found in [
        ("task", [study.task], [card.task]),
        ("classes", data.dataset.classes, card.classes),
    ]:
        if wanted != found:
            raise WildtallyError(
                f"the study has the {what} {', '.join(wanted)} and the champion has "
                f"{', '.join(found)}, so it cannot be fine-tuned: run `wildtally train`"
            )
    model = card.model_settings() | {"pretrained": False}
    training = {
        "frozen_epochs": 0,
        "epochs": study.refinement.epochs or study.training.epochs,
        "learning_rate": study.refinement.learning_rate,
        "rate_spread": study.refinement.rate_spread,
    }
    changes = {
        "model": study.model.model_copy(update=model),
        "training": study.training.model_copy(update=training),
    }
    return replace(data, dataset=replace(data.dataset, study=study.model_copy(update=changes)))


# Of each split: enough for a covariance and a tail, and less work than an epoch.
_MOST_SAMPLES, _MOST_REGIONS = 800, 4000
_FEWEST_REGIONS = 3


def save_drift_profile(bundle: Bundle, data: SplitData) -> None:
    counter = load_counter(bundle, appraise=lambda descriptions: descriptions)

    def describe(samples: list[Sample]) -> Vectors:
        chosen = np.random.default_rng(0).permutation(len(samples))[:_MOST_SAMPLES]
        targets = (target_of(samples[index]) for index in chosen)
        found: list[Vectors] = []
        for tally in track(counter.count_all(targets), "Profiling imagery", total=len(chosen)):
            # Each sample has its turn, however large the others are.
            step = 1 + len(tally.regions) * len(chosen) // _MOST_REGIONS
            found += [region.values for region in tally.regions[::step]]
        return np.array(found)

    training, validation = describe(data.samples("train")), describe(data.samples("val"))
    if min(len(training), len(validation)) < _FEWEST_REGIONS:
        note("There is too little imagery to tell what is usual, so `count` will not flag drift")
    else:
        bands = len(bundle.card.imagery.bands)
        DriftProfile.fit(training, validation, bands=bands).save(bundle.folder)


HISTORY = "history.csv"
# Where the files lie is in no digest, and the gate's settings do not shape a model.
_NOT_SHAPING = {"name", "images", "columns", "labels", "gate", "crossval", "refinement"}
_NOT_SHAPING |= {"surveys", "season", "overlap", "resolution"}


def train_bundle(
    data: SplitData,
    *,
    on_epoch: Callable[[dict[str, float]], None],
    start: Bundle | None = None,
    nodes: Nodes | None = None,
) -> Bundle:
    """Train a new model, or fine-tune `start`. Without `nodes`, on this machine."""
    if start and not _can_be_judged(data, start):
        note(
            "The champion has learnt from nearly all that could judge a fine-tuning: starting anew"
        )
        start = None
    data = for_fine_tuning(data, start.card) if start else data
    digest = fit_digest(data, start)
    trained = False

    def train(folder: Path) -> None:
        nonlocal trained
        _train(data, start, folder, digest, on_epoch, checkpoint, nodes)
        trained = True

    with checkpoint_of(digest) as checkpoint:
        bundle = Bundle.load(kept("models", digest, train))
    if not trained:
        note("The data, settings and code are unchanged, so the earlier model is reused")
        for epoch in read_history(bundle).to_dict("records"):
            on_epoch(epoch)
    return bundle


def fit_digest(data: SplitData, start: Bundle | None = None) -> str:
    settings = data.dataset.study.model_dump(mode="json", exclude=_NOT_SHAPING)
    return digest_of(data.digest, settings, start and start.digest(), DATA_VERSION, FIT_VERSION)


def read_history(bundle: Bundle) -> pd.DataFrame:
    return pd.read_csv(bundle.folder / HISTORY)


def _train(
    data: SplitData,
    start: Bundle | None,
    folder: Path,
    digest: str,
    on_epoch: Callable[[dict[str, float]], None],
    checkpoint: AnyPath,
    nodes: Nodes | None,
) -> None:
    import torch

    from wildtally.models.export import load_network, save_network
    from wildtally.tasks.limits import measure_limits
    from wildtally.training.distributed import fit_on_devices
    from wildtally.training.folds import fitting_folds

    task, seed = task_for(data), data.dataset.study.seed
    folds = plan_folds(data, seen=_groups_seen_by(start, data))
    if folds:
        note(f"Validation data is scarce, so the model is cross-fitted in {FOLDS} folds")
    learning = folds.learning() if folds else data
    torch.manual_seed(seed)
    setup = task_for(learning).setup(start.card if start else None)
    if start:
        setup.network.load_state_dict(load_network(start).state_dict())
    beside = fitting_folds(folds, setup, digest=digest, nodes=nodes) if folds else nullcontext(list)
    with beside as fold_models:
        history = fit_on_devices(
            learning,
            setup,
            on_epoch=lambda epoch: on_epoch(asdict(epoch)),
            checkpoint=checkpoint,
            nodes=nodes,
        )
        write_table(folder / HISTORY, pd.DataFrame(history))
        save_network(setup.network, folder, bands=len(setup.card.imagery.bands))
        if folds:
            task = cross_fitted(folds, fold_models())

    draft = Bundle(folder, setup.card)
    calibrated = replace(draft, card=task.calibrate(draft))
    provenance = Provenance.of(
        learning.samples("train"),
        fit_digest=digest,
        data_digest=data.dataset.digest,
        earlier=start.provenance() if start else None,
        held_out=keep_outcomes(task, calibrated) if folds else {},
    )
    calibrated.describe(provenance)
    save_drift_profile(calibrated, data)
    replace(calibrated, card=measure_limits(task, calibrated)).describe(provenance)


def _groups_seen_by(parent: Bundle | None, data: SplitData) -> set[str]:
    if not parent:
        return set()
    samples = [*data.samples("train"), *data.samples("val")]
    unseen = parent.provenance().unseen(samples, [data.dataset.digest])
    return {sample.group for sample in samples} - {sample.group for sample in unseen}


def _can_be_judged(data: SplitData, start: Bundle) -> bool:
    """A cross-fitted model has learnt from the validation images, and so has its child."""
    if not start.provenance().held_out:
        return True
    seen = _groups_seen_by(start, data)
    folds = plan_folds(for_fine_tuning(data, start.card), seen=seen)
    groups = folds.groups if folds else {sample.group for sample in data.samples("val")}
    return len(groups - seen) >= MIN_GROUPS
