import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from wildtally import audit_plan, count
from wildtally.cli.main import app
from wildtally.counting.count import gather_images
from wildtally.counting.duplicates import find_copies

STORED = Path(__file__).parents[1] / "stored/format-1"


@pytest.fixture
def photos(tmp_path):
    folder = shutil.copytree(STORED / "photos", tmp_path / "photos")
    shutil.copy(folder / "new_0002.jpg", folder / "new_0002_copy.jpg")
    return folder


def test_a_copy_keeps_its_row_and_is_in_neither_the_total_nor_an_audit(photos, tmp_path):
    out = tmp_path / "out"
    line = ["count", str(STORED / "detection"), str(photos), "--out", str(out)]
    said = CliRunner().invoke(app, line).stdout
    assert "Total: 11 in 3 images\nLeft out of the total: 1 file" in said
    table = pd.read_csv(out / "counts.csv", keep_default_na=False)
    assert table["count"].tolist() == [5, 5, 5, 1]
    assert table["copy_of"].tolist() == ["", str(photos / "new_0002.jpg"), "", ""]
    assert "leaves out 1 file" in (out / "report.html").read_text()
    assert audit_plan(out, n=9)["units"] == 3


def test_a_copy_in_another_survey_counts_there(photos, tmp_path):
    listed = pd.DataFrame({"image": sorted(photos.iterdir()), "site": ["a", "b", "a", "a"]})
    listed.to_csv(tmp_path / "images.csv")
    summary = count(STORED / "detection", tmp_path / "images.csv", out=tmp_path / "out")
    assert [(row["total"], row["copies"]) for row in summary["by_survey"]] == [(11, 0), (5, 0)]


def test_files_that_differ_in_one_pixel_or_in_their_place_are_no_copies(tmp_path):
    for name, corner in {"a": 0, "b": 1, "c": 0, "d": 0}.items():
        picture = Image.new("L", (300, 300))
        picture.putpixel((0, 299), corner)
        picture.save(tmp_path / f"{name}.bmp")
    (tmp_path / "c.wld").write_text("1\n0\n0\n-1\n0\n0\n")
    assert find_copies(gather_images([tmp_path]).images).to_dict() == {3: str(tmp_path / "a.bmp")}


@pytest.mark.parametrize("model", ["detection", "regression"])
def test_a_picture_counts_once_and_from_its_best_file(photos, tmp_path, model):
    before = count(STORED / model, photos, out=tmp_path / "before")
    (photos / "a-web").mkdir()
    for photo in photos.glob("new_000?.jpg"):
        (picture := Image.open(photo)).save(photos / f"a-web/{photo.stem}.webp", quality=60)
        picture.reduce(2).save(photos / f"a-web/small-{photo.name}")
    shutil.copy(photos / "a-web/small-new_0002.jpg", photos / "a-web/twice.jpg")
    after = count(STORED / model, photos, out=tmp_path / "after")
    assert (after["total"], after["complete"], after["copies"]) == (before["total"], True, 8)
    originals = pd.read_csv(tmp_path / "after/counts.csv")["copy_of"].dropna()
    assert set(originals) == set(map(str, photos.glob("new_000?.jpg")))


def test_a_twin_that_the_model_cannot_read_fails_only_if_it_is_another_picture(photos, tmp_path):
    deep = Image.fromarray(np.asarray(Image.open(photos / "new_0002.jpg").convert("L"), "u2") * 257)
    other = max(photos.glob("new_000?.jpg")).with_suffix(".tif")
    for path in (photos / "new_0002.tif", other):
        deep.save(path)
    summary = count(STORED / "detection", photos, out=tmp_path / "out")
    assert [one["path"] for one in summary["passed_over"]] == [str(photos / "new_0002.tif")]
    assert [one["image"] for one in summary["failures"]] == [str(other)]
