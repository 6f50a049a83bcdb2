"""Every command accounts for a folder in the same way."""

import os
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import wildtally
from wildtally.cli.main import app
from wildtally.errors import WildtallyError
from wildtally.storage.files import read_json

STORED = Path(__file__).parents[1] / "stored/format-1"
MODEL = STORED / "detection"


@pytest.fixture
def photos(tmp_path):
    return shutil.copytree(STORED / "photos", tmp_path / "photos")


def test_count_validate_and_init_name_what_they_pass_over_and_what_fails(photos, tmp_path):
    shutil.copytree(STORED / "photos", photos / "#recycle")
    (photos / "lost.HEIC").write_text("a picture")
    said = CliRunner().invoke(
        app, ["count", str(MODEL), str(photos), "--out", str(tmp_path / "out")]
    )
    assert said.exit_code == 1
    assert "Total: 11 (incomplete) in 3 images" in said.stdout
    assert "Passed over: photos/#recycle (a recycle bin)" in said.stdout
    assert "lost.HEIC is a HEIF photo" in said.stderr
    assert "photos/#recycle" in (tmp_path / "out/report.html").read_text()
    passed_over = [{"path": str(photos / "#recycle"), "reason": "a recycle bin"}]
    assert read_json(tmp_path / "out/summary.json")["passed_over"] == passed_over

    (tmp_path / "study.yaml").write_text("name: a\ntask: regression\nimages: photos")
    checked = wildtally.validate(tmp_path / "study.yaml", out=tmp_path / "checked")
    assert checked["passed_over"] == passed_over
    assert ["lost.HEIC is a HEIF photo" in error for error in checked["errors"]] == [True]

    draft = wildtally.init(photos)
    assert draft["passed_over"] == passed_over
    assert sum("lost.HEIC is a HEIF photo" in line for line in draft["assumed"]) == 1


def test_our_results_among_the_photos_are_passed_over_and_nothing_else_is(photos):
    wildtally.count(MODEL, photos, out=photos, heat_maps=True)
    wildtally.audit_plan(photos, n=3)
    wildtally.export(photos, format="dotdotgoose")
    wildtally.export(photos, format="label-studio", out=photos / "to check")
    (photos / "new_0002.jpg").rename(photos / "review/new_0002.jpg")
    summary = wildtally.count(MODEL, photos, out=photos.with_name("again"))
    assert (summary["total"], summary["images"], summary["complete"]) == (11, 3, True)
    exported = wildtally.count(MODEL, photos / "to check", out=photos.with_name("exported"))
    assert exported["images"] == 3


def test_a_latin_1_name_fails_alone(photos, tmp_path):
    try:
        for name in (b"caf\xe9.jpg", b"caf\xe8.jpg", b"l\xe9gende.csv"):
            shutil.copy(photos / "new_0002.jpg", photos / os.fsdecode(name))
    except OSError:
        pytest.skip("this disk takes only names in UTF-8")
    summary = wildtally.count(MODEL, photos, out=tmp_path / "out", heat_maps=True)
    assert (summary["total"], summary["failed"], len(summary["passed_over"])) == (11, 2, 1)
    assert "caf%E8.jpg has a name that is not UTF-8" in summary["failures"][0]["note"]
    assert sum("UTF-8" in line for line in wildtally.init(photos)["assumed"]) == 3

    (photos / "images.csv").write_text("image\nnew_0002.jpg")
    folder = photos.rename(tmp_path / os.fsdecode(b"\xeele"))
    for refused in (wildtally.init, lambda at: wildtally.count(MODEL, at / "images.csv", out=at)):
        (folder / "study.yaml").unlink(missing_ok=True)
        with pytest.raises(WildtallyError, match=r"%EEle.* not UTF-8"):
            refused(folder)
