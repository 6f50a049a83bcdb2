import os

import pandas as pd
import pytest

from tests.labels.samples import YOLO, degrees, dot_mask, gpx, imagej, voc, write, write_photo
from wildtally import init
from wildtally.datasets.catalog import read_catalog
from wildtally.errors import WildtallyError
from wildtally.imagery.files import read_facts
from wildtally.imagery.image import ImageFiles
from wildtally.labels.points import LabelledImage, read_labels
from wildtally.study.loading import load_study

FIRST = "image,x,y\na.jpg,20,30\na.jpg,60,10\n"
MOVED = "image,x,y\na.jpg,22,30\na.jpg,60,12\na.jpg,80,70\n"


@pytest.fixture
def draft(tmp_path):
    def draft(files, images=("a.jpg", "b.jpg")):
        write(tmp_path, files)
        for name in images:
            write_photo(tmp_path / name)
        result = init(tmp_path)
        return load_study(result["study"]), " ".join(result["assumed"])

    return draft


def catalog(study):
    return read_catalog(study.images, study.columns)


def points(study):
    images = [LabelledImage(one, read_facts(ImageFiles(one))) for one in catalog(study)["image"]]
    return read_labels(study.labels, images).points


@pytest.mark.parametrize(
    "files",
    [
        {"a.xml": voc(), "later.csv": "image,x,y\nb.jpg,5,5"},
        {"a.xml": voc(), "all.csv": f"{FIRST}b.jpg,5,5"},
        {"a.xml": voc(), "later.csv": "Photo,x,y\nb.jpg,5,5"},
        {"a.txt": YOLO, "Results of b.csv": "x,y\n5,5"},
        {
            "cows.csv": "image,x,y,class\na,9,9,cow\nb,5,5,cow",
            "pups.csv": "image,x,y,class\na,12,9,pup",
        },
    ],
)
def test_every_label_file_is_used_and_each_animal_once(draft, files):
    found = points(draft(files)[0])
    assert found.groupby("image").size().tolist() == [2, 1]
    assert set(found["observer"]) == {""}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("points.csv", "points_v2.csv"),
        ("points_v9.csv", "points_v10.csv"),
        ("points_old.csv", "points.csv"),
        ("points_v3.csv", "points FINAL.csv"),
        ("points.csv", "points (1).csv"),
        ("backup/points.csv", "points.csv"),
        ("points 2023-12-30.csv", "points 2024-01-02.csv"),
    ],
)
def test_two_versions_of_a_file_are_not_two_observers(draft, old, new):
    study, assumed = draft({new: MOVED, old: FIRST})
    assert points(study)[["x", "observer"]].to_numpy().tolist() == [[22, ""], [60, ""], [80, ""]]
    assert f"earlier versions, as of {new}: {old}" in assumed


def test_a_copy_is_known_by_its_points_and_the_later_one_stands(draft, tmp_path):
    rows = "image,x,y\na.jpg,20.37,30.11\n"
    write(tmp_path, {"monday.csv": f"{rows}a.jpg,5,5"})
    os.utime(tmp_path / "monday.csv", (1e9, 1e9))
    assert points(draft({"friday.csv": rows})[0])["x"].tolist() == [20.37]


def test_an_earlier_version_still_serves_for_images_that_the_later_lacks(draft):
    study, _ = draft({"v1.csv": f"{FIRST}b.jpg,5,5", "v2.csv": MOVED})
    assert sorted(points(study)["x"]) == [5, 22, 60, 80]


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"ana.csv": FIRST, "ben.csv": FIRST}, {"ana": 2, "ben": 2}),
        ({"observer_1.csv": FIRST, "observer_2.csv": MOVED}, {"1": 2, "2": 3}),
        ({"ana_v1.csv": FIRST, "ana_v2.csv": MOVED, "ben.csv": FIRST}, {"ana": 3, "ben": 2}),
        ({"ana.xml": imagej(), "ben.csv": MOVED}, {"ana": 2, "ben": 3}),
    ],
)
def test_observers_are_still_observers(draft, files, names):
    assert points(draft(files)[0])["observer"].value_counts().to_dict() == names


