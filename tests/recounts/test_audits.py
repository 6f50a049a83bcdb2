import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from PIL import ExifTags, Image
from typer.testing import CliRunner

from wildtally import audit_estimate, audit_plan
from wildtally.cli.main import app
from wildtally.counting.folder import COUNTS, DETECTIONS, SUMMARY, ModelRecord, results_folder
from wildtally.datasets.inspection import inspect_images
from wildtally.errors import WildtallyError
from wildtally.imagery import photo
from wildtally.imagery.raster import Raster
from wildtally.recounts import planning
from wildtally.recounts.pictures import CONTEXT_PX
from wildtally.recounts.sheets import UnfinishedAuditError
from wildtally.recounts.units import PLAN, AuditPlan
from wildtally.reports.page import Headline, Report

TRUTH = np.random.default_rng(0).geometric(1 / 8, 60)
PREDICTED = (TRUTH * np.random.default_rng(1).uniform(0.6, 1, 60)).round(2)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("WILDTALLY_HOME", str(tmp_path / "home"))


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    paths = [tmp_path / f"photos/{number}.png" for number in range(60)]
    for number, path in enumerate(paths):
        Image.new("RGB", (16, 16), (number, 0, 0)).save(path)
    return paths


def count_into(out, images, counts, *, model="first", points=None, record=None, **columns):
    with results_folder(out) as draft:
        table = pd.DataFrame({"image": images, "count": counts, **columns})
        table.to_csv(draft / COUNTS, index=False)
        if points is not None:
            points.to_csv(draft / DETECTIONS, index=False)
        Report(title="Count", headlines=[Headline(label="Total", value="1")]).write(
            draft / "report.html"
        )
        ModelRecord(uri=model, digest=model, **(record or {})).save(draft)
        (draft / SUMMARY).write_text('{"format": 1, "complete": true}')
    return out


def sheet_of(folder):
    return pd.read_csv(folder / "recount.csv")


def fill(folder, recount=lambda image: TRUTH[int(Path(image).stem)]):
    sheet = sheet_of(folder)
    sheet["count"] = sheet["count"].fillna(sheet["image"].map(recount))
    sheet.to_csv(folder / "recount.csv", index=False)
    return sheet


@pytest.fixture
def audited(tmp_path, photos):
    sites = ["north"] * 30 + ["south"] * 29 + ["rock"]
    folder = count_into(tmp_path / "counts", photos, PREDICTED, site=sites)
    audit_plan(folder, n=12, seed=1)
    fill(folder)
    return folder


def test_a_plan_shows_no_prediction_and_records_every_chance(tmp_path, photos):
    folder = count_into(tmp_path / "counts", photos, PREDICTED)
    planned = audit_plan(folder, n=12, seed=1)
    sheet = sheet_of(folder)
    assert list(sheet.columns) == ["image", "count"]
    assert sheet["count"].isna().all()
    assert sheet["image"].is_monotonic_increasing
    shown = {path.read_bytes() for path in Path(planned["cut_outs"]).iterdir()}
    assert shown == {(folder / image).read_bytes() for image in sheet["image"]}
    assert shown == {
        (tmp_path / "photos" / Path(image).name).read_bytes() for image in sheet["image"]
    }
    assert [0 < entry.probability <= 1 for entry in AuditPlan.load(folder).entries] == [True] * 60


def test_the_command_line_corrects_the_models_undercount(tmp_path, photos):
    folder = str(count_into(tmp_path / "counts", photos, PREDICTED))
    assert (
        CliRunner().invoke(app, ["audit", "plan", folder, "-n", "25", "--seed", "3"]).exit_code == 0
    )
    fill(Path(folder))
    found = json.loads(CliRunner().invoke(app, ["audit", "estimate", folder, "--json"]).stdout)
    assert found["model_total"] < found["low"] < TRUTH.sum() < found["high"]


