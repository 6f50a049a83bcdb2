import math
import os
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from wildtally.errors import WildtallyError
from wildtally.progress import listening
from wildtally.tasks.registry import task_for
from wildtally.tasks.regression.setup import RegressionSetup
from wildtally.training import checkpoints, module, optim, replay, step
from wildtally.training import data as loaders
from wildtally.training.checkpoints import checkpoint_of
from wildtally.training.module import fit
from wildtally.training.train import train_bundle

# Dropout, a frozen stage and a rate that has to be found: all that a checkpoint must carry.
TWO_STAGES = [
    "model.network=pooled",
    "model.encoder=resnet10t",
    "training={frozen_epochs: 2, epochs: 2, learning_rate: find, frozen_learning_rate: find}",
]


class CutShortError(Exception):
    pass


def setup_for(data):
    torch.manual_seed(0)
    return task_for(data).setup()


def stop_after(last):
    def on_epoch(epoch):
        if epoch.epoch == last:
            raise CutShortError

    return on_epoch


def timeless(history):
    return [replace(epoch, seconds=0) for epoch in history]


@pytest.mark.parametrize(
    ("survey", "overrides", "stages"),
    [
        ("seals", TWO_STAGES, 2),
        ("albatrosses", ["training={epochs: 3, crop_px: 64, schedule: step, optimizer: muon}"], 0),
    ],
    ids=["regression", "detection"],
)
def test_a_fit_that_is_stopped_after_every_epoch_ends_bit_for_bit_as_a_whole_one(
    tiny_data, tmp_path, monkeypatch, survey, overrides, stages
):
    monkeypatch.setattr(optim, "_RATES", optim._RATES[30:42:2])
    data = tiny_data(survey, *overrides)

    def short_setup():
        setup = setup_for(data)
        if survey == "albatrosses":
            setup.training = replace(setup.training, in_an_epoch=32)
        return setup

    history = fit(whole := short_setup(), seed=3)

    checkpoint, events, told = tmp_path / "checkpoint.safetensors", [], []
    with listening(events.append):
        for last in range(1, len(history) + 1):
            with pytest.raises(CutShortError):
                fit(short_setup(), seed=3, checkpoint=checkpoint, on_epoch=stop_after(last))
        resumed = short_setup()
        assert fit(resumed, seed=3, checkpoint=checkpoint, on_epoch=told.append) == told

    assert timeless(told) == timeless(history)
    torch.testing.assert_close(
        resumed.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0
    )
    notes = [event.text for event in events if event.kind == "note"]
    assert sum(text.startswith("Resuming") for text in notes) == len(history)
    assert sum("finder chose" in text for text in notes) == stages


def test_the_loaders_workers_change_nothing_in_a_resumed_fit(tiny_data, tmp_path, monkeypatch):
    data, checkpoint = tiny_data("seals", "training.epochs=3"), tmp_path / "checkpoint.safetensors"
    history = fit(setup_for(data), seed=0)
    monkeypatch.setattr(loaders, "loader_workers", lambda: 1)
    with pytest.raises(CutShortError):
        fit(setup_for(data), seed=0, checkpoint=checkpoint, on_epoch=stop_after(1))
    assert timeless(fit(setup_for(data), seed=0, checkpoint=checkpoint)) == timeless(history)


def test_steps_that_are_replayed_into_the_same_tensors_give_the_same_fit(tiny_data, monkeypatch):
    """With a stand-in for CUDA graphs. Oblong images are turned, so steps have two shapes."""
    stages = "training={frozen_epochs: 1, frozen_learning_rate: 0.001, epochs: 2}"
    data = tiny_data("seals", stages, "model.encoder=test_resnet", "model.input_size=[64, 32]")
    history, recorded = fit(plain := setup_for(data), seed=0), []

    def record(replayed, like):
        inputs, outputs = [torch.empty_like(values) for values in like], []

        def run():
            found = replayed._function(inputs)
            outputs[:] = map(torch.Tensor.copy_, outputs or map(torch.empty_like, found), found)

        recorded.append(like[0].shape[2:])
        return replay._Recording(SimpleNamespace(replay=run), inputs, outputs)

    for where, name in [(step, "can_replay"), (replay, "can_replay"), (replay, "_has_room")]:
        monkeypatch.setattr(where, name, lambda: True)
    monkeypatch.setattr(replay.Replayed, "_record", record)
    replayed = setup_for(data)
    assert timeless(fit(replayed, seed=0)) == timeless(history)
    torch.testing.assert_close(
        replayed.network.state_dict(), plain.network.state_dict(), rtol=0, atol=0
    )
    assert set(recorded) == {(32, 64), (64, 32), (48, 96), (3, 3)}


