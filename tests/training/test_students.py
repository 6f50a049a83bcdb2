"""A detector teaches a faster network, which takes its place if it counts as well."""

from dataclasses import replace

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from wildtally.models.distillation import Teacher
from wildtally.models.export import build_network
from wildtally.models.files import WEIGHTS
from wildtally.steps.parent import with_parent
from wildtally.study.search import changed
from wildtally.tasks.detection import defaults
from wildtally.tasks.detection.task import Detection
from wildtally.tasks.registry import task_for
from wildtally.tracking import registry, runs
from wildtally.tracking.registration import register
from wildtally.training import train
from wildtally.training.distributed import Job
from wildtally.training.module import fit
from wildtally.training.students import is_as_good
from wildtally.training.train import fit_digest, train_bundle

POINTS = ["task=detection", "labels=points.csv", "match_radius=5 px", "training.crop_px=64"]


@pytest.fixture
def plenty(tiny_data, monkeypatch):
    """The tiny survey passes for a large one, and the default length is one short epoch."""

    def setup(task, like=None, whole=Detection.setup):
        made = whole(task, like)
        return replace(made, training=replace(made.training, in_an_epoch=64), epochs=1)

    monkeypatch.setattr(Detection, "setup", setup)
    monkeypatch.setattr(defaults, "_FEW_ANIMALS", 1)
    monkeypatch.setattr("wildtally.datasets.folds._FEWEST_ANIMALS", 1)
    monkeypatch.setattr("wildtally.datasets.folds._FEWEST_OCCUPIED", 1)
    return tiny_data("seals", *POINTS)


def under(data, settings):
    return data.under(changed(data.dataset.study, settings))


@pytest.fixture
def taught(plenty):
    teaching = task_for(plenty).setup()
    data = plenty.under(task_for(plenty).student())
    setup = task_for(data).setup()
    setup.learn_from(Teacher(teaching.card, teaching.network.encoder))
    return data, setup


@pytest.mark.parametrize(
    "stated",
    [
        {"training.distil": False},
        {"training.epochs": 3},
        {"model.encoder": "resnet18.tv_in1k"},
        {"model.network": "fast_unet"},
    ],
    ids=str,
)
def test_a_study_that_states_its_model_gets_just_that(plenty, stated):
    assert task_for(plenty).student()
    assert task_for(under(plenty, stated)).student() is None


@pytest.mark.parametrize(
    "limit", ["tasks.detection.defaults._FEW_ANIMALS", "datasets.folds._FEWEST_ANIMALS"]
)
def test_few_labels_teach_no_student(plenty, monkeypatch, limit):
    monkeypatch.setattr(f"wildtally.{limit}", 10**6)
    assert task_for(plenty).student() is None


def test_a_student_sees_the_pixels_that_its_teacher_knows(taught):
    _, setup = taught
    theirs = setup.teacher.card
    assert (setup.card.scaling, setup.card.scale) == (theirs.scaling, theirs.scale)
    assert setup.card.margin_px < theirs.margin_px


def test_a_student_comes_to_foretell_its_teacher_which_stays_as_it_was(taught):
    _, setup = taught
    batch = [torch.tensor(values)[None] for values in setup.validation.draw(0, None)]
    pixels, teacher = setup.standardised(batch)[0], setup.teacher

    def error():
        return float(
            teacher.error_of(setup.network, setup.network.encoder(pixels), pixels).detach()
        )

    before, weights = error(), [it.clone() for it in teacher.encoder.state_dict().values()]
    fit(replace(setup, epochs=5), seed=0)
    assert error() < 0.7 * before
    assert all(map(torch.equal, weights, teacher.encoder.state_dict().values()))


def test_other_devices_get_the_same_teacher(taught, tmp_path):
    data, setup = taught
    Job(tmp_path).set(data, setup)
    taken, _ = Job(tmp_path).take()
    for own, sent in [
        (taken.network, setup.network),
        (taken.teacher.encoder, setup.teacher.encoder),
    ]:
        torch.testing.assert_close(own.state_dict(), sent.state_dict())


@pytest.mark.parametrize("is_kept", [True, False])
def test_the_model_is_the_student_only_if_that_is_as_good(plenty, monkeypatch, is_kept):
    monkeypatch.setattr(train, "is_as_good", lambda *_: is_kept)
    data, epochs = under(plenty, {"seed": 40 + is_kept}), []
    bundle = train_bundle(data, on_epoch=epochs.append)
    assert [one["epoch"] for one in epochs] == [1, 2]
    assert bundle.card.encoder == ("plain_wide" if is_kept else "resnet18.tv_in1k")
    assert bundle.provenance().teacher == ("resnet18.tv_in1k" if is_kept else "")
    assert bundle.provenance().fit_digest == fit_digest(data)
    stored = load_file(bundle.folder / WEIGHTS)
    assert stored.keys() == build_network(bundle.card).state_dict().keys()

    monkeypatch.setattr(train, "_train", lambda *_: pytest.fail("it is trained again"))
    assert train_bundle(data, on_epoch=print).digest() == bundle.digest()
    alone = train_bundle(under(data, {"training.distil": False}), on_epoch=print)
    assert (alone.digest() == bundle.digest()) != is_kept


@pytest.mark.parametrize("groups", [range(30), [0] * 30], ids=["many groups", "one site"])
@pytest.mark.parametrize(
    ("missed", "miscounted", "is_kept"),
    [(20, 2, True), (10, 1, True), (20.9, 2, True), (21.1, 2, False), (20, 3, False)],
)
def test_a_student_may_lose_half_a_point_of_f1_and_must_count_as_well(
    plenty, monkeypatch, groups, missed, miscounted, is_kept
):
    def outcomes(model, _):
        error, off = model
        rows = {"truth": 100, "predicted": 100 + off, "error": error, "out_of": 200}
        return pd.DataFrame({"group": groups, **rows})

    monkeypatch.setattr(task := task_for(plenty), "outcomes", outcomes)
    assert is_as_good(task, (missed, miscounted), (20, 2)) == is_kept


def test_a_season_fine_tunes_a_champion_that_was_a_student(plenty, monkeypatch):
    monkeypatch.setattr(train, "is_as_good", lambda *_: True)
    data = under(plenty, {"name": "taught", "seed": 41})
    bundle, run = train_bundle(data, on_epoch=print), runs.Run.start("taught", pipeline="train")
    registry.promote("taught", register("taught", bundle, run_id=run.id))
    with with_parent(data.dataset, "train", from_champion=True) as found:
        assert found.study.model.encoder == "plain_wide"
        assert task_for(replace(data, dataset=found)).student() is None
