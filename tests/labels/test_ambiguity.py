"""Labels that can be read two ways are refused by every command, and a setting settles each."""

import json
import re

import pytest
import yaml

from tests.labels.samples import (
    ANIMALS,
    CVAT,
    GRID,
    REGIONS,
    UTM,
    annotation,
    coco,
    degrees,
    dotdotgoose,
    imagej,
    labelme,
    shape,
    task,
    voc,
    write,
    write_photo,
)
from wildtally import observers, score
from wildtally.errors import WildtallyError
from wildtally.imagery.files import read_facts
from wildtally.imagery.image import ImageFiles
from wildtally.labels.points import LabelledImage, read_labels
from wildtally.study.loading import label_source

XY = [(x, y) for x, y, _ in ANIMALS]
UPSIDE_DOWN = [(100 - x, 80 - y, kind) for x, y, kind in ANIMALS]


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def on(image, points=XY, header="image,x,y"):
    return table(header, [(image, *xy) for xy in points])


def two_uploads(user):
    other = {**task("a.jpg", annotation(user)), "data": {"image": "/data/upload/3/9f8e7d6c-a.jpg"}}
    return json.dumps([task("a.jpg", annotation("ana", REGIONS[2:3])), other])


def listed_twice():
    document = json.loads(coco())
    document["images"].append({"id": 9, "file_name": "a.jpg"})
    document["annotations"][1]["image_id"] = 9
    return json.dumps(document)


