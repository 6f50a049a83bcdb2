"""One suite for all formats, and then what is particular to each."""

import json
import re
import zipfile

import numpy as np
import openpyxl
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.labels.samples import (
    ANIMALS,
    BESIDE,
    FILES,
    ON_MAP,
    REGIONS,
    YOLO,
    annotation,
    coco,
    dot_mask,
    dotdotgoose,
    gpx,
    imagej,
    kml,
    labelme,
    pin,
    placemark,
    png,
    shape,
    task,
    voc,
    write,
    write_photo,
)
from wildtally import init, observers, score
from wildtally.errors import WildtallyError
from wildtally.imagery.files import open_image, read_facts
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.labels.points import LabelledImage, read_labels
from wildtally.labels.readers import READERS, _reader_of, companions, read_marks
from wildtally.labels.readers.base import LabelFile
from wildtally.study.loading import load_study
from wildtally.study.settings import LabelSource

SAMPLES = FILES | ON_MAP


@pytest.fixture
def read(tmp_path):
    def read(name, text=None, *, images=None, **source):
        if text is not None:
            write(tmp_path, {name: text})
        facts = ImageFacts(100, 80, ("grey",), "uint8", None)
        images = images or [LabelledImage(f"/photos/{n}.jpg", facts, "north") for n in "abc"]
        return read_labels([LabelSource(path=str(tmp_path / name), **source)], images)

    return read


def animals_in(labels):
    return [
        (round(x, 6), round(y, 6), kind) for x, y, kind in labels.points[["x", "y", "class"]].values
    ]


def labelled(*paths):
    return [LabelledImage(str(path), read_facts(ImageFiles(str(path)))) for path in paths]


@pytest.fixture(params=SAMPLES)
def sample(request, tmp_path):
    """A file of labels, and the two images beside it, of which it marks the first."""
    write(tmp_path, {request.param: SAMPLES[request.param], **BESIDE})
    first = write_photo(tmp_path / ("a.tif" if request.param in ON_MAP else "a.jpg"))
    return tmp_path / request.param, [first, write_photo(tmp_path / "b.jpg")]


def test_every_reader_has_a_sample(tmp_path):
    write(tmp_path, SAMPLES)
    files = [LabelFile(p, p, LabelSource(path="")) for p in map(tmp_path.joinpath, SAMPLES)]
    assert {id(_reader_of(file)) for file in files} == set(map(id, READERS))


def test_every_format_gives_the_same_points_and_leaves_unseen_images_unlabelled(sample):
    path, images = sample
    columns = {"class": "type"} if path.suffix == ".gpx" else {}
    labels = read_labels([LabelSource(path=str(path), columns=columns)], labelled(*images))
    names = {"bull": "red", "pup": "green"} if path.suffix == ".png" else {}
    assert sorted(animals_in(labels)) == [(x, y, names.get(kind, kind)) for x, y, kind in ANIMALS]
    assert labels.looked["image"].tolist() == [str(images[0])]
    observer = "ana" if path.name in ("cvat.xml", "studio.json") else ""
    assert set(labels.points["observer"]) == {observer}
    assert not labels.warnings


def test_every_format_can_be_scored_and_compared(sample, tmp_path):
    path, images = sample
    write(tmp_path, {"found.csv": f"image,x,y\n{images[0].name},20,30\n"})
    radius = "0.1 m" if path.name in ON_MAP else "0.1 px"
    assert score(path, tmp_path / "found.csv")["mae"] == 1
    scores = score(path, tmp_path / "found.csv", radius=radius)
    assert (scores["mae"], scores["recall"], scores["precision"]) == (1, 0.5, 1)
    agreement = observers([path, tmp_path / "found.csv"], radius=radius)
    assert agreement.as_dict()["mean_pairwise_f1"] == pytest.approx(2 / 3)


def test_every_format_is_drafted(sample, tmp_path):
    draft = init(tmp_path)
    labels = read_labels(load_study(draft["study"]).labels, labelled(*sample[1]))
    assert (draft["task"], draft["images"], len(labels.points)) == ("detection", 2, 2)


@pytest.mark.parametrize("name", [name for name in SAMPLES if not name.endswith(".csv")])
def test_every_format_that_is_cut_short_is_refused_by_name(read, name):
    with pytest.raises(WildtallyError, match=name):
        read(name, SAMPLES[name][:34])


def test_a_blank_empty_or_zero_geometry_says_that_none_were_found(read):
    rows = 'a.jpg,\nb.jpg,POINT EMPTY\nc.jpg,"POLYGON ((0 0, 0 0, 0 0, 0 0, 0 0))"'
    labels = read("t.csv", f"image_path,geometry\n{rows}")
    assert (len(labels.points), len(labels.looked)) == (0, 3)


