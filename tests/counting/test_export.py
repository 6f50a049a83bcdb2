import json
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
    pd.DataFrame(points).to_csv(folder / "detections.csv")
    return folder


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_reads_back_as_the_same_detections(counted, format):
    project = export(counted, format=format)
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
