import json
import re
import shutil

import PIL.Image
import pytest
import shapely

from wildtally.datasets.dataset import Dataset
from wildtally.datasets.validation import validate_study
from wildtally.study.loading import load_study

THREE_OBSERVERS = """image,x,y,observer
a.png,5,5,ana
a.png,6,5,ben
a.png,5,6,cy
a.png,20,20,ana
a.png,21,20,ben
a.png,30,5,cy
b.png,5,5,ana
"""


def polygon(*bounds):
    return json.dumps(shapely.box(*bounds).__geo_interface__)


def test_every_error_is_found_at_once_and_names_its_file_and_row(survey):
    survey.photos("cut.jpg", "e.png")
    survey.photos("grey.png", mode="L")
    survey.photos("copy.bmp", like="a.png")
    survey.write("text.jpg", "not a photo")
    cut = survey.folder / "cut.jpg"
    cut.write_bytes(cut.read_bytes()[:-200])
    rows = {
        "gone.png,1": r"gone\.png does not exist",
        "text.jpg,1": r"text\.jpg cannot be read",
        "cut.jpg,1": r"cut\.jpg cannot be read.*truncated",
        "b.png,-1": r"b\.png is negative",
        "c.png,2.5": r"c\.png is not whole",
        "grey.png,1": r"grey\.png has the bands grey, and most images have red, green, blue",
        "copy.bmp,1,test": r"copy\.bmp \(test\) is the same picture as .*a\.png \(train; .*row 2\)",
        "d.png,1,val,g": r"d\.png \(val\) shares the group 'g' with .*a\.png",
        "e.png,1,,,north": "the site 'north' is 'North' above",
    }
    found = survey.validate(
        "\n".join(["image,count,split,group,site\na.png,1,train,g,North", *rows])
    )
    assert found.dataset is None
    for row, (error, expected) in enumerate(zip(found.errors, rows.values(), strict=True), start=3):
        assert re.search(rf"images\.csv, row {row}: .*{expected}", error)


def test_a_long_list_of_errors_is_not_cut_short(survey):
    rows = "".join(f"gone{number}.png,1\n" for number in range(250))
    assert len(survey.validate(f"image,count\n{rows}").errors) == 250


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("image,count\na.png,three", "row 2: count 'three' is not a number"),
        ("image,count\na.png,1e30", "row 2: .* too high"),
        ("image,count,split\na.png,1,dev", "row 2: split 'dev' should be train, val, test"),
        ("image,count,verified\na.png,1,maybe", "row 2: verified 'maybe'"),
        ("image,count\n,1", "row 2: image '' is blank"),
        ("image,count\nC:\\seals\\a.png,1", "row 2: .* Windows drive"),
        ("Filename,Label\na.png,1", "columns: {image: Filename"),
        ("image,count\n", "no images"),
        ("image\na.png", "no image .* has verified labels"),
        ("image,count\na.png,0", "nothing to learn"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(survey, table, message):
    (error,) = survey.validate(table).errors
    assert re.search(message, error)


def test_columns_can_be_mapped_and_names_are_kept_as_typed(survey):
    survey.photos("île 1/A.JPG", "île 2/A.JPG")
    table = "Filename;Label;Site\nîle 1\\A.JPG;3;NA\nîle 2\\A.JPG;4,0;007\n"
    dataset = survey.dataset(table, "columns={image: Filename, count: Label}")
    assert survey.counts(dataset) == {"île 1/A.JPG": 3, "île 2/A.JPG": 4}
    assert dataset.images["site"].tolist() == ["NA", "007"]


def test_a_duplicate_within_a_split_is_merged_and_reported(survey):
    survey.photos("copy.bmp", like="a.png")
    dataset = survey.dataset("image,count,split\na.png,1,train\ncopy.bmp,2,train\nb.png,5,")
    assert survey.counts(dataset) == {"copy.bmp": 2, "b.png": 5}
    assert re.search(r"row 2: .*a\.png is the same picture.* higher 2", dataset.warnings[0])


def test_black_tiles_tie_no_groups_together(survey):
    for name in ("x.png", "y.png"):
        PIL.Image.new("RGB", (40, 30)).save(survey.folder / name)
    table = "image,count,group,split\na.png,1,g,train\nx.png,0,g,train\nb.png,1,h,\ny.png,0,h,test"
    assert survey.dataset(table).images["split"].tolist() == ["train", "train", "test"]


def test_zero_is_a_label_and_blank_or_unverified_counts_never_reach_the_dataset(survey):
    table = "image,count,verified\na.png,0,\nb.png,,\nc.png,9,no\nd.png,9,FALSE\nd.png,4,yes"
    dataset = survey.dataset(table)
    assert survey.counts(dataset) == {"a.png": 0, "d.png": 4}
    assert [warning[:20] for warning in dataset.warnings] == [
        "1 images have no lab",
        "2 images are not ver",
    ]


@pytest.mark.parametrize(("missing", "more"), [("unlabelled", {}), ("empty", {"d.png": 0})])
def test_an_image_without_points_is_empty_only_if_something_says_so(survey, missing, more):
    survey.photos("e.png")
    dataset = survey.dataset(
        "image,count\na.png,\nb.png,0\nc.png,\nd.png,\ne.png,7",
        f"missing_labels={missing}",
        points="image,x,y\na.png,5,5\na.png,9,9\nc.png,,",
    )
    assert survey.counts(dataset) == {"a.png": 2, "b.png": 0, "c.png": 0, **more}


@pytest.mark.parametrize(
    ("rule", "counts"),
    [
        ("majority", {"a.png": 2, "b.png": 1}),
        ("union", {"a.png": 3, "b.png": 1}),
        ("intersection", {"a.png": 1, "b.png": 1}),
        ("at_least_2", {"a.png": 2}),
        ("cy", {"a.png": 2}),
    ],
)
def test_an_image_where_the_rule_cannot_be_decided_is_unlabelled(survey, rule, counts):
    overrides = (f"ground_truth={rule}", "missing_labels=empty")
    dataset = survey.dataset("image\na.png\nb.png", *overrides, points=THREE_OBSERVERS)
    assert survey.counts(dataset) == counts
    assert len(dataset.truth) == sum(counts.values())


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("ground_truth=anna", "it can be majority, .*ana, ben, cy"),
        ("ground_truth=soft", "it can be majority"),
        ("match_radius=2 m", r"row 2: .*a\.png is not georeferenced"),
        ("water_index=0.1", "needs green and nir"),
    ],
)
def test_settings_that_the_data_cannot_meet_are_refused(survey, override, message):
    (error,) = survey.validate("image\na.png\nb.png", override, points=THREE_OBSERVERS).errors
    assert re.search(message, error)


