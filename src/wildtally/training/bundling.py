"""From split data to a finished bundle, or to the one that the same inputs gave before."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from wildtally.datasets.samples import SplitData
from wildtally.models.bundle import Bundle, Provenance
from wildtally.progress import note
from wildtally.storage.digests import digest_of
from wildtally.storage.keeping import kept
from wildtally.storage.places import Place
from wildtally.storage.tables import write_table
from wildtally.tasks.choosing import task_for
from wildtally.training.checkpoints import checkpoint_of
from wildtally.training.continuing import for_fine_tuning
from wildtally.training.nodes import Nodes
from wildtally.training.profiling import save_drift_profile
from wildtally.versions import DATA_VERSION, FIT_VERSION

HISTORY = "history.csv"
# Where the files lie is in no digest, and the gate's settings do not shape a model.
_NOT_SHAPING = {"name", "images", "columns", "labels", "gate", "crossval", "refinement"}
_NOT_SHAPING |= {"surveys", "season"}


def train_bundle(
    data: SplitData,
    *,
    on_epoch: Callable[[dict[str, float]], None],
    start: Bundle | None = None,
    nodes: Nodes | None = None,
) -> Bundle:
    """Train a new model, or fine-tune `start`. Without `nodes`, on this machine."""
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
    checkpoint: Place,
    nodes: Nodes | None,
) -> None:
    import torch

    from wildtally.models.weights import load_network, save_network
    from wildtally.tasks.precision import check_precisions
    from wildtally.training.spreading import fit_on_devices

    task, seed = task_for(data), data.dataset.study.seed
    torch.manual_seed(seed)
    lesson = task.lesson(start.card if start else None)
    if start:
        lesson.network.load_state_dict(load_network(start).state_dict())
    history = fit_on_devices(
        data,
        lesson,
        on_epoch=lambda epoch: on_epoch(asdict(epoch)),
        checkpoint=checkpoint,
        nodes=nodes,
    )
    write_table(folder / HISTORY, pd.DataFrame(history))
    save_network(lesson.network, folder, bands=len(lesson.card.imagery.bands))

    draft = Bundle(folder, lesson.card)
    samples = data.samples("train")
    provenance = Provenance(
        fit_digest=digest,
        samples={sample.key: sample.picture for sample in samples},
        groups=sorted({sample.group for sample in samples}),
    )
    if start:
        provenance = provenance.after(start.provenance())
    replace(draft, card=task.calibrate(draft)).describe(provenance)
    save_drift_profile(calibrated := Bundle.load(folder), data)
    replace(calibrated, card=check_precisions(task, calibrated)).describe(provenance)
