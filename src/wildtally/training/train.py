"""From split data to a finished bundle, or to the one that the same inputs gave before."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from shutil import copytree

import numpy as np
import pandas as pd

from wildtally.datasets.dataset import Sample, SplitData
from wildtally.datasets.folds import FOLDS, plan_folds
from wildtally.datasets.footprints import choose_side_m, footprints_of
from wildtally.datasets.provenance import Provenance
from wildtally.inference.drift import DriftProfile
from wildtally.inference.loading import load_counter
from wildtally.inference.radiometry import Vectors
from wildtally.models.bundle import Bundle
from wildtally.progress import concerning, note, track
from wildtally.storage.cache import kept
from wildtally.storage.digests import digest_of
from wildtally.storage.paths import AnyPath
from wildtally.storage.tables import write_table
from wildtally.study.search import changed
from wildtally.study.settings import Study
from wildtally.tasks.base import target_of
from wildtally.tasks.held_out import cross_fitted, evidence_for, keep_outcomes
from wildtally.tasks.registry import task_for
from wildtally.training.checkpoints import checkpoint_of
from wildtally.training.nodes import Nodes
from wildtally.training.parents import first_setup, keep_better_parent, towards_parent
from wildtally.training.students import is_as_good
from wildtally.versions import DATA_VERSION, FIT_VERSION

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


OnEpoch = Callable[[dict[str, float]], None]


def train_bundle(data: SplitData, *, on_epoch: OnEpoch, nodes: Nodes | None = None) -> Bundle:
    """Train a new model, or fine-tune the data's parent. Without `nodes`, on this machine."""
    digest = fit_digest(data)
    if student := task_for(data).student():
        distil = partial(_distil, data, student, digest, on_epoch, nodes)
        return _made_once(digest, distil, on_epoch)
    return _fitted(data, digest, on_epoch, nodes)


def _made_once(digest: str, make: Callable[[Path], None], on_epoch: OnEpoch) -> Bundle:
    is_new = False

    def making(folder: Path) -> None:
        nonlocal is_new
        make(folder)
        is_new = True

    bundle = Bundle.load(kept("models", digest, making))
    if not is_new:
        note("The data, settings and code are unchanged, so the earlier model is reused")
        for epoch in read_history(bundle).to_dict("records"):
            on_epoch(epoch)
    return bundle


def _fitted(
    data: SplitData,
    digest: str,
    on_epoch: OnEpoch,
    nodes: Nodes | None,
    teacher: Bundle | None = None,
) -> Bundle:
    with checkpoint_of(digest) as checkpoint:
        train = partial(_train, data, digest, on_epoch, checkpoint, nodes, teacher)
        return _made_once(digest, train, on_epoch)


def _distil(
    data: SplitData,
    study: Study,
    digest: str,
    on_epoch: OnEpoch,
    nodes: Nodes | None,
    folder: Path,
) -> None:
    """Both models are kept by themselves too, so a rerun repeats neither."""
    alone = data.under(changed(data.dataset.study, {"training.distil": False}))
    teacher = _fitted(alone, fit_digest(alone), on_epoch, nodes)
    note("It now teaches a faster network. To skip this, set `training.distil: false`")
    done = len(read_history(teacher))

    def on_later_epoch(epoch: dict[str, float]) -> None:
        on_epoch(epoch | {"epoch": done + epoch["epoch"]})

    with concerning("Student"):
        taught = digest_of(digest, teacher.digest())
        student = _fitted(data.under(study), taught, on_later_epoch, nodes, teacher)
    chosen = student if is_as_good(task_for(data), student, teacher) else teacher
    copytree(chosen.folder, folder, dirs_exist_ok=True)
    provenance = chosen.provenance().model_copy(update={"fit_digest": digest})
    Bundle(folder, chosen.card).describe(provenance)


def fit_digest(data: SplitData) -> str:
    settings = data.dataset.study.model_dump(mode="json", exclude=_NOT_SHAPING)
    # A parent is known by its contents, under whatever name it was given.
    del settings["model"]["start_from"]
    start = (parent := data.dataset.parent) and [parent.digest, sorted(data.seen_by_parent)]
    return digest_of(data.digest, settings, start, DATA_VERSION, FIT_VERSION)


def read_history(bundle: Bundle) -> pd.DataFrame:
    return pd.read_csv(bundle.folder / HISTORY)


def _train(
    data: SplitData,
    digest: str,
    on_epoch: OnEpoch,
    checkpoint: AnyPath,
    nodes: Nodes | None,
    teacher: Bundle | None,
    folder: Path,
) -> None:
    from wildtally.models.distillation import Teacher
    from wildtally.models.export import drop_unused_density, load_network, save_network
    from wildtally.tasks.limits import measure_limits
    from wildtally.tasks.resolution import measure_scale_gauge
    from wildtally.training.distributed import fit_on_devices
    from wildtally.training.folds import fitting_folds

    task, folds = task_for(data), plan_folds(data)
    if folds:
        note(f"Validation data is scarce, so the model is cross-fitted in {FOLDS} folds")
    learning = folds.learning() if folds else data
    setup = first_setup(learning)
    if teacher:
        setup.learn_from(Teacher(teacher.card, load_network(teacher).encoder))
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
        if setup.teacher:
            setup.teacher.dismiss(setup.network)
        save_network(setup.network, folder, bands=len(setup.card.imagery.bands))
        if folds:
            task = cross_fitted(folds, fold_models())

    draft = Bundle(folder, setup.card)
    card = towards_parent(task.calibrate(draft), data, setup.settings.parent_share)
    calibrated = replace(draft, card=card)
    drop_unused_density(setup.network, calibrated)
    learnt, parent = learning.samples("train"), data.dataset.parent
    if unchanged := keep_better_parent(task, calibrated):
        task, calibrated, learnt = task_for(task.data), unchanged, []
    provenance = Provenance.of(
        learnt,
        fit_digest=digest,
        data_digest=data.dataset.digest,
        earlier=Provenance.in_folder(parent.folder) if parent else None,
        held_out=keep_outcomes(task, calibrated) if folds else {},
    ).model_copy(update={"parent": parent.digest if parent else "", "is_its_parent": not learnt})
    if teacher:
        provenance = provenance.model_copy(update={"teacher": teacher.card.encoder})
    if placed := [footprint for footprint in footprints_of(learnt) if footprint]:
        provenance = provenance.on_ground(placed, choose_side_m(placed), data.dataset.digest)
    calibrated.describe(provenance)
    save_drift_profile(calibrated, data)
    calibrated = replace(calibrated, card=measure_scale_gauge(calibrated, data))
    keys = parent.own_digests if parent else [data.dataset.digest]
    evidence = evidence_for(task_for(data), calibrated, keys)
    if folds and unchanged:
        # A parent has learnt from no fold, so one sets its ranges in int8 and the others judge it.
        task = task_for(folds.judging(folds.groups - folds.held_out[-1]))
    card = measure_limits(task, calibrated).model_copy(update={"unproven": evidence.warning})
    replace(calibrated, card=card).describe(provenance)