def test_one_availability_factor_serves_every_site(audited):
    found = audit_estimate(audited, availability=(0.68, 0.47, 0.85))
    assert [site["site"] for site in found["by_site"]] == ["north", "rock", "south"]
    assert sum(site["recounts"] for site in found["by_site"]) == 12
    for figures in [found, *found["by_site"]]:
        population = figures["population"]
        assert population["total"] == pytest.approx(figures["total"] / 0.68, abs=0.02)
        assert population["high"] >= max(figures["high"] / 0.68, figures["total"] / 0.47) - 0.03


@pytest.mark.parametrize("spoil", [lambda s: s.assign(count=s["count"][:6]), lambda s: s[:6]])
def test_a_half_filled_sheet_is_not_taken_for_a_whole_one(audited, spoil):
    spoil(sheet_of(audited)).to_csv(audited / "recount.csv", index=False)
    with pytest.raises(UnfinishedAuditError, match="lacks 6 of its 12 recounts"):
        audit_estimate(audited)
    assert audit_plan(audited, n=12)["to_recount"] == 6


@pytest.mark.parametrize("typed", ["-1", "many", "1e99"])
def test_a_recount_that_is_no_count_is_refused_by_its_row(audited, typed):
    sheet = sheet_of(audited).astype(str)
    sheet.loc[2, "count"] = typed
    sheet.to_csv(audited / "recount.csv", index=False)
    with pytest.raises(WildtallyError, match="row 4"):
        audit_estimate(audited)


def test_a_sheet_may_come_back_sorted_shortened_and_annotated(audited):
    expected, sheet = audit_estimate(audited), sheet_of(audited)[::-1]
    sheet = sheet.assign(image=[Path(image).name for image in sheet["image"]], remark="glare")
    sheet.to_csv(audited / "recount.csv", index=False, sep=";", encoding="utf-8-sig")
    assert audit_estimate(audited) == expected
    assert audit_plan(audited, n=15)["to_recount"] == 3
    assert (sheet_of(audited)["remark"] == "glare").sum() == 12


def test_an_extended_audit_equals_one_that_was_that_large_from_the_start(audited, tmp_path):
    fresh = shutil.copytree(audited, tmp_path / "fresh", ignore=lambda *_: ["audit", "recount.csv"])
    before = sheet_of(audited)
    assert audit_plan(audited, n=30, seed=2)["to_recount"] == 18
    pd.testing.assert_frame_equal(sheet_of(audited)[:12], before)
    audit_plan(fresh, n=30, seed=1)
    fill(audited), fill(fresh)
    assert audit_estimate(audited) == audit_estimate(fresh)


def test_a_parcel_holds_all_that_a_colleague_needs_and_no_prediction(tmp_path, photos):
    folder = count_into(tmp_path / "counts", photos, PREDICTED)
    with zipfile.ZipFile(audit_plan(folder, n=12)["parcel"]) as parcel:
        parcel.extractall(away := tmp_path / "away")
        images = list(fill(away)["image"])
        assert sorted(parcel.namelist()) == sorted([*images, "instructions.html", "recount.csv"])
    assert re.findall('src="(.*?)"', (away / "instructions.html").read_text()) == images
    shutil.copy(away / "recount.csv", folder)
    assert audit_estimate(folder.rename(tmp_path / "moved"))["recounts"] == 12


def test_photos_of_one_name_get_a_picture_each(tmp_path, photos):
    (tmp_path / "other").mkdir()
    twin = photos[1].rename(tmp_path / "other" / photos[0].name)
    folder = count_into(tmp_path / "counts", [photos[0], twin], [1, 2])
    audit_plan(folder, n=2)
    shown = {(folder / image).read_bytes() for image in sheet_of(folder)["image"]}
    assert shown == {photos[0].read_bytes(), twin.read_bytes()}


def test_the_estimate_is_saved_and_heads_the_report_which_stays_replaceable(audited, photos):
    audit_estimate(audited)
    audit_plan(audited, n=20)
    fill(audited)
    found = audit_estimate(audited)
    assert json.loads((audited / "audit/estimate.json").read_text()) == found
    headlines = re.findall("<dt>(.*?)</dt><dd>(.*?)<", (audited / "report.html").read_text())
    assert headlines == [("Audited total", f"{found['total']:.0f}"), ("Total", "1")]
    count_into(audited, photos, TRUTH)
    (audited / "report.html").write_text(edited := "<dl>\nMine")
    audit_estimate(audited)
    assert (audited / "report.html").read_text() == edited


