import json
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import PIL.Image
import pytest

from tests.imagery.rasters import noise, write_raster
from wildtally import export, score
from wildtally.counting import export as exporting
from wildtally.counting.count import gather_images
from wildtally.datasets.validation import validate_study
from wildtally.errors import WildtallyError
from wildtally.labels.readers import read_marks
from wildtally.study.loading import build_study

FORMATS = ["dotdotgoose", "label-studio"]


@pytest.fixture
def counted(tmp_path):
    """A count of two photos with one name, one of them turned, a 16-bit scene and a failure."""
    images = [
        tmp_path / name for name in ("north/é 1.jpg", "south/É 1.jpg", "scene.tif", "bad.jpg")
    ]
    for image, orientation in zip(images, (1, 6), strict=False):
        values, exif = np.zeros((40, 60, 3), np.uint8), PIL.Image.Exif()
        values[8:13, 8:13], exif[0x0112] = 255, orientation
        image.parent.mkdir()
        PIL.Image.fromarray(values).save(image, exif=exif)
    write_raster(images[2], noise(50, 50, 3, "uint16"))
    folder = tmp_path / "counted"
    folder.mkdir()
    (folder / "summary.json").write_text("{}")
    pd.DataFrame({"image": images, "count": [1, 1, 0, None]}).to_csv(folder / "counts.csv")
    points = {"image": images[:2], "x": [10.5, 29.5], "y": 10.5, "class": ["bull", "<pup>"]}
    pd.DataFrame(points).assign(score=[0.9, 0.5]).to_csv(folder / "detections.csv")
    return folder


@contextmanager
def opened(project):
    file = Path(project["file"])
    yield (content := json.loads(file.read_text()))
    file.write_text(json.dumps(content))


def accept_all(project):
    with opened(project) as content:
        if isinstance(content, dict):
            content["custom_fields"]["data"]["checked"] = dict.fromkeys(content["points"], "Yes")
        else:
            for task in content:
                task["annotations"] = task["predictions"]


def labelled(counted, project):
    settings = {"images": str(counted.parent / "*/*.jpg"), "labels": project["file"]}
    return validate_study(build_study({"name": "a", "task": "regression", **settings}))


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_that_nobody_opened_trains_nothing(counted, format):
    validation = labelled(counted, export(counted, format=format))
    assert validation.dataset is None
    assert "only a model's guesses" in validation.errors[0]


@pytest.mark.parametrize(
    ("change", "count"),
    [
        (lambda own: own["bull"].append({"x": 1, "y": 2}), 2),
        (lambda own: own["bull"].clear(), 0),
        (lambda own: own["bull"][0].update(x=12), 1),
        (lambda own: own["<pup>"].append(own["bull"].pop()), 1),
    ],
)
def test_only_the_image_that_was_corrected_in_dotdotgoose_comes_back(counted, change, count):
    with opened(project := export(counted, format="dotdotgoose")) as content:
        change(content["points"]["é 1.jpg"])
    marks = read_marks(Path(project["file"])).rows
    assert marks.groupby("image")["x"].count().to_dict() == {
        str(counted.parent / "north/é 1.jpg"): count
    }


def test_an_image_that_nobody_checked_is_unlabelled_and_not_empty(counted):
    with opened(project := export(counted, format="dotdotgoose")) as content:
        content["custom_fields"]["data"]["checked"] = {"é 1.jpg": "yes", "scene.png": "no"}
    assert labelled(counted, project).dataset.images["count"].tolist() == [1]


@pytest.mark.parametrize("becomes", ["adult", "<pup>", None])
def test_to_rename_merge_or_delete_a_class_checks_no_image(counted, becomes):
    with opened(project := export(counted, format="dotdotgoose")) as content:
        content["classes"] = [*{"<pup>", becomes} - {None}]
        for own in content["points"].values():
            if (dots := own.pop("bull")) and becomes:
                own.setdefault(becomes, []).extend(dots)
    with pytest.raises(WildtallyError, match="only a model's guesses"):
        read_marks(Path(project["file"]))


