"""Each tool's file says the same: a bull at (20, 30) and a pup at (60, 10) in a.jpg, 100 × 80."""

import json
import re

import numpy as np
import openpyxl
import PIL.Image
import pytest

from wildtally.counting.score import score
from wildtally.errors import WildtallyError
from wildtally.imagery.files import open_image
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.labels.points import LabelledImage, read_labels
from wildtally.labels.readers.formats import read_marks
from wildtally.study.settings import LabelSource

ANIMALS = [(20, 30, "bull"), (60, 10, "pup")]


def dotdotgoose(animals=ANIMALS):
    dots = {kind: [{"x": x, "y": y}] for x, y, kind in animals}
    return json.dumps({"classes": list(dots), "points": {"a.jpg": dots, "b.jpg": {}}})


def imagej(animals=ANIMALS):
    types = "".join(
        f"<Marker_Type><Type>1</Type><Name>{kind}</Name>"
        f"<Marker><MarkerX>{x}</MarkerX><MarkerY>{y}</MarkerY></Marker></Marker_Type>"
        for x, y, kind in animals
    )
    return (
        "<CellCounter_Marker_File><Image_Properties><Image_Filename>a.jpg</Image_Filename>"
        f"</Image_Properties><Marker_Data>{types}</Marker_Data></CellCounter_Marker_File>"
    )


def voc(animals=ANIMALS, size=(100, 80)):
    objects = "".join(
        f"<object><name>{kind}</name><bndbox><xmin>{x - 2}</xmin><ymin>{y - 2}</ymin>"
        f"<xmax>{x + 2}</xmax><ymax>{y + 2}</ymax></bndbox></object>"
        for x, y, kind in animals
    )
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>a.jpg</filename>{stated}{objects}</annotation>"


def coco(**changes):
    bull = {"image_id": 7, "category_id": 1, "bbox": [10, 25, 20, 10], **changes}
    pup = {"image_id": 7, "category_id": 2, "segmentation": [[57, 8, 63, 8, 60, 14]]}
    images = [{"id": 7, "file_name": "a.jpg", "width": 100, "height": 80}]
    return json.dumps(
        {
            "images": [*images, {"id": 8, "file_name": "b.jpg"}],
            "categories": [{"id": 1, "name": "bull"}, {"id": 2, "name": "pup"}],
            "annotations": [bull, pup],
        }
    )


CVAT = """<annotations>
<meta><job><id>3</id><assignee><username>ana</username></assignee></job></meta>
<image name="a.jpg" width="100" height="80"><tag label="sunny"/>
<ellipse label="bull" cx="20" cy="30" rx="4" ry="2"/>
<points label="pup" points="60.0,10.0"/></image>
<image name="b.jpg" width="100" height="80"/></annotations>"""


def region(name, kind, **value):
    return {"id": name, "type": kind, "value": value, "original_width": 100, "original_height": 80}


TURNED_BOX = {"x": 24, "y": 25, "width": 20, "height": 10, "rotation": 90}
REGIONS = [
    region("1", "rectangle", **TURNED_BOX),
    region("1", "labels", **TURNED_BOX, labels=["bull"]),
    region("2", "keypointlabels", x=60, y=12.5, width=0.3, keypointlabels=["pup"]),
    {"type": "relation", "from_id": "1", "to_id": "2"},
]


def task(name, *annotations):
    return {"data": {"image": f"/data/upload/3/0a1b2c3d-{name}"}, "annotations": annotations}


def annotation(user, regions=REGIONS, **more):
    return {"completed_by": {"id": 1, "email": user}, "result": regions, **more}