def test_a_slip_of_the_hand_is_named_without_its_prediction(audited):
    assert audit_estimate(audited)["to_check"] == []
    sheet = sheet_of(audited)
    row = int(sheet["count"].idxmax())
    sheet.loc[row, "count"] *= 10
    sheet.to_csv(audited / "recount.csv", index=False)
    assert audit_estimate(audited)["to_check"] == [{"row": row + 2, **sheet.loc[row]}]
    assert (
        sheet["image"][row] in CliRunner().invoke(app, ["audit", "estimate", str(audited)]).stdout
    )


def test_a_second_persons_recounts_give_the_observers_error_and_leave_the_total(audited):
    before, sheet = audit_estimate(audited), sheet_of(audited)
    first = sheet["count"][:6]
    sheet.assign(count=first + np.tile([2, 0], 3)).to_csv(
        audited / "second-recount.csv", index=False
    )
    after = audit_estimate(audited)
    assert (before["observers"], after["total"]) == (None, before["total"])
    observers = after["observers"]
    assert (observers["rows"], observers["error_per_image"]) == (6, 1)
    assert observers["difference"] == pytest.approx(6 / (first.sum() + 3), abs=1e-4)
    assert observers["low"] < observers["difference"] < observers["high"]


def test_recounts_are_never_replaced(audited):
    before = (audited / "recount.csv").read_bytes()
    audit_plan(audited, n=12)
    audit_plan(audited, n=5)
    with pytest.raises(WildtallyError, match="has an audit"):
        audit_plan(audited, n=5, seed=9)
    shutil.rmtree(audited / "audit")
    with pytest.raises(WildtallyError, match="holds recounts"):
        audit_plan(audited, n=12)
    assert (audited / "recount.csv").read_bytes() == before


def test_a_better_champion_is_estimated_from_the_same_recounts(audited, photos):
    before = audit_estimate(audited)
    after = audit_estimate(count_into(audited, photos[::-1], TRUTH[::-1], model="second"))
    assert (after["model_uri"], after["total"]) == ("second", TRUTH.sum())
    assert after["low"] < after["total"] != before["total"]


@pytest.mark.parametrize("which", [0, 1], ids=["image", "cut-out"])
def test_a_model_that_trained_on_the_recounts_does_not_change_the_estimate(audited, photos, which):
    before = audit_estimate(audited)
    picture = next(iter(AuditPlan.load(audited).cut_outs.values())).pictures[which]
    count_into(audited, photos, TRUTH, model="second", record={"training_pictures": [picture]})
    after = audit_estimate(audited)
    assert all(after[key] == before[key] for key in ("total", "low", "high", "model_uri"))
    assert "second trained on recounted images" in after["notes"][0]


def test_an_audit_serves_another_count_of_the_same_pictures_only(audited, photos, tmp_path):
    moved = (tmp_path / "photos").rename(tmp_path / "moved")
    paths = [moved / photo.name for photo in photos]
    other = count_into(tmp_path / "other", paths, PREDICTED, model="second")
    assert audit_estimate(other, audit=audited)["total"] == audit_estimate(audited)["total"]
    with pytest.raises(UnfinishedAuditError, match="has no audit"):
        audit_estimate(other)
    count_into(other, paths[1:], PREDICTED[1:])
    with pytest.raises(UnfinishedAuditError, match="0 new, 1 gone"):
        audit_estimate(other, audit=audited)


@pytest.fixture
def jpegs(photos):
    for number, path in enumerate(photos):
        Image.new("RGB", (160, 150), (4 * number, 0, 0)).save(path.with_suffix(".jpg"), quality=99)
    return [path.with_suffix(".jpg") for path in photos]


