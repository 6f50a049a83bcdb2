"""The loop around a stand-in for the quick model. test_in_a_browser.py has the real one."""

import itertools
import shutil
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import shapely
import yaml

from tests.flights.flying import Flight
from tests.imagery.rasters import write_raster
from tests.labelling.surveys import (
    RADIUS,
    STUDY,
    correct,
    labelling,
    marked,
    markers_on,
    waiting,
    work,
    write_photos,
)
from wildtally import init
from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.errors import WildtallyError
from wildtally.flights.ground import frame_of, on_ground
from wildtally.inference.peaks import Detections
from wildtally.labelling.folder import LabelFolder
from wildtally.labelling.label import opened
from wildtally.labelling.quick_model import QuickModel
from wildtally.progress import note
from wildtally.review.editing import Editor
from wildtally.study.loading import load_study


@pytest.fixture(autouse=True)
def lessons(monkeypatch):
    """What each round was given. Its model finds every marker."""
    given = []

    def train(data, start, *, name, seed):
        given.append(data)
        return SimpleNamespace(name=name, detect=lambda samples: [*detect(samples)])

    def detect(samples):
        for sample in samples:
            xy = markers_on(sample.files)
            xy = xy[shapely.contains_xy(sample.area, *xy.T)] if sample.area else xy
            yield Detections(xy, np.full(len(xy), 0.9, np.float32), np.zeros(len(xy), int))

    monkeypatch.setattr(QuickModel, "train", train)
    return given


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "survey").mkdir()
    (folder / "study.yaml").write_text(STUDY + RADIUS)
    return folder


def as_train_reads(folder):
    validation = validate_study(load_study(folder / "study.yaml"))
    assert validation.errors == ()
    return split_dataset(validation.dataset, Ledger())[0]


def checked(job):
    return [item for item in job.items() if job.verdict(item) == "checked"]


def said(job):
    status = job.status()
    return " ".join([*status.notes, *(f"{it.label} {it.value}" for it in status.figures)])


def test_train_gets_what_was_checked_in_the_splits_that_were_drawn(folder, lessons):
    write_photos(folder, markers=lambda number: 5 * (number % 3 > 0))
    with labelling(folder, observer="Åsa") as job:
        work(job, 2)
        proposed, touched, *_ = waiting(job)
        assert len(job.proposals(proposed))
        Editor(job, touched).add(1, 1)
        job.on_checked(touched)
        done = {item.files.image: job.split_of(item) for item in checked(job)}
        assert not any(len(job.proposals(it)) for it in job.items() if job.split_of(it) != "train")

    data = as_train_reads(folder)
    assert dict(zip(data.table["image"], data.table["split"], strict=True)) == done
    samples = [sample for split in ("train", "val", "test") for sample in data.samples(split)]
    assert [it.count for it in samples] == [len(markers_on(it.files)) for it in samples]
    assert {it.count for it in samples} == {0, 5}
    assert {it.observers for it in samples} == {("Åsa",)}
    assert {done[image] for lesson in lessons for image in lesson.table["image"]} == {"train"}


def test_what_is_held_out_does_not_depend_on_the_labels_or_the_model(folder):
    write_photos(folder)
    twin, drawn = shutil.copytree(folder, folder.with_name("twin")), []
    for own, rounds in [(folder, 0), (twin, 3)]:
        with labelling(own) as job:
            work(job, rounds)
            drawn.append([it for it in job.plan.splits.items() if it[1] != "train"])
    assert drawn[0] == drawn[1]
    assert len(drawn[0]) == 12


def test_it_goes_on_after_a_move_with_the_same_queue_and_no_new_training(folder, lessons):
    write_photos(folder)
    with labelling(folder, classes=["adult"]) as job:
        work(job, 2)
        before = [(it.name, job.verdict(it), job.proposals(it).xy.tolist()) for it in job.items()]
        figures = job.status().figures
    with labelling(moved := folder.rename(folder.with_name("moved")), classes=["pup"]) as job:
        after = [(it.name, job.verdict(it), job.proposals(it).xy.tolist()) for it in job.items()]
        assert (after, job.status().figures, len(lessons)) == (before, figures, 2)
        assert job.classes == ("adult", "pup")
    assert as_train_reads(moved).dataset.classes == ("adult",)


def test_a_label_that_is_taken_back_leaves_the_table(folder):
    write_photos(folder)
    with labelling(folder) as job:
        work(job)
        Editor(job, first := job.items()[0]).check(verdict="open")
        job.on_checked(first)
    assert first.files.image not in set(as_train_reads(folder).table["image"])


