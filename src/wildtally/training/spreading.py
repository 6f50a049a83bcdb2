"""Fitting on as many devices and nodes as the study asks for."""

import time
import uuid
from collections.abc import Callable

import torch

from wildtally.datasets.samples import SplitData
from wildtally.errors import WildtallyError
from wildtally.progress import Event, emit, note
from wildtally.storage.places import Place, S3Path
from wildtally.tasks.lesson import Lesson
from wildtally.training.batch_size import explaining_memory
from wildtally.training.hardware import count_devices
from wildtally.training.job import Job
from wildtally.training.nodes import IsRunning, Nodes, start_here, wanting
from wildtally.training.record import Epoch

_POLL_S, _STORE_POLL_S = 0.2, 1


def fit_on_devices(
    data: SplitData,
    lesson: Lesson,
    *,
    on_epoch: Callable[[Epoch], None],
    checkpoint: Place,
    nodes: Nodes | None,
) -> list[Epoch]:
    """As `fit`. Without `nodes`, on this machine. `on_epoch` is called in this process alone."""
    settings = lesson.settings
    if settings.nodes > 1 and not nodes:
        raise WildtallyError("only a pipeline on a cluster can train on several `training.nodes`")
    nodes = nodes or Nodes(torch.cuda.device_count(), start_here)
    devices = count_devices(settings, gpus=nodes.gpus, examples=len(lesson.training))
    if (size := devices * settings.nodes) == 1:
        from wildtally.training.fitting import fit

        with explaining_memory():
            seed = data.dataset.study.seed
            return fit(lesson, seed=seed, on_epoch=on_epoch, checkpoint=checkpoint)

    note(f"Training on {size} {'GPUs' if nodes.gpus else 'CPU processes'}")
    job = Job(checkpoint.with_name(f"job-{uuid.uuid4().hex[:8]}"))
    job.set(data, lesson)
    with wanting(job.folder), nodes.start(job.folder, devices) as is_running:
        history = _follow(job, is_running, on_epoch)
    job.collect(lesson)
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
