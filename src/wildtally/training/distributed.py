"""Fitting on as many devices and nodes as the study asks for, through a shared job folder."""

import time
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from pydantic import TypeAdapter
from safetensors.torch import load_file, save_file
from torch import nn

from wildtally.datasets.dataset import SplitData
from wildtally.errors import WildtallyError
from wildtally.models.bundle import Card
from wildtally.models.distillation import Teacher
from wildtally.models.export import build_network
from wildtally.progress import Event, emit, note
from wildtally.storage.files import read_json, whole, write_json, write_text
from wildtally.storage.paths import AnyPath, S3Path
from wildtally.storage.processes import append_entry, read_entries
from wildtally.storage.transfers import on_disk
from wildtally.study.settings import Training
from wildtally.tasks.registry import task_for
from wildtally.tasks.training import TrainingSetup
from wildtally.training.data import explaining_memory
from wildtally.training.hardware import count_devices, count_gpus
from wildtally.training.nodes import IsRunning, Nodes, start_here, wanting
from wildtally.training.state import Epoch, snapshot

_DATA, _CARD, _PLAN, _REPORTS = "data", "card.json", "plan.json", "reports.jsonl"
_FIRST, _BEST = "first.safetensors", "best.safetensors"
_TEACHER, _TEACHER_CARD = "teacher.safetensors", "teacher.json"


@dataclass(frozen=True)
class Job:
    folder: AnyPath

    def set(self, data: SplitData, setup: TrainingSetup) -> None:
        """Whoever takes it trains this network from these weights in this way, on any `data`."""
        study = data.dataset.study
        model = study.model.model_copy(update=setup.card.model_settings() | {"pretrained": False})
        study = study.model_copy(update={"model": model})
        dataset = replace(data.dataset, study=study, parent=None)
        with whole(self.folder / _DATA) as draft:
            replace(data, dataset=dataset).save(draft)
        write_text(self.folder / _CARD, setup.card.model_dump_json())
        write_json(self.folder / _PLAN, [setup.settings.model_dump(mode="json"), setup.epochs])
        self._save(setup.network, _FIRST)
        if teacher := setup.teacher:
            write_text(self.folder / _TEACHER_CARD, teacher.card.model_dump_json())
            self._save(teacher.encoder, _TEACHER)
        write_text(self.folder / _REPORTS, "")

    def take(self) -> tuple[TrainingSetup, SplitData]:
        with on_disk(self.folder / _DATA) as folder:
            data = SplitData.load(folder)
        setup = task_for(data).setup(self._card(_CARD))
        settings, setup.epochs = read_json(self.folder / _PLAN)
        setup.settings = Training.model_validate(settings)
        if (self.folder / _TEACHER_CARD).is_file():
            card = self._card(_TEACHER_CARD)
            setup.learn_from(Teacher(card, self._load(build_network(card).encoder, _TEACHER)))
        self._load(setup.network, _FIRST)
        return setup, data

    def report(self, news: Event | Epoch) -> None:
        is_passing = isinstance(news, Event) and news.kind == "progress"
        # A progress bar is not worth a request twice a second.
        if not (is_passing and isinstance(self.folder, S3Path)):
            append_entry(self.folder / _REPORTS, asdict(news))

    def reports(self, after_bytes: int) -> tuple[list[Event | Epoch], int]:
        """The new reports, and where they end."""
        entries, end = read_entries(self.folder / _REPORTS, after_bytes)
        return [Epoch(**it) if "epoch" in it else Event(**it) for it in entries], end

    def complain(self, rank: int, message: str) -> None:
        write_text(self.folder / f"error-{rank}.txt", message)

    def complaints(self) -> list[str]:
        names = sorted(it.name for it in self.folder.iterdir() if it.name.startswith("error-"))
        return [(self.folder / name).read_bytes().decode() for name in names]

    def hand_in(self, setup: TrainingSetup) -> None:
        self._save(setup.network, _BEST)

    def collect(self, setup: TrainingSetup) -> None:
        self._load(setup.network, _BEST)

    def _card(self, name: str) -> Card:
        return TypeAdapter[Card](Card).validate_json((self.folder / name).read_bytes())

    def _save(self, network: nn.Module, name: str) -> None:
        with whole(self.folder / name) as draft:
            save_file(snapshot(network.state_dict()), draft)

    def _load(self, network: nn.Module, name: str) -> nn.Module:
        with on_disk(self.folder / name) as file:
            network.load_state_dict(load_file(file))
        return network


_POLL_S, _STORE_POLL_S = 0.2, 1


def fit_on_devices(
    data: SplitData,
    setup: TrainingSetup,
    *,
    on_epoch: Callable[[Epoch], None],
    checkpoint: AnyPath,
    nodes: Nodes | None,
) -> list[Epoch]:
    """As `fit`. Without `nodes`, on this machine. `on_epoch` is called in this process alone.

    Then the weights go back towards their first values, by the settings' `parent_share`.
    """
    share = setup.settings.parent_share
    first = snapshot(setup.network.state_dict()) if share else {}
    history = _fit_on_devices(data, setup, on_epoch, checkpoint, nodes)
    for name, values in setup.network.state_dict().items():
        if share and values.is_floating_point():
            values.lerp_(first[name].to(values.device), share)
    return history


def _fit_on_devices(
    data: SplitData,
    setup: TrainingSetup,
    on_epoch: Callable[[Epoch], None],
    checkpoint: AnyPath,
    nodes: Nodes | None,
) -> list[Epoch]:
    settings = setup.settings
    if settings.nodes > 1 and not nodes:
        raise WildtallyError("only a pipeline on a cluster can train on several `training.nodes`")
    nodes = nodes or Nodes(count_gpus(), start_here)
    devices = count_devices(settings, gpus=nodes.gpus, examples=len(setup.training))
    if (size := devices * settings.nodes) == 1:
        from wildtally.training.module import fit

        with explaining_memory():
            seed = data.dataset.study.seed
            return fit(setup, seed=seed, on_epoch=on_epoch, checkpoint=checkpoint)

    note(f"Training on {size} {'GPUs' if nodes.gpus else 'CPU processes'}")
    job = Job(checkpoint.with_name(f"job-{uuid.uuid4().hex[:8]}"))
    job.set(data, setup)
    with wanting(job.folder), nodes.start(job.folder, devices) as is_running:
        history = _follow(job, is_running, on_epoch)
    job.collect(setup)
    return history


def _follow(job: Job, is_running: IsRunning, on_epoch: Callable[[Epoch], None]) -> list[Epoch]:
    history, position, running = list[Epoch](), 0, True
    while running:
        time.sleep(_STORE_POLL_S if isinstance(job.folder, S3Path) else _POLL_S)
        try:
            running = is_running()
        finally:
            # A rank's own words say more than that it was lost, and need not wait for that.
            if complaints := job.complaints():
                raise WildtallyError(complaints[0])
        reports, position = job.reports(position)
        for news in reports:
            if isinstance(news, Event):
                emit(news)
            # Nodes that Kubernetes has restarted tell of the earlier epochs again.
            elif news.epoch > len(history):
                history.append(news)
                on_epoch(news)
    return history