# The files, the setting that the message names, and the image with its EXIF orientation.
CASES = {
    "named image column": (
        {"t.csv": on("a", header="Photo ID,x,y")},
        "columns.image=photo_id",
        "a.jpg",
        1,
    ),
    "column of file names": (
        {"t.csv": on("a.jpg", header="Bild,x,y")},
        "columns.image=bild",
        "a.jpg",
        1,
    ),
    "ImageJ's results": (
        {"t.csv": on("a.jpg", header="Label,X,Y")},
        "columns.image=label",
        "a.jpg",
        1,
    ),
    "degrees": ({"t.csv": table("X,Y", [degrees(*xy) for xy in XY])}, "crs=EPSG:4326", "a.tif", 1),
    "degrees on an image": (
        {"t.csv": on("a.tif", [degrees(*xy) for xy in XY])},
        "crs=EPSG:4326",
        "a.tif",
        1,
    ),
    "metres": ({"t.csv": on("a.tif", [GRID @ xy for xy in XY])}, f"crs={UTM}", "a.tif", 1),
    "outside": ({"t.csv": on("a.jpg", [*XY, (150, 9), (9, 99)])}, "outside=drop", "a.jpg", 1),
    "VOC upside down": ({"t.xml": voc(UPSIDE_DOWN)}, "orientation=stored", "a.jpg", 3),
    "VOC turned up": ({"t.xml": voc()}, "orientation=upright", "a.jpg", 3),
    "Fiji": ({"t.xml": imagej(UPSIDE_DOWN)}, "orientation=stored", "a.jpg", 3),
    "plain ImageJ": ({"t.xml": imagej()}, "orientation=upright", "a.jpg", 6),
    "YOLO": ({"a.txt": "0 .8 .625 .1 .1\n0 .4 .875 .1 .1"}, "orientation=stored", "a.jpg", 3),
    "two uploads": ({"t.json": two_uploads("ana")}, "repeats=replace", "a.jpg", 1),
    "two COCO entries": ({"t.json": listed_twice()}, "repeats=add", "a.jpg", 1),
    "a copy": ({"t/a.xml": voc(), "t/a copy.xml": voc()}, "repeats=replace", "a.jpg", 1),
    "two batches": (
        {"t/1.csv": on("a.jpg", XY[:1]), "t/2.csv": on("a", XY[1:])},
        "repeats=add",
        "a.jpg",
        1,
    ),
    "two formats": ({"t/a.xml": voc(), "t/b.csv": on("a.jpg")}, "repeats=replace", "a.jpg", 1),
    "renamed pair": ({"b.xml": voc()}, "image=b.jpg", "b.jpg", 1),
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study_labels(path, images, *overrides):
    known = [LabelledImage(str(one), read_facts(ImageFiles(str(one)))) for one in images]
    return read_labels([label_source(str(images[0].parent / path), overrides)], known)


@pytest.mark.parametrize("case", CASES)
def test_each_command_refuses_and_names_the_setting_that_settles_it(tmp_path, case):
    files, setting, name, orientation = CASES[case]
    write(tmp_path, {**files, "truth.csv": on(name)})
    image = write_photo(tmp_path / name, orientation=orientation)
    path, radius = min(files).partition("/")[0], "0.1 m" if name == "a.tif" else "0.1 px"

    def in_a_study(*said):
        points = study_labels(path, [image], *said).points
        return sorted(map(tuple, points[["x", "y"]].round(3).to_numpy())) == XY

    def scored(*said):
        return score("truth.csv", path, radius=radius, overrides=said)["f1"] == 1

    def compared(*said):
        agreement = observers([path, "truth.csv"], radius=radius, overrides=said)
        return agreement.as_dict()["mean_pairwise_f1"] == 1

    key, _, value = setting.partition("=")
    wanted = {"columns": {"image": value}} if key == "columns.image" else {key: value}
    for command in (in_a_study, scored, compared):
        with pytest.raises(WildtallyError, match="--set") as error:
            command()
        assert wanted in map(yaml.safe_load, re.findall(r"`(\w+: [^`]+)`", str(error.value)))
        assert command(setting)


def test_a_setting_can_be_given_for_one_file(tmp_path):
    write(tmp_path, {"ana.xml": imagej(), "ben.xml": imagej(UPSIDE_DOWN)})
    write_photo(tmp_path / "a.jpg", orientation=3)
    said = ["orientation=upright", "ben.xml:orientation=stored"]
    assert score(tmp_path / "ana.xml", "ben.xml", radius="1 px", overrides=said)["f1"] == 1
    for wrong, message in [
        ("cy.xml:outside=drop", "not one of the files"),
        ("turn=1", "orientation"),
    ]:
        with pytest.raises(WildtallyError, match=message):
            score("ana.xml", "ben.xml", overrides=[wrong])


@pytest.mark.parametrize("radius", [None, "5 px"])
def test_points_of_different_images_are_never_pooled(tmp_path, radius):
    for header, said in [("images,x,y,labels", []), ("frame,x,y,n", ["columns.image=frame"])]:
        truth = table(header, [("a", 20, 15, 1), ("b", 70, 20, 1)])
        write(tmp_path, {"t.csv": truth, "p.csv": truth.replace("\na,", "\nb,")})
        scores = score("t.csv", "p.csv", radius=radius, overrides=said)
        assert (scores["mae"], scores.get("f1", 0.5)) == (1, 0.5)
    with pytest.raises(WildtallyError, match="may name images"):
        score("t.csv", "p.csv", radius=radius)


@pytest.mark.parametrize(
    "points", [[(8.01201, 50.54772), (8.01205, 50.54771)], [(-38.1, -54.0012), (-38.2, -54.0013)]]
)
def test_degrees_are_known_without_the_image_and_pixels_can_be_insisted_on(tmp_path, points):
    write(tmp_path, {"t.csv": on("a.jpg", points)})
    with pytest.raises(WildtallyError, match="look like degrees"):
        score("t.csv", "t.csv", radius="5 px")
    assert score("t.csv", "t.csv", radius="5 px", overrides=["crs=pixels"])["f1"] == 1
    assert score("t.csv", "t.csv", radius="1 m", overrides=["crs=EPSG:4326"])["f1"] == 1


def test_one_point_in_degrees_is_known_by_lying_on_the_scene(tmp_path):
    write(tmp_path, {"t.csv": table("x,y", [degrees(20, 30)])})
    with pytest.raises(WildtallyError, match="look like degrees"):
        study_labels("t.csv", [write_photo(tmp_path / "a.tif")])


def test_a_table_that_fits_only_the_unturned_photo_is_in_doubt(tmp_path):
    write(tmp_path, {"t.csv": on("a.jpg", [(20, 30), (95, 10)])})
    images = [write_photo(tmp_path / "a.jpg", orientation=6)]
    with pytest.raises(WildtallyError, match="`orientation: stored`"):
        study_labels("t.csv", images)


def test_one_image_of_another_size_is_not_hidden_by_the_rest(tmp_path):
    rows = [("a", x, 5) for x in range(90)] + [("b", x, 5) for x in (50, 120, 150, 180)]
    write(tmp_path, {"t.csv": table("image,x,y", rows)})
    with pytest.raises(WildtallyError, match="outside b, as are 3 of the 4 points"):
        study_labels("t.csv", [write_photo(tmp_path / f"{name}.jpg") for name in "ab"])


@pytest.mark.parametrize(
    "files",
    [
        {
            "t.csv": table(
                "x,y,id,notes", [(20.1234, 30.5678, "N0001", "x"), (60.1, 10.2, "N0002", "")]
            )
        },
        {"t.csv": on("a.jpg", [*XY, (100.5, 9), (-1, 9)])},
        {"1.csv": "image,x,y,class\na,20,30,cow\nb,,,", "2.csv": "image,x,y,class\na,23,30,pup"},
        {"1.csv": "image,x,y,class\na,,,", "2.csv": on("a.jpg")},
    ],
)
def test_ordinary_labels_are_not_in_doubt(tmp_path, files):
    write(tmp_path, files)
    assert len(study_labels("*.csv", [write_photo(tmp_path / "a.jpg")]).points) == 2


def test_files_on_the_map_may_share_a_scene_but_not_its_animals(tmp_path):
    def points(*pixels):
        return json.dumps({"type": "MultiPoint", "coordinates": [degrees(*xy) for xy in pixels]})

    images = [write_photo(tmp_path / "a.tif")]
    west, east = points((10, 10), (10, 40), (10, 70)), points((60, 10), (60, 40))
    write(tmp_path, {"t/west.geojson": west, "t/east.geojson": east, "p.geojson": east})
    assert len(study_labels("t", images).points) == 5
    assert score("t", "p.geojson", radius="1 m")["recall"] == 2 / 5
    write(tmp_path, {"t/west2.geojson": points((12, 11), (9, 42), (30, 70))})
    with pytest.raises(WildtallyError, match="both label the same ground"):
        study_labels("t", images)
    with pytest.raises(WildtallyError, match="both label the same ground"):
        score("t", "p.geojson")
    assert sorted(study_labels("t", images, "repeats=replace").points["x"].round()) == [
        9,
        12,
        30,
        60,
        60,
    ]


def with_changes(change):
    change(document := json.loads(coco(id=1)))
    return json.dumps(document)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_changes(lambda d: d["images"][1].update(id=7)), "id 7 stands for both 'a.jpg' and"),
        (with_changes(lambda d: d["categories"][1].update(id=1)), "both 'bull' and 'pup'"),
        (with_changes(lambda d: d["annotations"].append(d["annotations"][0])), "stands twice"),
        (dotdotgoose().replace("b.jpg", "a.jpg"), "'a.jpg' stands twice"),
        (two_uploads("ben"), "both label the image"),
        (CVAT.replace("</annotations>", CVAT[CVAT.index("<image") :]), "both label the image"),
    ],
    ids=["image", "category", "annotation", "key", "upload", "CVAT"],
)
def test_an_id_that_is_claimed_twice_is_refused(tmp_path, text, message):
    write(tmp_path, {(name := "t.xml" if text.startswith("<") else "t.json"): text})
    with pytest.raises(WildtallyError, match=message):
        study_labels(name, [write_photo(tmp_path / "a.jpg")])


