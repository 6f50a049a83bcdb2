import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wildtally.errors import WildtallyError
from wildtally.imagery.image import Pixels
from wildtally.tasks.registry import task_for
from wildtally.training import data
from wildtally.training.data import (
    choose_batch_size,
    explaining_memory,
    largest_batch,
    training_loader,
)
from wildtally.training.hardware import ALONE, Ranks, count_devices


class Numbers:
    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def draw(self, index, random):
        return np.array([index, random.integers(1 << 30)])


@given(st.integers(1, 4), st.integers(0, 5), st.integers(0, 20), st.integers(0, 3))
def test_the_ranks_batches_together_are_those_of_one_device(size, spare, more, epoch):
    batch = 2 * size + spare
    setup = SimpleNamespace(
        training=Numbers(batch + more), settings=SimpleNamespace(batch_size=batch)
    )

    def batches(ranks):
        loader = training_loader(setup, batch_size=batch, seed=1, ranks=ranks, first_epoch=epoch)
        return [values.tolist() for values in loader]

    everyone = [Ranks(index, size) for index in range(size)]
    for whole, *parts in zip(batches(ALONE), *map(batches, everyone), strict=True):
        assert sorted(whole) == sorted(example for part in parts for example in part)
        assert [len(part) / batch for part in parts] == [r.share_of(batch) for r in everyone]


def memory_for(room):
    def attempt(size):
        if size > room:
            raise torch.OutOfMemoryError

    return attempt


@given(st.integers(2, 600), st.integers(2, 600))
def test_halving_finds_the_largest_power_of_two_that_fits(room, most):
    found = largest_batch(memory_for(room), most=most)
    assert found <= min(room, most) < 2 * found
    assert found.bit_count() == 1


def test_a_gpu_too_small_for_any_batch_is_explained():
    with pytest.raises(WildtallyError, match=r"lower `model\.input_size`"):
        largest_batch(memory_for(1), most=64)
    with pytest.raises(WildtallyError, match="set it to auto"), explaining_memory():
        memory_for(1)(2)


@pytest.mark.parametrize(
    ("examples", "room", "chosen"),
    [(10_000, 100, 64), (10_000, 5, 4), (400, 1000, 32), (100, 1000, 16), (7, 1000, 7)],
)
def test_auto_fills_a_gpu_as_far_as_leaves_steps_to_learn_from(monkeypatch, examples, room, chosen):
    class Gpu(str):
        type = "cuda"

    monkeypatch.setattr(data, "device", lambda: Gpu("cpu"))
    monkeypatch.setattr(data, "_try_a_step", lambda _, size: memory_for(room)(size))
    setup = SimpleNamespace(
        training=Numbers(examples), settings=SimpleNamespace(batch_size="auto", least_steps=1)
    )
    assert choose_batch_size(setup, ALONE) == chosen


@given(st.integers(16, 400), st.sampled_from([16, 32, 128]))
def test_a_batch_that_has_grown_on_a_gpu_keeps_the_steps_and_sees_more(examples, batch):
    setup = SimpleNamespace(training=Numbers(examples), settings=SimpleNamespace(batch_size="auto"))
    batches = list(training_loader(setup, batch_size=batch, seed=0))
    assert [len(one) for one in batches] == [batch] * (examples // 16)
    indices, chances = torch.cat(batches).T
    assert np.ptp(np.bincount(indices, minlength=examples)) <= 1
    assert len(chances.unique()) == len(chances)


@pytest.mark.parametrize(("free_mb", "ranks"), [(64, 1), (8192, 1), (8192, 8), (10**6, 1)])
@pytest.mark.parametrize("batch_size", [16, 128])
def test_what_is_prefetched_fits_in_shared_memory(monkeypatch, free_mb, ranks, batch_size):
    class Photos(Numbers):
        def draw(self, index, random):
            return (np.empty((704, 1056, 3), np.uint8),)

    monkeypatch.setattr(data, "loader_workers", lambda: 8)
    monkeypatch.setattr(data, "_SHARED_MEMORY", Path())
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free_mb * 2**20))
    setup = SimpleNamespace(training=Photos(999), settings=SimpleNamespace(batch_size=batch_size))
    with warnings.catch_warnings(action="ignore"):
        loader = training_loader(setup, batch_size=batch_size, seed=0, ranks=Ranks(0, ranks))
    waiting = loader.num_workers * (loader.prefetch_factor or 0)
    assert waiting * batch_size * 704 * 1056 * 3 <= min(free_mb / 4, 1024) * 2**20
    assert (waiting > 0) == (free_mb > 64)


@pytest.mark.parametrize(("survey", "dtype"), [("seals", "uint8"), ("albatrosses", "uint16")])
def test_batches_hold_stored_integers_and_are_standardised_as_in_counting(tiny_data, survey, dtype):
    setup = task_for(tiny_data(survey)).setup()
    values, valid, *labels = next(iter(training_loader(setup, batch_size=4, seed=0)))
    assert values.numpy().dtype == dtype
    valid[0, :9, 3:] = False
    pixels = setup.standardised([values, valid, *labels])[0].permute(0, 2, 3, 1)
    for found, *stored in zip(pixels.numpy(), values.numpy(), valid.numpy(), strict=True):
        np.testing.assert_array_equal(found, setup.card.scaling.apply(Pixels(*stored)))


@pytest.mark.parametrize(
    ("examples", "wanted", "ranks", "chosen"),
    [
        (2000, 16, 1, 16),
        (90, 16, 1, 9),
        (20, 16, 1, 4),
        (20, 16, 4, 8),
        (20, 2, 1, 2),
        (3, 8, 1, 3),
    ],
)
def test_few_examples_get_smaller_batches_that_feed_every_rank(examples, wanted, ranks, chosen):
    settings = SimpleNamespace(batch_size=wanted, least_steps=10)
    setup = SimpleNamespace(training=Numbers(examples), settings=settings)
    assert choose_batch_size(setup, Ranks(0, ranks)) == chosen


@pytest.mark.parametrize("survey", ["seals", "albatrosses"])
def test_trying_a_batch_leaves_the_network_as_it_was(tiny_data, survey):
    setup = task_for(
        tiny_data(survey, "training.batch_size=auto", "training.least_steps=1")
    ).setup()
    before = {name: values.clone() for name, values in setup.network.state_dict().items()}
    data._try_a_step(setup, 2)
    torch.testing.assert_close(setup.network.state_dict(), before, rtol=0, atol=0)
    assert choose_batch_size(setup, ALONE) == 16


def devices(wanted, *, gpus, nodes=1, batch=16):
    settings = SimpleNamespace(devices=wanted, nodes=nodes, batch_size=batch)
    return count_devices(settings, gpus=gpus, examples=100)


def test_devices_are_every_gpu_that_the_batch_can_feed_or_one_cpu_process():
    assert [devices("auto", gpus=gpus) for gpus in (0, 1, 4, 16)] == [1, 1, 4, 8]
    assert devices("auto", gpus=8, nodes=2) == 4
    assert devices(3, gpus=0) == 3


def test_devices_that_cannot_be_had_or_fed_are_refused():
    with pytest.raises(WildtallyError, match="number of GPUs is 2"):
        devices(4, gpus=2)
    with pytest.raises(WildtallyError, match="too small to share among 4"):
        devices(2, gpus=0, nodes=2, batch=6)