def test_only_points_inside_both_mask_and_labelled_area_count(survey):
    survey.write("left.geojson", polygon(0, 0, 20, 30))
    survey.write("top.geojson", polygon(0, 0, 40, 15))
    survey.write("right.geojson", polygon(25, 0, 40, 30))
    dataset = survey.dataset(
        "image,mask,labelled_area,count\n"
        "a.png,left.geojson,top.geojson,\nb.png,left.geojson,right.geojson,0",
        points="image,x,y\na.png,5,5\na.png,30,5\na.png,5,25",
    )
    assert survey.counts(dataset) == {"a.png": 1}
    assert shapely.from_wkt(dataset.images["area"][0]).bounds == (0, 0, 20, 15)


def test_the_digest_follows_pixels_and_labels_but_not_the_folder(survey, tmp_path_factory):
    table, points = "image\na.png\nb.png", THREE_OBSERVERS
    dataset = survey.dataset(table, points=points)
    elsewhere = shutil.copytree(survey.folder, tmp_path_factory.mktemp("moved") / "survey")
    dataset.save(elsewhere / "saved")
    assert Dataset.load(elsewhere / "saved").digest == dataset.digest
    assert validate_study(load_study(elsewhere)).dataset.digest == dataset.digest
    assert survey.dataset(table, points=f"{points}b.png,9,9,ana").digest != dataset.digest
    survey.photos("a.png", like="another")
    assert survey.dataset(table, points=points).digest != dataset.digest


def test_a_count_among_a_studys_files_is_neither_its_images_nor_its_labels(survey):
    for folder in ("counts", "north"):
        survey.write(f"{folder}/detections.csv", "image,x,y\n../a.png,5,5\n")
    survey.write("counts/summary.json", '{"format": 1, "complete": true, "model_digest": ""}')
    survey.write("counts/audit/plan.json", '{"seed": 0, "tile_px": 9, "model_digest": ""}')
    survey.photos("counts/audit/cut-outs/tile.png")
    overrides = ["images=.", "labels=./*/detections.csv", "missing_labels=empty"]
    dataset = survey.dataset("", *overrides, points="")
    assert survey.counts(dataset) == {"a.png": 1, "b.png": 0, "c.png": 0, "d.png": 0}