@pytest.mark.parametrize(
    ("name", "uploaded"),
    [
        ("north beach (1).jpg", "north_beach_1.jpg"),
        ("Île d'Or.JPG", "%C3%8Ele_dOr.JPG"),
        ("I\u0302le.jpg", "Ile.jpg"),
        ("0a1b2c3d-a.jpg", "a.jpg"),
    ],
)
def test_label_studios_renamed_uploads_are_matched(tmp_path, name, uploaded):
    write(tmp_path, {"t.json": json.dumps([task(uploaded, annotation("ana"))]), "p.csv": on(name)})
    assert score("t.json", "p.csv", radius="0.1 px")["f1"] == 1
    assert score("p.csv", "t.json", radius="0.1 px")["f1"] == 1
    labels = study_labels("t.json", [write_photo(tmp_path / one) for one in (name, "b.jpg")])
    assert labels.points["image"].tolist() == [str(tmp_path / name)] * 2


def test_an_upload_that_could_be_either_of_two_photos_is_refused(tmp_path):
    write(tmp_path, {"t.json": json.dumps([task("a_1.jpg", annotation("ana"))])})
    with pytest.raises(WildtallyError, match="could be"):
        study_labels("t.json", [write_photo(tmp_path / name) for name in ("a (1).jpg", "a_1.jpg")])


def test_a_date_before_a_name_is_no_upload(tmp_path):
    write(tmp_path, {"t.json": labelme(shape("pup", "point", (1, 1)), image="20240131-a.jpg")})
    with pytest.raises(WildtallyError, match="no label lies on any image"):
        study_labels("t.json", [write_photo(tmp_path / "a.jpg")])
