"""Real torchrun processes, over gloo on loopback."""

import json
import os
import runpy
import socket
import subprocess
import sys
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest
import torch

from wildtally.errors import WildtallyError
from wildtally.inference.runtimes import has_gpu
from wildtally.inference.torch_runtime import _card_convolves
from wildtally.models.export import NETWORKS
from wildtally.models.transfer import transfer_weights
from wildtally.progress import listening
from wildtally.tasks.devices import device
from wildtally.training.distributed import Job
from wildtally.training.hardware import ALONE, count_gpus, loader_workers
from wildtally.training.nodes import RanksLostError
from wildtally.training.train import read_history, train_bundle

JUDGE = Path(__file__).with_name("judge_on_ranks.py")


def test_one_process_and_two_give_the_same_error_for_the_same_weights(tiny_model, tmp_path):
    folders = [tmp_path / survey for survey in ("seals", "albatrosses")]
    for folder in folders:
        task, bundle = tiny_model(folder.name)
        setup = task.setup()
        transfer_weights(bundle, setup.network, setup.card)
        Job(folder).set(task.data, setup)

    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run(
        [sys.executable, *torchrun, "--nproc-per-node=2", JUDGE, *folders],
        env={**os.environ, "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
        check=True,
        timeout=600,
    )
    for folder in folders:
        alone = runpy.run_path(str(JUDGE))["errors"](folder, ALONE)
        assert len(set(alone.values())) > 1
        for rank in (0, 1):
            found = json.loads((folder / f"rank-{rank}.json").read_text())
            assert found == pytest.approx(alone, rel=1e-6)


def ranks_of_this_process():
    found = psutil.Process().children(recursive=True)
    return [process for process in found if process.cmdline()[1:3] == ["-u", "-m"]]


def wait_for_the_end_of(processes):
    deadline = time.monotonic() + 60
    for process in processes:
        # An orphan stays a zombie until the machine's first process reaps it.
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.1)


def test_two_processes_report_once_and_go_on_after_one_is_killed(tiny_data, workspace):
    overrides = "training={devices: 2, batch_size: 15, frozen_epochs: 1, epochs: 5}"
    data = tiny_data("seals", overrides, "training.frozen_learning_rate=0.001")
    before, after, events, ranks = [], [], [], []

    def kill_a_rank(epoch):
        before.append(epoch)
        if epoch["epoch"] == 2:
            ranks.extend(ranks_of_this_process())
            ranks[-1].kill()

    with pytest.raises(RanksLostError):
        train_bundle(data, on_epoch=kill_a_rank)
    assert len(ranks) == 2
    wait_for_the_end_of(ranks)

    with listening(events.append):
        bundle = train_bundle(data, on_epoch=after.append)
    assert after[: len(before)] == before
    assert [epoch["epoch"] for epoch in after] == list(range(1, 7))
    assert read_history(bundle)["epoch"].tolist() == list(range(1, 7))
    assert min(epoch["val_error"] for epoch in after) < after[0]["val_error"]
    notes = [event.text for event in events if event.kind == "note"]
    assert len(notes) == len(set(notes))
    assert sum(text.startswith("Epoch") for text in notes) <= 6 - len(before)
    assert not list((workspace / "checkpoints").iterdir())


def test_the_ranks_listen_only_on_loopback_and_end_with_their_launcher(tiny_data, monkeypatch):
    ranks, addresses = [], set()
    # They are ours to start, whatever a scheduler's job around them holds.
    monkeypatch.setenv("SLURM_NTASKS", "4")

    def give_up(_):
        ranks.extend(ranks_of_this_process())
        for process in {*ranks, ranks[0].parent()}:
            listening = (it for it in process.net_connections() if it.status == psutil.CONN_LISTEN)
            addresses.update(ip_address(it.laddr.ip) for it in listening)
        raise KeyboardInterrupt

    data = tiny_data("seals", "training={devices: 2, epochs: 10000}")
    with pytest.raises(KeyboardInterrupt):
        train_bundle(data, on_epoch=give_up)
    assert len(ranks) == 2
    wait_for_the_end_of(ranks)
    assert {address.is_loopback for address in addresses} == {True}


def test_a_card_that_torch_has_no_kernels_for_is_tried_once_and_the_cpu_works(monkeypatch, request):
    def no_kernels(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nFor debugging, pass ...")

    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    monkeypatch.setattr("torch.ones", no_kernels)
    monkeypatch.setattr("ctypes.CDLL", str)
    _card_convolves.cache_clear()
    request.addfinalizer(_card_convolves.cache_clear)
    with listening((events := []).append):
        assert (device().type, count_gpus(), loader_workers(), has_gpu()) == ("cpu", 0, 0, False)
    (event,) = events
    assert event.text.endswith("the CPU does the work (CUDA error: no kernel image is available)")


def test_several_nodes_are_refused_outside_a_pipeline(tiny_data):
    with pytest.raises(WildtallyError, match="on a cluster"):
        train_bundle(tiny_data("seals", "training.nodes=2"), on_epoch=print)


@pytest.mark.parametrize("name", NETWORKS)
def test_every_parameter_gets_a_gradient_as_ddp_requires(name):
    encoder = "vgg11" if name == "vgg_unet" else "resnet18"
    network = NETWORKS[name](encoder, bands=3, classes=2, pretrained=False)
    forward = getattr(network, "inner_logits", lambda pixels: network(pixels)[0])
    side_px = 108 if name == "vgg_unet" else 64
    forward(torch.rand(2, 3, side_px, side_px)).sum().backward()
    assert not [name for name, values in network.named_parameters() if values.grad is None]