@pytest.mark.parametrize("has_points", [False, True])
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_only_the_images_that_are_drawn_are_decoded(
    tmp_path, jpegs, monkeypatch, has_points, suffix
):
    (tmp_path / "saved").mkdir()
    images = [tmp_path / "saved" / path.with_suffix(suffix).name for path in jpegs]
    for jpeg, path in zip(jpegs, images, strict=True):
        Image.open(jpeg).save(path, compression="tiff_lzw")
    points = pd.DataFrame({"image": images, "x": 5, "y": 5, "class": "seal"})
    folder = count_into(tmp_path / "counts", images, 1, points=points if has_points else None)
    decoded, decode, planes = set(), photo.Photo._decode, Raster._planes
    monkeypatch.setattr(photo.Photo, "_decode", lambda it: decoded.add(it._path) or decode(it))
    monkeypatch.setattr(Raster, "_planes", lambda *it: decoded.add(it[1].name) or planes(*it))
    assert audit_plan(folder, n=5, tile_px=64)["units"] == 60 * (9 if has_points else 1)
    assert 0 < len({Path(name) for name in decoded} & set(images)) <= 5


@pytest.mark.parametrize("is_earlier", [False, True])
def test_an_audit_of_jpegs_outlasts_new_tags_but_not_a_turn(
    tmp_path, jpegs, monkeypatch, is_earlier
):
    folder, new_plan = count_into(tmp_path / "counts", jpegs, PREDICTED), planning.new_plan
    with monkeypatch.context() as patched:
        if is_earlier:
            earlier = {"decodes": True}
            patched.setattr(
                planning, "new_plan", lambda *it: new_plan(*it).model_copy(update=earlier)
            )
        audit_plan(folder, n=12)
    if is_earlier:
        stored = json.loads((folder / PLAN).read_text())
        del stored["decodes"]
        (folder / PLAN).write_text(json.dumps(stored))
    fill(folder)
    total = audit_estimate(folder)["total"]

    def tag(path, **tags):
        exif, content = Image.Exif(), path.read_bytes()
        exif.update({ExifTags.Base[name]: value for name, value in tags.items()})
        length = (len(exif.tobytes()) + 2).to_bytes(2)
        path.write_bytes(content[:2] + b"\xff\xe1" + length + exif.tobytes() + content[2:] + b"end")

    for path in jpegs[1:]:
        tag(path, Artist="Survey team")
    count_into(folder, jpegs, PREDICTED, model="second")
    assert audit_estimate(folder)["total"] == total
    assert audit_plan(folder, n=12)["to_recount"] == 0
    tag(jpegs[0], Orientation=6)
    count_into(folder, jpegs, PREDICTED, model="third")
    with pytest.raises(UnfinishedAuditError, match="1 new, 1 gone"):
        audit_estimate(folder)


def test_a_model_that_trained_on_a_recounted_jpeg_is_known(tmp_path, jpegs):
    folder = count_into(tmp_path / "counts", jpegs, PREDICTED)
    audit_plan(folder, n=12)
    catalog = pd.DataFrame({"image": map(str, jpegs), "pan": "", "mask": "", "labelled_area": ""})
    trained_on = {one.picture for one in inspect_images(catalog, None)}
    assert {one.pictures[0] for one in AuditPlan.load(folder).drawn_cut_outs()} < trained_on


def test_images_that_failed_join_the_audit_once_they_are_counted(tmp_path, photos):
    folder = count_into(
        tmp_path / "counts",
        photos,
        np.r_[PREDICTED[:50], [np.nan] * 10],
        site=["a"] * 30 + ["b"] * 30,
    )
    audit_plan(folder, n=20)
    recounted = set(fill(folder)["image"])
    result = CliRunner().invoke(app, ["audit", "estimate", str(folder), "--json"])
    assert (result.exit_code, json.loads(result.stdout)["failed"]) == (1, 10)
    assert [site["complete"] for site in json.loads(result.stdout)["by_site"]] == [True, False]
    count_into(folder, photos, PREDICTED)
    with pytest.raises(WildtallyError, match="10 new, 0 gone"):
        audit_estimate(folder)
    assert audit_plan(folder, n=20)["to_recount"] < 10
    assert recounted <= set(fill(folder)["image"])
    assert audit_estimate(folder)["units"] == 60