def test_groups_and_the_tables_own_splits_are_kept(folder):
    write_photos(folder)
    rows = [(f"photos/{n:02}.png", n // 4, "test" if n < 8 else "") for n in range(40)]
    pd.DataFrame(rows, columns=["image", "group", "split"]).to_csv(folder / "all.csv", index=False)
    (folder / "study.yaml").write_text(STUDY.replace("photos", "all.csv") + RADIUS)
    with labelling(folder) as job:
        while not job.status().is_finished:
            work(job)
        splits = {item.name: job.split_of(item) for item in job.items()}
    by_group = pd.Series(splits).groupby({name: group for name, group, _ in rows}).agg(set)
    assert by_group.map(len).tolist() == [1] * 10
    assert [group for group, own in by_group.items() if own == {"test"}] == [0, 1]


def test_one_scene_is_labelled_in_crops_that_hold_data_and_do_not_touch(folder):
    (folder / "photos").mkdir()
    values = marked(0, 1800, 1300, 400).clip(1).astype("uint8")
    values[:, :500] = 0
    write_raster(folder / "photos/scene.tif", values, nodata=0)
    with labelling(folder) as job:
        work(job, 2)
        assert min(item.window.right for item in job.items()) > 500
        done = {item.window: job.split_of(item) for item in checked(job)}
    data = as_train_reads(folder)
    samples = {it.window: split for split in ("train", "val", "test") for it in data.samples(split)}
    assert samples == done
    assert all(a.grown(7).intersection(b).is_empty for a, b in itertools.combinations(done, 2))
    assert data.table["count"].sum() == len(data.dataset.truth) > 100


def test_overlapping_photos_never_offer_one_ground_twice(folder):
    flight = Flight.over(280, 2600, forward=0.6)
    (folder / "photos").mkdir()
    cameras = dict(zip(flight.save(folder / "photos"), flight.cameras, strict=True))
    with labelling(folder) as job:
        while not job.status().is_finished:
            work(job)
        shown = [cameras[item.files.image] for item in job.items()]
    grounds = [on_ground(frame_of(camera), camera) for camera in shown]
    assert len(grounds) >= 6
    assert not any(a.intersects(b) for a, b in itertools.combinations(grounds, 2))
    assert as_train_reads(folder).table["new_ground"].all()


def test_images_with_labels_from_elsewhere_keep_them_and_are_not_offered(folder):
    write_photos(folder)
    (folder / "old.csv").write_text("image,x,y\n" + "".join(f"{n:02}.png,9,9\n" for n in range(20)))
    (folder / "study.yaml").write_text(f"{STUDY}{RADIUS}labels: old.csv\n")
    with labelling(folder) as job:
        work(job)
        assert min(item.name for item in job.items()) >= "photos/20.png"
        assert len(as_train_reads(folder).table) == 20 + len(checked(job))


def test_it_looks_on_until_it_has_animals_to_learn_from(folder, lessons):
    write_photos(folder, markers=lambda number: 0)
    with labelling(folder) as job:
        work(job, 2)
        assert [job.split_of(item) for item in waiting(job)].count("train") == 5
    assert not lessons


def test_the_first_handful_finds_the_few_images_with_animals(folder):
    write_photos(folder, markers=lambda number: 2 * (number % 8 == 0))
    with labelling(folder) as job:
        first = [item for item in job.items() if job.split_of(item) == "train"]
        assert len(first) == 5
        assert sum(len(markers_on(item.files)) > 0 for item in first) >= 2


def test_labelling_goes_on_when_training_fails(folder, monkeypatch):
    def fail(*_, **__):
        raise WildtallyError("no weights")

    write_photos(folder)
    monkeypatch.setattr(QuickModel, "train", fail)
    with labelling(folder) as job:
        work(job)
        assert "failed: no weights" in said(job)
        assert len(waiting(job)) == 5


def test_closing_ends_a_training_that_is_under_way(folder, monkeypatch):
    def train_for_ever(*_, **__):
        while True:
            begun.set()
            note("Still training")

    write_photos(folder)
    monkeypatch.setattr(QuickModel, "train", train_for_ever)
    with labelling(folder) as job:
        begun = threading.Event()
        for item in waiting(job):
            correct(job, item)
        job.on_checked(None)
        begun.wait()
        assert job.status().is_busy
    assert not job.status().is_busy


def test_it_says_how_good_the_model_is_and_when_labels_stop_helping(folder):
    write_photos(folder, 90, markers=lambda number: 8)
    with labelling(folder) as job:
        work(job)
        assert "F1 of the quick model 1.00" in said(job)
        assert "stopped helping" not in said(job)
        work(job, 5)
        assert "stopped helping" in said(job)


def test_a_drafted_study_is_completed_by_measuring_an_animal(folder):
    write_photos(folder)
    (study := folder / "study.yaml").unlink()
    assert "`wildtally label study.yaml`" in " ".join(init(folder)["assumed"])
    drafted = study.read_text()
    with opened(LabelFolder(study)) as measuring:
        editor = Editor(measuring, shown := measuring.items()[1])
        editor.add(10, 10)
        editor.check()
        assert "needs just two points" in said(measuring)
        editor.add(16, 18)
        assert measuring.status().is_finished
        (job := measuring.sequel()).wait()
        assert job.items()[0].name == shown.name
        assert study.read_text() == drafted
    with labelling(folder) as job:
        work(job)
    assert study.read_text().startswith(drafted.partition("\ntask:")[0])
    written = yaml.safe_load(study.read_text())
    assert (written["task"], written["match_radius"]) == ("detection", "5 px")
    assert len(as_train_reads(folder).table) == 11


def test_a_table_that_someone_has_edited_is_not_replaced(folder):
    write_photos(folder)
    with labelling(folder) as job:
        work(job)
    table = folder / "study-labels/points.csv"
    table.write_text(edited := table.read_text() + "../photos/00.png,1,1,,me,,\n")
    with pytest.raises(WildtallyError, match=r"points\.csv"), labelling(folder):
        pass
    assert table.read_text() == edited


@pytest.mark.parametrize(
    ("photos", "study", "message"),
    [
        (2, STUDY + RADIUS, "too little ground"),
        (9, f"{STUDY}{RADIUS}missing_labels: empty", "remove it"),
        (9, "name: a\ntask: regression\nimages: counts.csv", "learns from counts"),
    ],
)
def test_a_study_that_cannot_be_labelled_is_left_as_it_was(folder, photos, study, message):
    write_photos(folder, photos)
    (folder / "counts.csv").write_text("image,count\nphotos/00.png,3")
    (folder / "study.yaml").write_text(study)
    with pytest.raises(WildtallyError, match=message), labelling(folder):
        pass
    assert (folder / "study.yaml").read_text() == study
    assert not (folder / "study-labels").exists()