def test_a_resumed_fit_keeps_the_batch_size_that_was_found(tiny_data, tmp_path, monkeypatch):
    data = tiny_data("seals", "training={epochs: 2, batch_size: auto}")
    checkpoint = tmp_path / "checkpoint.safetensors"
    with pytest.raises(CutShortError):
        fit(setup_for(data), seed=0, checkpoint=checkpoint, on_epoch=stop_after(1))
    monkeypatch.setattr(module, "choose_batch_size", lambda *_: pytest.fail("it chose again"))
    assert len(fit(setup_for(data), seed=0, checkpoint=checkpoint)) == 2


def test_a_damaged_checkpoint_costs_only_the_epochs_in_it(tiny_data, tmp_path, capsys):
    data, checkpoint = tiny_data("seals", "training.epochs=1"), tmp_path / "checkpoint.safetensors"
    history = fit(setup_for(data), seed=0, checkpoint=checkpoint)
    os.truncate(checkpoint, checkpoint.stat().st_size // 2)
    assert timeless(fit(setup_for(data), seed=0, checkpoint=checkpoint)) == timeless(history)
    assert "is damaged" in capsys.readouterr().err


def test_a_fit_that_diverges_says_so_and_saves_nothing(tiny_data, tmp_path):
    setup = setup_for(tiny_data("seals", "training={epochs: 2, learning_rate: 1e30}"))
    with pytest.raises(WildtallyError, match="diverged"):
        fit(setup, seed=0, checkpoint=tmp_path / "checkpoint.safetensors")
    assert not (tmp_path / "checkpoint.safetensors").exists()


@pytest.mark.parametrize("fault", ["loss", "last step", "finite"])
def test_a_fit_that_diverges_late_says_so_every_time_and_is_not_kept(
    tiny_data, workspace, monkeypatch, fault
):
    data = tiny_data("seals", "training.epochs=3", "model.encoder=test_resnet")
    loss, judge, epochs = RegressionSetup.loss, RegressionSetup.judge, []

    def spoilt_loss(setup, batch):
        factor = {"loss": math.nan, "finite": 1e4}.get(fault, 1) if len(epochs) == 2 else 1
        return loss(setup, batch) * factor

    def spoil_and_judge(setup, batch):
        if fault == "last step" and len(epochs) == 2:
            setup.network.density.bias.fill_(-math.inf)
        return judge(setup, batch)

    monkeypatch.setattr(RegressionSetup, "loss", spoilt_loss)
    monkeypatch.setattr(RegressionSetup, "judge", spoil_and_judge)
    for _ in range(2):
        epochs.clear()
        with pytest.raises(
            WildtallyError, match=r"diverged by epoch 3.*learning_rate` below 0.001"
        ):
            train_bundle(data, on_epoch=epochs.append)
        assert not list(workspace.rglob("model.json"))


def test_training_starts_in_a_slurm_job_of_several_tasks(tiny_data, monkeypatch):
    data = tiny_data("seals", "training.epochs=1", "model.encoder=test_resnet")
    outside = fit(setup_for(data), seed=0)
    for name, value in {"NTASKS": 4, "PROCID": 2, "LOCALID": 2, "JOB_NAME": "seals"}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert timeless(fit(setup_for(data), seed=0)) == timeless(outside)


def leave_checkpoint(digest, *, written_at):
    with pytest.raises(CutShortError), checkpoint_of(digest) as path:  # noqa: PT012
        path.write_bytes(bytes(100))
        os.utime(path.parent, (written_at, written_at))
        raise CutShortError
    return path


def test_a_checkpoint_outlives_a_failure_but_not_a_success(workspace):
    left = leave_checkpoint("a", written_at=1)
    left.with_name(".partial-half-written").touch()
    with checkpoint_of("a") as path:
        assert list(path.parent.iterdir()) == [left]
    assert not list((workspace / "checkpoints").iterdir())


def test_the_oldest_checkpoints_give_way_to_the_cap_unless_they_are_in_use(workspace, monkeypatch):
    for number, digest in enumerate("abcd"):
        leave_checkpoint(digest, written_at=number)
    with checkpoint_of("a"):
        monkeypatch.setattr(checkpoints, "_CAP_BYTES", 250)
        with checkpoint_of("e"):
            assert {path.name for path in (workspace / "checkpoints").iterdir()} == set("acde")