@pytest.mark.parametrize("text", ["POINT (1)", "bull", "GEOMETRYCOLLECTION (POINT (1 2))"])
def test_a_geometry_that_cannot_be_read_is_refused_by_row(read, text):
    with pytest.raises(WildtallyError, match=r"row 3: geometry .* is not a point or a polygon"):
        read("t.csv", f"image_path,geometry\na.jpg,POINT (5 5)\na.jpg,{text}")


def test_an_excel_sheet_with_its_own_column_names_is_read(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [("Photo", "Col", "Row", "Age"), *(("a.jpg", *animal) for animal in ANIMALS)]:
        book.active.append(row)
    book.save(tmp_path / "seals.xlsx")
    columns = {"image": "Photo", "x": "Col", "y": "Row", "class": "Age"}
    assert animals_in(read("seals.xlsx", columns=columns)) == ANIMALS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.pnt", json.dumps({"points": {"a.jpg": {"pup": []}, "b.jpg": {}}})),
        ("a.xml", imagej([])),
        ("a.xml", voc([])),
        ("a.json", json.dumps([task("a.jpg", annotation("ana", []))])),
        ("a.csv", "image_path,xmin,ymin,xmax,ymax,label\na.jpg,0,0,0,0,Tree"),
        ("a.csv", "a.jpg,,,,,"),
        ("a.csv", "images,x,y,labels\na.jpg,0,0,0"),
        ("a.json", labelme()),
        ("a.txt", ""),
        ("a.txt", "\r\n"),
        ("a_dots.png", dot_mask([])),
    ],
    ids=lambda text: str(text)[:20],
)
def test_each_way_of_saying_that_an_image_is_empty_is_understood(read, name, text):
    labels = read(name, text)
    assert (len(labels.points), labels.found_empty) == (0, {"/photos/a.jpg"})


def test_annotators_who_shared_the_images_out_vote_only_on_their_own(read):
    tasks = [
        task("a.jpg", annotation("ana", updated_at="2"), annotation("ana", [], updated_at="1")),
        task("b.jpg", annotation("ben"), annotation("cy", [], was_cancelled=True)),
        {**task("c.jpg"), "predictions": [{"result": REGIONS}]},
    ]
    labels = read("studio.json", json.dumps(tasks))
    assert labels.looked.to_numpy().tolist() == [["/photos/a.jpg", "ana"], ["/photos/b.jpg", "ben"]]
    assert len(labels.points) == 4


@pytest.mark.parametrize("orientation", range(1, 9))
def test_points_land_on_the_animal_in_a_rotated_photo(read, tmp_path, orientation):
    stored, exif = np.zeros((80, 100), np.uint8), PIL.Image.Exif()
    stored[30, 20], exif[PIL.Image.ExifTags.Base.Orientation] = 255, orientation
    PIL.Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif, quality=100)
    with open_image(ImageFiles(str(tmp_path / "a.jpg"))) as image:
        shown = image.read(image.facts.extent).values[..., 0]
    y, x = np.add(np.unravel_index(shown.argmax(), shown.shape), 0.5)
    as_stored, as_shown = [(20.5, 30.5, "pup")], [(x, y, "pup")]
    # Turning changes the size of a photo that lies on its side, and so a stated size tells.
    stored, upright = (
        {} if orientation >= 5 else {"orientation": o} for o in ("stored", "upright")
    )
    files = {
        "points.csv": (f"image,x,y,class\na.jpg,{x},{y},pup", {}),
        "stored.csv": ("image,x,y,class\na.jpg,20.5,30.5,pup", {"orientation": "stored"}),
        "dots.pnt": (dotdotgoose(as_stored), {}),
        "fiji.xml": (imagej(as_stored), {"orientation": "stored"}),
        "imagej.xml": (imagej(as_shown), {"orientation": "upright"}),
        "upright.xml": (voc(as_shown, shown.shape[::-1]), upright),
        "stored.xml": (voc(as_stored), stored),
        "a.txt": ("0 0.205 0.38125 0.1 0.1", {"orientation": "stored"}),
    }
    write(tmp_path, {"classes.txt": "pup"})
    for name, (text, said) in files.items():
        labels = read(name, text, images=labelled(tmp_path / "a.jpg"), **said)
        assert animals_in(labels) == as_shown, name
    assert score(tmp_path / "dots.pnt", tmp_path / "points.csv", radius="1 px")["f1"] == 1