@pytest.mark.parametrize(
    ("other", "text", "message"),
    [
        ("flight2.csv", "image,x,y\na.jpg,90,70", "both label the image"),
        ("b.xml", voc()[:-9], "cannot read"),
        ("more.csv", "x,y\n1,1", "does not say which image"),
    ],
)
def test_what_cannot_be_settled_is_kept_for_validate_to_ask(draft, other, text, message):
    study, assumed = draft({"flight1.csv": FIRST, other: text})
    assert message in assumed
    with pytest.raises(WildtallyError, match=message):
        points(study)


def test_files_that_hold_no_labels_are_named_and_do_no_harm(draft):
    files = {
        "walk.gpx": gpx(),
        "log.csv": "time,height\n1,2",
        "c.xml": "<camera/>",
        "n.txt": b"\xe9",
    }
    study, assumed = draft({"counts.csv": "image,count\na.jpg,3\nb.jpg,0", **files})
    assert study.task == "regression"
    assert all(name in assumed for name in files)


def test_a_table_in_degrees_is_given_its_crs(draft):
    study, _ = draft({"nests.csv": "X,Y\n{!r},{!r}".format(*degrees(20, 30))}, ["a.tif"])
    assert points(study)[["x", "y"]].round(3).to_numpy().tolist() == [[20, 30]]


@pytest.mark.parametrize(
    ("mask", "image"),
    [
        ("dots/001dots.png", "dots/001cell.png"),
        ("masks/a.png", "images/a.jpg"),
        ("a_gt.png", "a.jpg"),
    ],
)
def test_dot_masks_are_labels_and_not_images(draft, tmp_path, mask, image):
    study, _ = draft({mask: dot_mask()}, [image, "points.png"])
    assert len(catalog(study)) == 2
    assert points(study)["image"].tolist() == [str(tmp_path / image)] * 2


def test_a_roboflow_export_keeps_its_splits_and_its_copies_together(draft):
    names = [
        f"{split}/images/{stem}_jpg.rf.{n:032x}.jpg"
        for n, (split, stem) in enumerate(
            [("train", "a"), ("train", "a"), ("train", "b"), ("valid", "a")]
        )
    ]
    files = {name.replace("images", "labels").replace(".jpg", ".txt"): YOLO for name in names}
    study, _ = draft({**files, "data.yaml": "names: [bull, pup]", "README.dataset.txt": "x"}, names)
    assert catalog(study)["split"].tolist() == ["train", "train", "train", "val"]
    assert catalog(study)["group"].tolist() == ["a_jpg-train", "a_jpg-train", "", ""]
    assert (len(study.labels), points(study)["class"].tolist()) == (1, ["bull", "pup"] * 4)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{0},1,1,9,9,pup,{1}"),
        ("images,labels,base_images,x,y\n", "{0},1,{1},5,5"),
        ("image,count,Source photo\n", "{0},1,{1}"),
    ],
)
def test_tiles_are_grouped_by_their_source_photo(draft, header, row):
    tiles = {"DJI1-0.jpg": "DJI1", "DJI1-1.jpg": "DJI1", "DJI2-0.jpg": "DJI2"}
    study, _ = draft(
        {"t.csv": header + "\n".join(row.format(*one) for one in tiles.items())}, tiles
    )
    assert catalog(study)["group"].tolist() == list(tiles.values())


def test_splits_that_part_the_tiles_of_a_photo_are_drawn_anew(draft):
    tiles = ["train/1.jpg", "test/2.jpg"]
    rows = pd.DataFrame({"image": tiles, "x": 5, "y": 5, "source_image": "p.jpg"})
    study, assumed = draft({"t.csv": rows.to_csv(index=False)}, tiles)
    assert (set(catalog(study)["split"]), "drawn anew" in assumed) == ({""}, True)
