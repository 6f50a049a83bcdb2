import itertools

import pandas as pd
import pytest
import shapely

from tests.flights.flying import RESOLUTION_M, Flight, markers_in
from wildtally.datasets.splits import Ledger, split_dataset
from wildtally.datasets.validation import validate_study
from wildtally.flights.ground import frame_of, on_ground
from wildtally.reports.assessment import assess_new_ground
from wildtally.study.loading import build_study

TASKS = {"regression": {}, "detection": {"match_radius": "0.5 m"}}


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """One long strip, in which each photo overlaps the next."""
    folder, flight = tmp_path_factory.mktemp("strip"), Flight.over(280, 2600, forward=0.45)
    paths, seen = flight.save(folder), list(map(markers_in, flight.photos))
    points = [(path, *xy) for path, own in zip(paths, seen, strict=True) for xy in own]
    pd.DataFrame(points, columns=["image", "x", "y"]).to_csv(folder / "points.csv", index=False)
    images = pd.DataFrame({"image": paths, "count": list(map(len, seen))})
    return folder, images, dict(zip(paths, flight.cameras, strict=True))


def dataset(survey, task="regression", images=None, **settings):
    folder = survey[0]
    (survey[1] if images is None else images).to_csv(folder / "images.csv", index=False)
    labels = {"labels": str(folder / "points.csv"), "missing_labels": "empty"}
    study = {"name": "s", "task": task, "images": str(folder / "images.csv"), **labels}
    validation = validate_study(build_study(study | TASKS[task] | settings))
    assert not validation.errors
    return validation.dataset


def most_shared_m2(data, cameras):
    def ground(sample):
        camera = cameras[sample.files.image]
        return on_ground(sample.area or frame_of(camera), camera)

    splits = ("train", "val", "test")
    grounds = [shapely.union_all(list(map(ground, data.samples(split)))) for split in splits]
    return max((one & other).area for one, other in itertools.combinations(grounds, 2))


@pytest.mark.parametrize("task", TASKS)
def test_no_ground_of_a_flight_is_in_two_splits_and_a_rerun_splits_alike(survey, task):
    data, ledger = split_dataset(labelled := dataset(survey, task), Ledger())
    assert most_shared_m2(data, survey[2]) < 20  # Of a photo's 430.
    assert len(data.samples("train")) >= len(survey[1]) / 2
    assert all(sample.new_ground for sample in data.samples("test"))
    assert split_dataset(labelled, ledger)[0].digest == data.digest
    assert data.samples("train")[0].resolution_m == pytest.approx(RESOLUTION_M, rel=0.05)


def test_splits_that_were_drawn_without_links_stay_and_their_old_ground_is_marked(survey):
    before, ledger = split_dataset(dataset(survey, overlap="none"), Ledger())
    assert most_shared_m2(before, survey[2]) > 100
    after, _ = split_dataset(dataset(survey), ledger)
    assert after.table["split"].tolist() == before.table["split"].tolist()
    assert not all(sample.new_ground for sample in after.samples("test"))


def test_a_given_split_is_kept_and_also_judged_on_new_ground(survey):
    splits = ["val"] * 3 + ["train"] * (len(survey[1]) - 7) + ["test"] * 4
    data, _ = split_dataset(dataset(survey, images=survey[1].assign(split=splits)), Ledger())
    assert data.table["split"].tolist() == splits
    is_new = [sample.new_ground for sample in data.samples("test")]
    assert is_new == [False, True, True, True]

    outcomes = pd.DataFrame({"group": [*"abcd"], "site": "", "truth": 5, "predicted": [5, 4, 7, 5]})
    figures = assess_new_ground(outcomes, is_new, False, seed=0).metrics["new_ground"]
    assert (figures["n"], figures["mae"]) == (3, 1)