@pytest.mark.parametrize(
    ("choice", "folders"),
    [
        ({"images": "é 1.jpg"}, ["north"]),
        ({"images": ["south/*", "north"]}, ["north", "south"]),
        ({"doubtful": 1}, ["south"]),
        ({"crowded": 1}, ["north"]),
        ({"images": "north/é 1.jpg", "crowded": 1}, ["north", "south"]),
    ],
)
def test_a_subset_has_the_chosen_images(counted, choice, folders, monkeypatch):
    monkeypatch.chdir(counted.parent)
    (counted.parent / "scene.tif").unlink()  # The others are not even opened.
    with opened(export(counted, format="label-studio", **choice)) as tasks:
        assert [Path(task["data"]["wildtally_image"]).parent.name for task in tasks] == folders


def test_a_random_subset_follows_its_seed(counted):
    def drawn(seed, out):
        with opened(export(counted, format="dotdotgoose", random=1, seed=seed, out=out)) as project:
            return tuple(project["points"])

    draws = [drawn(seed % 4, counted / str(seed)) for seed in range(8)]
    assert draws[:4] == draws[4:]
    assert len(set(draws)) > 1


@pytest.mark.parametrize("choice", [{"images": "bad.jpg"}, {"images": []}, {"random": 0}])
def test_a_choice_of_nothing_is_refused(counted, choice):
    with pytest.raises(WildtallyError, match=r"no image called|is empty|at least 1"):
        export(counted, format="dotdotgoose", **choice)
    assert not (counted / "review").exists()


@pytest.mark.parametrize("format", FORMATS)
def test_an_accepted_export_reads_back_as_the_same_detections(counted, format):
    accept_all(project := export(counted, format=format))
    assert (project["images"], project["points"], project["failed"]) == (3, 2, 1)
    (counted.parent / "scene.tif").unlink()
    settings = {"images": str(counted.parent / "*/*.jpg"), "labels": project["file"]}
    study = build_study({"name": "a", "task": "detection", "match_radius": "1 px", **settings})
    truth = validate_study(study).dataset.truth
    assert truth[["x", "y"]].to_numpy() == pytest.approx(np.array([[10.5, 10.5], [29.5, 10.5]]))
    assert truth["class"].tolist() == ["bull", "<pup>"]
    (counted / "counts.csv").unlink()
    assert score(project["file"], counted / "detections.csv", radius="0.01 px")["f1"] == 1


def test_each_dot_lies_on_its_animal_in_a_tool_that_ignores_exif(counted):
    file = Path(export(counted, format="dotdotgoose")["file"])
    brightness = [
        PIL.Image.open(file.with_name(name)).getpixel((dot["x"], dot["y"]))[0]
        for name, by_class in json.loads(file.read_text(encoding="ascii"))["points"].items()
        for dots in by_class.values()
        for dot in dots
    ]
    assert brightness == pytest.approx([255, 255], abs=20)


def test_only_what_a_person_submitted_in_label_studio_comes_back(counted):
    file = Path(export(counted, format="label-studio")["file"])
    tasks = json.loads(file.read_text())
    for task in tasks:
        assert (file.parents[1] / unquote(task["data"]["image"].partition("?d=")[2])).is_file()
        task["annotations"] = []
    tasks[0]["annotations"] = [{"completed_by": 4, "result": tasks[0]["predictions"][0]["result"]}]
    file.write_text(json.dumps(tasks))
    settings = {"images": str(counted.parent / "*/*.jpg"), "labels": str(file)}
    dataset = validate_study(build_study({"name": "a", "task": "regression", **settings})).dataset
    assert dataset.images["count"].tolist() == [1]


def test_corrections_are_not_overwritten_and_pictures_are_not_counted(counted):
    export(counted, format="dotdotgoose")
    with pytest.raises(WildtallyError, match="may hold corrections"):
        export(counted, format="dotdotgoose")
    assert len(gather_images([counted.parent]).images) == 3


def test_a_scene_past_the_limit_is_named_and_the_rest_exported(counted, monkeypatch):
    monkeypatch.setattr(exporting, "MAX_DRAWN_PIXELS", 2400)
    project = export(counted, format="dotdotgoose")
    assert (project["images"], project["too_large"]) == (2, [str(counted.parent / "scene.tif")])


def test_a_regressors_count_has_nothing_to_export(counted):
    (counted / "detections.csv").unlink()
    with pytest.raises(WildtallyError, match="only a detector"):
        export(counted, format="dotdotgoose")
