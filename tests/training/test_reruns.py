"""What a second run takes over from the first: the MLflow run, and finished work."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from wildtally.datasets.dataset import SplitData
from wildtally.errors import WildtallyError
from wildtally.onboarding.synthetic.seals import make_seal_survey
from wildtally.progress import listening
from wildtally.steps.evaluate import evaluate
from wildtally.steps.lifecycle import retried_step_of
from wildtally.steps.split import split
from wildtally.steps.train import train
from wildtally.steps.validate import validate
from wildtally.tracking.client import connect
from wildtally.tracking.runs import Run, resume_or_start, resume_or_start_child
from wildtally.training.nodes import RanksLostError

QUICK = "model.pretrained=false training.epochs=1"


def start(identity="a"):
    return resume_or_start("seals", pipeline="train", identity=identity)


def stored(run_id):
    with connect() as client:
        return client.get_run(run_id)


def test_only_a_run_that_was_cut_short_is_taken_up_again():
    alive, run = start(), start()
    assert run != alive

    run.end("KILLED")
    assert start("other data") != run
    assert start() == run
    assert stored(run.id).info.status == "RUNNING"

    child = resume_or_start_child(run, "Without Texel")
    run.end("FAILED")
    assert start() == run
    assert resume_or_start_child(run, "Without Texel") == child
    assert resume_or_start_child(run, "Without Griend") != child

    run.tag(error="training diverged")
    run.end("FAILED")
    last = start()
    assert last != run
    last.end("FINISHED")
    assert start() != last


def test_a_retried_step_takes_back_its_own_failure_and_no_other():
    run = start()

    def attempt(task, work):
        with retried_step_of(run.id, "Train", task=task):
            work()

    def fail(error):
        raise error

    for work, status in [
        (lambda: signal.raise_signal(signal.SIGTERM), "KILLED"),
        (lambda: fail(RanksLostError()), "RUNNING"),
        (lambda: fail(OSError("the volume is away")), "FAILED"),
    ]:
        with pytest.raises(SystemExit):
            attempt("one fold", work)
        assert stored(run.id).info.status == status
    attempt("another fold", lambda: None)
    assert stored(run.id).info.status == "FAILED"
    attempt("one fold", lambda: None)
    assert stored(run.id).info.status == "RUNNING"
    assert "wildtally.error" not in stored(run.id).data.tags

    with pytest.raises(SystemExit):
        attempt("one fold", lambda: fail(WildtallyError("training diverged")))
    with pytest.raises(SystemExit):
        attempt("one fold", lambda: pytest.fail("a fault in the study was tried again"))
    assert stored(run.id).data.tags["wildtally.error"] == "training diverged"


def test_several_nodes_outside_a_cluster_are_refused_by_the_first_step(tmp_path, capsys):
    study = make_seal_survey(tmp_path / "seals", n_photos=12, size_px=64)
    with pytest.raises(SystemExit):
        validate(str(study), "training.nodes=2", "", "train", tmp_path / "dataset")
    assert "needs a Kubernetes cluster" in capsys.readouterr().err


def test_finished_work_is_reused_until_the_contents_under_a_path_change(tmp_path, monkeypatch):
    from wildtally.storage.digests import DigestMemo

    study = make_seal_survey(tmp_path / "seals", n_photos=48, size_px=64)
    dataset, data, model = (tmp_path / name for name in ("dataset", "data", "model"))
    read, digest = [], DigestMemo.digest

    def spy(memo, paths, compute, **options):
        return digest(memo, paths, lambda: read.append(paths) or compute(), **options)

    monkeypatch.setattr(DigestMemo, "digest", spy)

    def run():
        read.clear()
        with listening((events := []).append):
            run_id = validate(str(study), f"{QUICK} overlap=none", "", "train", dataset)
            split(run_id, dataset, data)
            train(run_id, data, model)
            evaluate(run_id, data, model, "", tmp_path / "assessment")
        Run(run_id).end("KILLED")
        said = " ".join(event.text for event in events)
        reused = [kind for kind in ("model", "evaluation") if f"{kind} is reused" in said]
        return run_id, len(read), reused

    first_id, files, reused = run()
    assert (files, reused) == (48, [])
    assessment = (tmp_path / "assessment").read_bytes()
    assert run() == (first_id, 0, ["model", "evaluation"])
    assert (tmp_path / "assessment").read_bytes() == assessment

    photo = Path(SplitData.load(data).samples("train")[0].files.image)
    times = photo.stat()
    shutil.copyfile(next((tmp_path / "seals/new-survey").rglob("*.jpg")), photo)
    os.utime(photo, ns=(times.st_atime_ns, times.st_mtime_ns))
    changed_id, files, reused = run()
    assert (files, reused) == (1, [])
    assert changed_id != first_id


@pytest.mark.pipeline
def test_a_pipeline_killed_in_training_loses_at_most_an_epoch_and_keeps_its_run(tmp_path):
    study = make_seal_survey(tmp_path / "seals", n_photos=48, size_px=64)
    command = [Path(sys.executable).with_name("wildtally"), "train", study, "--json"]
    command += ["--out", tmp_path / "run", "--set", "model.pretrained=false"]
    command += ["--set", "training.epochs=30"]

    def epochs_in(lines):
        return [int(line.split()[1]) for line in map(str.strip, lines) if line.startswith("Epoch")]

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as killed:
        next(line for line in killed.stderr if epochs_in([line]) == [2])
        for process in [killed, *psutil.Process(killed.pid).children(recursive=True)]:
            process.kill()
        finished = max([2, *epochs_in(killed.stderr)])

    rerun = subprocess.run(command, capture_output=True, text=True, check=True)
    repeated = epochs_in(rerun.stderr.splitlines())
    assert repeated == list(range(repeated[0], 31))
    assert repeated[0] > finished
    with connect() as client:
        (run,) = client.search_runs([client.get_experiment_by_name("demo-seals").experiment_id])
        steps = [metric.step for metric in client.get_metric_history(run.info.run_id, "val_error")]
    assert (run.info.run_id, run.info.status) == (json.loads(rerun.stdout)["run_id"], "FINISHED")
    assert sorted(steps) == list(range(1, 31))
