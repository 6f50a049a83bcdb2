import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import pyogrio.raw
import pytest
import rasterio
import shapely

from wildtally import count
from wildtally.errors import WildtallyError


@pytest.fixture
def seals(tiny_model):
    return tiny_model("seals")[1].folder


@pytest.fixture
def photos(tiny_model, tmp_path):
    study = tiny_model("seals")[0].study
    return Path(shutil.copytree(Path(study.images).parent / "new-survey", tmp_path / "photos"))


@pytest.fixture
def birds(tiny_model):
    return tiny_model("albatrosses")[1].folder


@pytest.fixture
def scene(tiny_model, tmp_path):
    """The table of a new survey's one scene."""
    study = tiny_model("albatrosses")[0].study
    shutil.copytree(Path(study.images).parent / "new-survey", tmp_path / "survey")
    return tmp_path / "survey" / "scenes.csv"


def counts(folder):
    table = pd.read_csv(folder / "counts.csv")
    return table.set_index(table["image"].map(lambda image: Path(image).name))


def test_a_corrupt_photo_costs_only_itself(seals, photos, tmp_path):
    count(seals, photos, out=tmp_path / "before")
    damaged = photos / "new_0003.jpg"
    damaged.write_bytes(damaged.read_bytes()[:900])
    summary = count(seals, photos, out=tmp_path / "after")

    before, after = counts(tmp_path / "before"), counts(tmp_path / "after")
    assert after.loc[damaged.name, "status"] == "failed"
    assert np.isnan(after.loc[damaged.name, "count"])
    others = before["count"].drop(damaged.name)
    assert after["count"].dropna().tolist() == pytest.approx(others.tolist(), abs=2e-4)
    assert (summary["complete"], summary["failed"]) == (False, 1)
    assert summary["total"] == pytest.approx(others.sum(), abs=1e-2)


def test_nothing_counted_is_no_total_and_not_zero(seals, tmp_path):
    (tmp_path / "empty.jpg").touch()
    assert count(seals, tmp_path / "empty.jpg", out=tmp_path / "out")["total"] is None


def test_a_photo_is_counted_as_its_exif_turns_it(seals, photos, tmp_path):
    upright = PIL.Image.open(photos / "new_0002.jpg")
    upright.save(tmp_path / "upright.png")
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90).save(tmp_path / "turned.png", exif=exif)
    count(seals, tmp_path / "*.png", out=tmp_path / "out")
    assert counts(tmp_path / "out")["count"].nunique() == 1


def test_a_photo_that_is_named_twice_counts_once(seals, photos, tmp_path):
    assert count(seals, [photos, photos / "new_0001.jpg"], out=tmp_path / "out")["images"] == 12


def test_heat_maps_among_the_photos_are_not_counted_next_time(seals, photos):
    first = count(seals, photos, out=photos / "results", heat_maps=True)
    assert len(list(photos.glob("results/heat-maps/*.jpg"))) == 12
    assert count(seals, photos, out=photos / "results")["total"] == first["total"]


def test_someone_elses_counts_are_never_overwritten(seals, photos):
    (photos / "counts.csv").write_text("image,count\nnew_0001.jpg,3\n")
    with pytest.raises(WildtallyError, match="would be overwritten"):
        count(seals, photos, out=photos)
    assert (photos / "counts.csv").read_text().endswith(",3\n")


def test_an_interrupted_count_leaves_the_earlier_results_whole(
    seals, photos, tmp_path, monkeypatch
):
    count(seals, photos, out=tmp_path / "out")
    before = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("wildtally.counting.count.write_table", full_disk)
    with pytest.raises(OSError, match="No space"):
        count(seals, photos / "new_0001.jpg", out=tmp_path / "out")
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_detections_lie_on_the_birds_in_pixels_and_on_the_map(birds, scene, tiny_model, tmp_path):
    summary = count(birds, scene, out=tmp_path / "out", heat_maps=True)
    table = pd.read_csv(tmp_path / "out" / "detections.csv")
    _, _, layer, _ = pyogrio.raw.read(tmp_path / "out" / "detections.gpkg", layer="detections")
    on_map = shapely.get_coordinates(shapely.from_wkb(layer))
    assert len(table) == len(on_map) == summary["total"]
    with rasterio.open(next(scene.parent.rglob("*_pan.tif"))) as pan:
        assert np.column_stack(pan.xy(table["y"], table["x"], offset="ul")) == pytest.approx(
            on_map, abs=0.01
        )
        assert summary["surveyed_m2"] == pytest.approx(
            (pan.read_masks(1) > 0).sum() * pan.res[0] ** 2, rel=0.03
        )
    truth = Path(tiny_model("albatrosses")[0].study.images).with_name("new-survey-truth.gpkg")
    true = shapely.multipoints(shapely.from_wkb(pyogrio.raw.read(truth)[2]))
    assert (shapely.distance(shapely.points(on_map), true) < 1.5).mean() > 0.6
    with rasterio.open(next(tmp_path.glob("out/heat-maps/*.tif"))) as heat:
        assert heat.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"


def test_an_empty_scene_gives_zero(birds, scene, tmp_path):
    for path in scene.parent.rglob("*.tif"):
        with rasterio.open(path, "r+") as raster:
            values = raster.read()
            raster.write(np.median(values, (1, 2), keepdims=True).astype(values.dtype) + 0 * values)
    summary = count(birds, scene, out=tmp_path / "out")
    assert (summary["total"], summary["complete"]) == (0, True)
    assert pd.read_csv(tmp_path / "out" / "detections.csv").empty


def test_a_scene_on_a_local_grid_is_counted_without_longitudes(birds, scene, tmp_path):
    expected = count(birds, scene, out=tmp_path / "out")["total"]
    for path in scene.parent.rglob("*.tif"):
        with rasterio.open(path, "r+") as raster:
            raster.crs = rasterio.CRS.from_wkt('LOCAL_CS["site grid",UNIT["metre",1]]')
    assert count(birds, scene, out=tmp_path / "out")["total"] == expected
    assert pd.read_csv(tmp_path / "out" / "detections.csv")["longitude"].isna().all()


def test_the_wrong_bands_are_refused_by_name(birds, photos, tmp_path):
    summary = count(birds, photos / "new_0001.jpg", out=tmp_path / "out")
    assert "nir" in summary["failures"][0]["note"]


def test_counting_photos_imports_no_training_or_tracking_library(seals, photos, tmp_path):
    script = (
        "import json, sys, wildtally, wildtally.inference.runtimes as runtimes;"
        "runtimes.has_gpu = lambda: False;"
        "wildtally.count(*sys.argv[1:3], out=sys.argv[3]); print(json.dumps(list(sys.modules)))"
    )
    command = [sys.executable, "-c", script, seals, photos, tmp_path / "out"]
    imported = set(json.loads(subprocess.check_output(command)))
    assert not imported & {"torch", "timm", "mlflow", "kfp", "rasterio", "openvino_telemetry"}