def test_labels_made_on_a_smaller_copy_are_scaled_up(read):
    labels = read("a.xml", voc([(10, 15, "bull")], size=(50, 40)))
    assert labels.points[["x", "y", "size_px"]].to_numpy().tolist() == [[20, 30, 8]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.xml", voc(size=(64, 64)), "made on an image of 64 × 64 pixels, but a.jpg is 100 × 80"),
        ("a.xml", voc()[:-9], "cannot read"),
        ("a.xml", imagej([("left", 1, "pup")]), "Cell Counter, mark 1: .*'left'"),
        ("a.xml", "<annotations><track/></annotations>", "CVAT for images"),
        ("a.xml", "<kml/>", "none of the formats that have its suffix"),
        ("a.json", coco(iscrowd=1), "it is a crowd"),
        ("a.json", coco(bbox=[1, "NaN", 2, 2]), "not a number"),
        ("a.json", '{"images": []}', "'annotations' is missing"),
        ("a.json", '[{"image": "a.jpg", "kp": []}]', "JSON-MIN"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.csv", "a.jpg,1,2\n", "`columns` or `header`"),
        ("a.csv", "image,x,y\na.jpg,1,2\nTotal,1,2", "row 3: image 'Total' is a row of sums"),
        ("a.txt", "0 20 30 8 6", "fractions of the image, not pixels"),
        ("a.txt", "0 .1 .1 .1 .1\nseal .2 .2 .1 .1", "YOLO, mark 2: .*'seal'"),
        ("a.json", labelme(shape("pup", "cuboid", (1, 1))), "a cuboid cannot be read"),
        ("a.gpx", gpx([]), "only tracks or routes"),
        ("a.kml", kml(walk=placemark("LineString", (1, 1), (9, 9))), "only paths"),
        ("a_dots.jpg", dot_mask(), "save a dot mask as PNG"),
        ("a.png", png(np.arange(8000, dtype=np.uint8).reshape(80, 100)), "is no dot mask"),
    ],
    ids=lambda text: str(text)[:20],
)
def test_a_bad_file_is_refused_with_its_cause(read, name, text, message):
    with pytest.raises(WildtallyError, match=message) as error:
        read(name, text)
    assert name in str(error.value)


@pytest.mark.parametrize(
    ("line", "dataset"),
    [
        ("0 .2 .375 .2 .125 0.9", ""),
        ("0.0\t.1 .25 .3 .25 .3 .5 .1 .5", ""),
        ("0 .1 .25 .3 .25 .3 .5 .1 .5 0.9", ""),
        ("0 .2 .375 .2 .125 .9 .9 2 0 0 0", ""),
        ("0 .2 .375 .2 .125 .9 .9 .8 .8", "kpt_shape: [2, 2]"),
    ],
)
def test_yolo_predictions_turned_boxes_and_poses_stand_for_their_centre(
    read, tmp_path, line, dataset
):
    write(tmp_path, {"data.yaml": f"names: {{0: no}}\n{dataset}"})
    assert animals_in(read("a.txt", line)) == [(20, 30, "no")]


@pytest.mark.parametrize(
    ("label", "image", "classes"),
    [
        ("{}/labels/a.txt", "{}/images/a.jpg", "data.yaml"),
        ("labels/{}/a.txt", "images/{}/a.jpg", "dataset.yaml"),
        ("obj_{}_data/a.txt", "obj_{}_data/a.jpg", "obj.names"),
    ],
)
@pytest.mark.parametrize("path", ["", "**/a.txt"])
def test_yolo_folders_keep_namesakes_apart(tmp_path, label, image, classes, path):
    images = [write_photo(tmp_path / image.format(split)) for split in ("train", "valid")]
    names = "names:\n- bull\n- pup" if classes.endswith("yaml") else "bull\r\npup\r\n"
    files = {label.format("train"): YOLO, label.format("valid"): YOLO.splitlines()[1]}
    write(tmp_path, {**files, classes: names, "README.roboflow.txt": "Exported on Monday"})
    source = LabelSource(path=str(tmp_path / path))
    labels = read_labels([source], labelled(*images))
    assert labels.points.groupby("image")["class"].agg(list).tolist() == [["bull", "pup"], ["pup"]]
    assert not labels.warnings
    assert len(read_labels([source], labelled(images[1])).points) == 1
    assert companions(tmp_path / label.format("train")) == [tmp_path / classes]


def test_a_yolo_class_that_is_not_listed_is_refused(read, tmp_path):
    write(tmp_path, {"classes.txt": "bull"})
    with pytest.raises(WildtallyError, match=r"classes\.txt has no class 1"):
        read("a.txt", YOLO)