def test_the_recount_of_a_replaced_file_is_not_used_for_the_new_one(tmp_path, photos):
    folder = count_into(tmp_path / "counts", photos[:3], PREDICTED[:3])
    audit_plan(folder, n=3)
    fill(folder)
    Image.new("RGB", (16, 16), "blue").save(photos[0])
    count_into(folder, photos[:3], [0, 1, 1])
    assert audit_plan(folder, n=3)["to_recount"] == 1
    fill(folder, lambda _: 100)
    assert audit_estimate(folder)["total"] == 100 + TRUTH[1:3].sum()


def test_classes_are_estimated_where_every_recount_gives_them(tmp_path, photos):
    by_class = {"count_Bull": PREDICTED / 4, "count_pup": PREDICTED * 3 / 4}
    record = {"classes": ("Bull", "pup")}
    folder = count_into(tmp_path / "counts", photos, PREDICTED, record=record, **by_class)
    audit_plan(folder, n=20)
    sheet = fill(folder)
    assert "by_class" not in audit_estimate(folder)
    sheet["count_Bull"] = sheet["count"] // 3
    sheet.to_csv(folder / "recount.csv", index=False)
    with pytest.raises(WildtallyError, match="is not the sum of"):
        audit_estimate(folder)
    sheet = sheet.assign(count_pup=sheet["count"] - sheet["count_Bull"], count=np.nan)
    sheet.to_csv(folder / "recount.csv", index=False)
    bulls = audit_estimate(folder)["by_class"]["Bull"]
    assert bulls["low"] < (TRUTH // 3).sum() < bulls["high"]


@pytest.mark.parametrize("is_detector", [True, False])
def test_a_scene_is_audited_by_its_surveyed_tiles(tmp_path, is_detector):
    """The lowest row of tiles is nodata, and the mask ends halfway through the fourth column."""
    rng = np.random.default_rng(0)
    pixels = rng.integers(200, 300, (3, 500, 600), np.uint16)
    xy = rng.integers(0, (350, 400), (80, 2))
    pixels[:, xy[:, 1], xy[:, 0]], pixels[:, 400:] = 2000, 0
    grid = {"crs": "EPSG:32724", "transform": rasterio.Affine(1, 0, 5e5, 0, -1, 4e6), "nodata": 0}
    with rasterio.open(
        tmp_path / "scene.tif", "w", "GTiff", 600, 500, 3, dtype="uint16", **grid
    ) as file:
        file.write(pixels)
    mask = json.loads(shapely.to_geojson(shapely.box(5e5, 4e6 - 500, 5e5 + 350, 4e6)))
    mask["crs"] = {"type": "name", "properties": {"name": "EPSG:32724"}}
    (tmp_path / "mask.geojson").write_text(json.dumps(mask))
    scene = str(tmp_path / "scene.tif")
    points = pd.DataFrame({"image": scene, "x": xy[:, 0] + 0.5, "y": xy[:, 1] + 0.5, "class": "a"})
    folder = count_into(
        tmp_path / "counts",
        [scene],
        [80],
        points=points if is_detector else None,
        mask=[tmp_path / "mask.geojson"],
    )

    def recount(image):
        left, top = map(int, re.search(r"-x(\d+)-y(\d+)", image).groups())
        rgb = np.asarray(Image.open(folder / image))
        assert rgb.shape[1] == min(left, CONTEXT_PX) + 100 + CONTEXT_PX
        labelled = ((xy >= (left, top)) & (xy < (left + 100, top + 100))).all(axis=1).sum()
        assert (rgb[..., 2] == 255).sum() >= labelled
        return labelled

    assert audit_plan(folder, n=8, tile_px=100)["units"] == 16
    fill(folder, recount)
    found = audit_estimate(folder)
    assert found["low"] < 80 < found["high"]
    assert (found["total"] == 80) == is_detector
