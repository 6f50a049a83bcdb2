"""Each attempt starts with an empty workspace, and shares only the store with the others."""

import itertools
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from tests.faults import first
from wildtally.progress import Event, listening
from wildtally.storage import cache
from wildtally.storage.cache import kept
from wildtally.storage.files import write_text
from wildtally.tasks.assessment import assess_once
from wildtally.training import checkpoints
from wildtally.training.checkpoints import CHECKPOINT, checkpoint_of
from wildtally.training.distributed import Job
from wildtally.training.nodes import wait_until_unwanted, wanting
from wildtally.training.state import Epoch
from wildtally.training.train import train_bundle

TINY = "seals", "model.encoder=resnet10t", "training.epochs=3"


class CutShortError(Exception):
    pass


@pytest.fixture
def new_pod(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("WILDTALLY_STORE", str(s3))
    homes = (str(tmp_path / f"pod-{number}") for number in itertools.count())
    return lambda: monkeypatch.setenv("WILDTALLY_HOME", next(homes))


def stop_after_two(epoch):
    if epoch["epoch"] == 2:
        raise CutShortError


def notes_of(work):
    with listening((events := []).append):
        result = work()
    return result, " ".join(event.text for event in events if event.kind == "note")


def test_a_fit_goes_on_in_a_new_pod_and_its_results_are_found_by_a_third(
    tiny_data, new_pod, s3, tmp_path, monkeypatch
):
    data = tiny_data(*TINY)
    with monkeypatch.context() as alone:
        alone.delenv("WILDTALLY_STORE")
        uninterrupted = train_bundle(data, on_epoch=lambda _: None)
    new_pod()
    with pytest.raises(CutShortError):
        train_bundle(data, on_epoch=stop_after_two)

    def fit_and_judge():
        new_pod()
        bundle = train_bundle(data, on_epoch=lambda _: None)
        return bundle, assess_once(data, bundle)[0].model_dump_json()

    (bundle, judged), said = notes_of(fit_and_judge)
    assert "Resuming after epoch 2 of 3" in said
    assert bundle.digest() == uninterrupted.digest()
    assert not list((s3 / "checkpoints").files())

    (found, judged_again), said = notes_of(fit_and_judge)
    assert "model is reused" in said
    assert "evaluation is reused" in said
    assert (found.digest(), judged_again) == (bundle.digest(), judged)
    handed_on = [*(path.read_bytes() for path in found.folder.iterdir()), judged.encode()]
    assert not any(os.fsencode(tmp_path) in content for content in handed_on)


def test_training_goes_on_while_the_store_is_away(tiny_data, new_pod, s3_proxy):
    epochs = []
    s3_proxy.refuses = lambda method, path: (
        method == "PUT" and "/checkpoints/" in path and len(epochs) < 3
    )
    _, said = notes_of(lambda: train_bundle(tiny_data(*TINY), on_epoch=epochs.append))
    assert len(epochs) == 3
    assert "could not be saved" not in said


def test_an_upload_that_breaks_off_leaves_the_checkpoint_before_it(s3):
    from wildtally.storage.s3 import client

    (checkpoint := s3 / "checkpoint.safetensors").write_bytes(b"whole")
    url = urlsplit(client().generate_presigned_url("put_object", checkpoint.address))
    head = f"PUT {url.path}?{url.query} HTTP/1.1\r\nHost: {url.netloc}\r\n"
    with socket.create_connection((url.hostname, url.port)) as dying:
        dying.sendall(f"{head}Content-Length: {2**25}\r\n\r\n".encode() + bytes(2**24))
        dying.shutdown(socket.SHUT_WR)
        dying.recv(1000)
    assert checkpoint.read_bytes() == b"whole"


def test_a_second_pod_waits_for_the_same_fit(new_pod):
    def second():
        with checkpoint_of("a") as checkpoint:
            return checkpoint.is_file()

    with ThreadPoolExecutor(1) as pool:
        with checkpoint_of("a") as checkpoint:
            checkpoint.write_bytes(b"half way")
            new_pod()
            waiter = pool.submit(second)
            time.sleep(0.5)
            assert not waiter.done()
        assert waiter.result() is False


def test_nodes_last_as_long_as_their_job_is_wanted(s3):
    node = threading.Thread(target=wait_until_unwanted, args=[s3], daemon=True)
    with wanting(s3):
        node.start()
        node.join(0.5)
        assert node.is_alive()
    node.join(30)
    assert not node.is_alive()


def test_reports_and_complaints_reach_the_step_through_the_store(s3, s3_proxy):
    write_text(s3 / "reports.jsonl", "")
    news = [Event("note", "Épisode"), Epoch(1, 0.5, 0.4, 1e-3, 2.0)]
    s3_proxy.loses_reply = first(1, "PUT")
    Job(s3).report(news[0])
    Job(s3).report(Event("progress", "Training", 1, 2))
    heard, position = Job(s3).reports(0)
    Job(s3).report(news[1])
    assert heard + Job(s3).reports(position)[0] == news
    assert not Job(s3).complaints()
    Job(s3).complain(1, "training diverged")
    assert Job(s3).complaints() == ["training diverged"]


def test_damaged_work_in_the_store_is_done_again(new_pod, s3):
    (s3 / "cache/work/1.zip").write_bytes(b"not an archive")
    for text in ("first", "second"):
        new_pod()
        folder = kept("work", "1", lambda folder, text=text: write_text(folder / "a", text))
        assert (folder / "a").read_text() == "first"


def test_the_oldest_in_the_store_give_way_to_the_caps_once_they_are_idle(new_pod, s3, monkeypatch):
    monkeypatch.setattr(cache, "_CAP_BYTES", 1500)
    monkeypatch.setattr(checkpoints, "_CAP_BYTES", 1500)

    def ours(digest):
        return {s3 / f"cache/work/{digest}.zip", s3 / f"checkpoints/{digest}/{CHECKPOINT}"}

    theirs = {s3 / "cache/tiles/north.zip", s3 / f"checkpoints/{'2' * 32}/best.pt"}
    old, new = ours("0" * 32), ours("1" * 32)
    for files in (old | theirs, new):
        # S3 gives times in whole seconds.
        time.sleep(1.1 if files == new else 0)
        for file in files:
            file.write_bytes(bytes(1000))

    def left_after_work(digest):
        with checkpoint_of(digest):
            kept("work", digest, lambda folder: write_text(folder / "a", ""))
        return set(s3.files()) & (old | new | theirs)

    assert left_after_work("a") == old | new | theirs
    monkeypatch.setattr(cache, "_STORED_IN_USE_S", 0)
    assert left_after_work("b") == new | theirs