def test_yolo_is_scored_only_where_the_size_of_its_images_is_known(tmp_path):
    write(tmp_path, {"run/a.txt": YOLO, "t.csv": "image,x,y\na.jpg,20,30\n", "voc.xml": voc()})
    photos = write_photo(tmp_path / "photos/a.jpg").parent
    with pytest.raises(WildtallyError, match="--images"):
        score(tmp_path / "t.csv", tmp_path / "run", radius="1 px")
    assert score(tmp_path / "t.csv", tmp_path / "run", radius="1 px", images=photos)["recall"] == 1
    assert score(tmp_path / "voc.xml", tmp_path / "run/*.txt", radius="1 px")["f1"] == 1


def test_herdnets_classes_are_the_same_however_its_numbers_are_written(read):
    labels = read("t.csv", "images,x,y,labels\na.jpg,5,5,1\nb.jpg,5,5,1.0")
    assert set(labels.points["class"]) == {"1"}


def test_the_parts_and_key_points_of_a_labelme_group_are_one_animal(read):
    left, right = ([(x, 28), (x + 2, 28), (x + 2, 32), (x, 32)] for x in (15, 23))
    shapes = [shape("bull", "polygon", *part, group=0) for part in (left, right)]
    shapes += [
        shape("head", "point", (16, 29), group=0),
        shape("pup", "rectangle", (62, 12), (58, 8)),
    ]
    assert sorted(animals_in(read("a.json", labelme(*shapes)))) == ANIMALS


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    st.sets(st.tuples(st.integers(0, 19), st.integers(0, 15)), min_size=1, max_size=30),
    st.sampled_from([1, 3]),
    st.sampled_from([(0, 1), (0, 255), (255, 0)]),
)
def test_a_dot_mask_gives_back_its_dots(tmp_path_factory, cells, side, colours):
    pixels = np.full((80, 100), colours[0], np.uint8)
    for col, row in cells:
        pixels[5 * row : 5 * row + side, 5 * col : 5 * col + side] = colours[1]
    write(folder := tmp_path_factory.mktemp("mask"), {"a.png": png(pixels)})
    found = read_marks(folder / "a.png").rows[["x", "y"]].to_numpy()
    assert {tuple(xy) for xy in (found - side / 2) / 5} == cells


def test_dots_that_touch_are_counted_if_they_are_pixels_and_else_refused(read):
    pixels = np.zeros((80, 100), np.uint8)
    pixels[[5, 20, 40, 40], [5, 20, 40, 41]] = 1
    assert len(read("a.png", png(pixels)).points) == 4
    touching = dot_mask([*ANIMALS, (40, 40, "pup"), (42, 40, "pup")])
    with pytest.raises(WildtallyError, match=r"several dots that touch.*`dots: patches`"):
        read("a.png", touching)
    assert len(read("a.png", dots="patches").points) == 3


def test_a_kmz_is_read_and_its_folders_can_be_chosen(tmp_path):
    images = labelled(write_photo(tmp_path / "a.tif"))
    pins = "".join(pin(*animal) for animal in ANIMALS)
    with zipfile.ZipFile(path := tmp_path / "nests.kmz", "w") as archive:
        archive.writestr("doc.kml", kml(ana=pins, ben=pins))
    with pytest.raises(WildtallyError, match="`layer: "):
        read_labels([LabelSource(path=str(path))], images)
    assert animals_in(read_labels([LabelSource(path=str(path), layer="ben")], images)) == ANIMALS


@pytest.mark.parametrize(
    ("pattern", "n_marks", "first"),
    [
        ("label-formats/coco/*.json", 6, ("5dded5bc0140b80006d2e565_23.tif", 1680.15, 330.48)),
        ("label-formats/cvat/*.xml", 6, ("img0.jpg", 2, 3)),
        ("label-formats/dotdotgoose/*.pnt", None, ("1.jpg", 242.9718, 179.0319)),
        ("label-formats/imagej/*.xml", 48, ("51715_glom6.tif", 97, 59)),
        ("label-formats/label-studio/*.json", 4, ("image1.jpg", 139.2, 68.366)),
        ("rasters/nodata-255/*.xml", 61, ("OSBS_029.tif", 215, 78.5)),
        ("rasters/nodata-255/*.csv", 61, ("OSBS_029.tif", 215, 78.5)),
        ("seals/test/*.csv", 2603, None),
    ],
)
def test_real_exports_are_read(reference_data, pattern, n_marks, first):
    (path,) = reference_data.glob(pattern)
    rows = read_marks(path).rows
    assert len(rows) == (n_marks or len(re.findall(r'"x": \d', path.read_text())))
    if first:
        assert tuple(rows[["image", "x", "y"]].iloc[0]) == pytest.approx(first, abs=1e-3)