FILES = {
    "dots.pnt": dotdotgoose(),
    "CellCounter_a.xml": imagej(),
    "voc.xml": voc(),
    "coco.json": coco(),
    "cvat.xml": CVAT,
    "studio.json": json.dumps([task("a.jpg", annotation("ana")), task("b.jpg")]),
    "deepforest.csv": "image_path,xmin,ymin,xmax,ymax,label\n"
    "a.jpg,10,25,30,35,bull\na.jpg,58,8,62,12,pup",
    "deepforest-wkt.csv": "image_path,label,geometry\n"
    'a.jpg,bull,"POLYGON ((10 25, 30 25, 30 35, 10 35, 10 25))"\na.jpg,pup,POINT (60 10)',
    "deepforest-mixed.csv": "image_path,xmin,ymin,xmax,ymax,label,geometry\n"
    'a.jpg,10,25,30,35,bull,"POLYGON ((10 25, 30 25, 30 35, 10 35))"\na.jpg,,,,,pup,POINT (60 10)',
    "retinanet.csv": "photos/a.jpg,10,25,30,35,bull,extra\nphotos/a.jpg,58,8,62,12,pup,extra\n",
}


@pytest.fixture
def read(tmp_path):
    def read(name, text=None, *, images=None, **source):
        if text is not None:
            (tmp_path / name).write_text(text, encoding="utf-8")
        facts = ImageFacts(100, 80, ("grey",), "uint8", None)
        images = images or [LabelledImage(f"/photos/{n}.jpg", facts, "north") for n in "abc"]
        return read_labels([LabelSource(path=str(tmp_path / name), **source)], images)

    return read


def animals_in(labels):
    return [
        (round(x, 6), round(y, 6), kind) for x, y, kind in labels.points[["x", "y", "class"]].values
    ]


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_points_and_leaves_unseen_images_unlabelled(read, name):
    labels = read(name, FILES[name])
    assert animals_in(labels) == ANIMALS
    assert labels.looked["image"].tolist() == ["/photos/a.jpg"]
    assert set(labels.points["observer"]) == {"ana" if name in ("cvat.xml", "studio.json") else ""}
    assert not labels.warnings


def test_a_blank_empty_or_zero_geometry_says_that_none_were_found(read):
    rows = 'a.jpg,\nb.jpg,POINT EMPTY\nc.jpg,"POLYGON ((0 0, 0 0, 0 0, 0 0, 0 0))"'
    labels = read("t.csv", f"image_path,geometry\n{rows}")
    assert (len(labels.points), len(labels.looked)) == (0, 3)


@pytest.mark.parametrize("text", ["POINT (1)", "bull", "GEOMETRYCOLLECTION (POINT (1 2))"])
def test_a_geometry_that_cannot_be_read_is_refused_by_row(read, text):
    with pytest.raises(WildtallyError, match=r"row 3: geometry .* is not a point or a polygon"):
        read("t.csv", f"image_path,geometry\na.jpg,POINT (5 5)\na.jpg,{text}")


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("radius", [None, "1 px"])
def test_every_format_can_be_scored(tmp_path, name, radius):
    (tmp_path / name).write_text(FILES[name])
    (tmp_path / "found.csv").write_text("image,x,y\na.jpg,20,30\n")
    scores = score(tmp_path / name, tmp_path / "found.csv", radius=radius)
    assert (scores["mae"], scores.get("recall", 0.5)) == (1, 0.5)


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
    ],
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
    files = {
        "points.csv": f"image,x,y,class\na.jpg,{x},{y},pup",
        "dots.pnt": dotdotgoose(as_stored),
        "counter.xml": imagej(as_stored),
        "upright.xml": voc(as_shown, shown.shape[::-1]),
        **({"sideways.xml": voc(as_stored)} if orientation >= 5 else {}),
    }
    for name, text in files.items():
        labels = read(name, text, images=[LabelledImage(str(tmp_path / "a.jpg"), image.facts)])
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
        ("a.xml", "<kml/>", "not GeoJSON, nor a file of"),
        ("a.json", coco(iscrowd=1), "it is a crowd"),
        ("a.json", coco(bbox=[1, "NaN", 2, 2]), "not a number"),
        ("a.json", '{"images": []}', "'annotations' is missing"),
        ("a.json", '[{"image": "a.jpg", "kp": []}]', "JSON-MIN"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.csv", "a.jpg,1,2\n", "`columns` or `header`"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_refused_with_its_cause(read, name, text, message):
    with pytest.raises(WildtallyError, match=message) as error:
        read(name, text)
    assert name in str(error.value)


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
