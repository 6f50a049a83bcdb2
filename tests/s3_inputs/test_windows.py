import logging
import os

import numpy as np
import PIL.Image
import pytest
import rasterio
import rasterio.shutil
from rasterio.crs import CRS

from tests.imagery.rasters import UTM, noise, read_all, write_raster
from tests.s3_inputs.conftest import asked, listed
from wildtally.errors import ImageError, StoreError
from wildtally.imagery.files import open_image
from wildtally.imagery.geo import Window
from wildtally.imagery.image import ImageFiles
from wildtally.storage.listing import snapshot

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
WORLD = "0.5\n0\n0\n-0.5\n500000.25\n3999999.75\n"
ODD = "île #1? a+b 100%25.tif"


@pytest.fixture
def scenes(tmp_path, mirror):
    """Images that would read otherwise without a sidecar, an inner mask or a part."""
    values = noise(300, 300, 3)
    write_raster(tmp_path / ODD, values, tiled=True)
    write_raster(tmp_path / "world.tif", values, crs=None)
    PIL.Image.fromarray(values).save(tmp_path / "photo.png")
    for name in ("world.tfw", "photo.PGW"):
        (tmp_path / name).write_text(WORLD)
    for name in ("world.prj", "photo.prj"):
        (tmp_path / name).write_text(CRS.from_string(UTM).to_wkt())
    write_raster(tmp_path / "aux.tif", values[..., :1])
    nodata = '<PAMRasterBand band="1"><NoDataValue>7</NoDataValue></PAMRasterBand>'
    (tmp_path / "aux.tif.aux.xml").write_text(f"<PAMDataset>{nodata}</PAMDataset>")
    for name, is_inside in [("inner.tif", True), ("outer.tif", False)]:
        path = write_raster(tmp_path / name, values, tiled=True)
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=is_inside), rasterio.open(path, "r+") as raster:
            raster.write_mask(values[..., 0] > 100)
    rasterio.shutil.copy(tmp_path / "outer.tif", vrt := tmp_path / "flat.vrt", driver="VRT")
    (tmp_path / "vrts").mkdir()
    (tmp_path / "vrts/nested.vrt").write_text(vrt.read_text().replace("outer.tif", "../flat.vrt"))
    rasterio.shutil.copy(tmp_path / "inner.tif", tmp_path / "inner.vrt", driver="VRT")
    mirror()
    return [ODD, "world.tif", "photo.png", "aux.tif", "inner.tif", "outer.tif", "vrts/nested.vrt"]


def assert_same(there, here):
    (facts, pixels), (own_facts, own_pixels) = read_all(there), read_all(here)
    assert facts == own_facts
    np.testing.assert_array_equal(pixels.values, own_pixels.values)
    np.testing.assert_array_equal(pixels.valid_mask, own_pixels.valid_mask)


@snapshot()
def test_small_images_take_one_request_for_each_file(s3, s3_proxy, tmp_path, scenes):
    s3_proxy.requests.clear()
    for name in scenes[:-1]:
        assert_same(s3 / name, tmp_path / name)
    assert len(asked(s3_proxy, ending=".tif")) + len(asked(s3_proxy, ending=".png")) == 6
    assert (len(listed(s3_proxy)), asked(s3_proxy, "HEAD")) == (1, [])


@snapshot()
def test_windows_match_the_disk_without_listings_or_guesses(
    s3, gdal_proxy, tmp_path, scenes, by_window
):
    assert_same(s3 / ODD, tmp_path / ODD)
    gdal_proxy.take()
    for name in scenes[1:]:
        assert_same(s3 / name, tmp_path / name)
    passed = gdal_proxy.take()
    assert len(passed.requests) - len(asked(passed)) == 1
    assert {path.rpartition("/")[2] for path in asked(passed)} <= {
        p.name for p in tmp_path.rglob("*")
    }


@snapshot()
def test_an_archived_scene_or_part_is_a_fault_of_that_image(s3, gdal_proxy, scenes, by_window):
    gdal_proxy.fail("archived", range(999), "outer.tif")
    for name in ("outer.tif", "flat.vrt"):
        with pytest.raises(ImageError, match=r"must be restored.*outer\.tif"):
            read_all(s3 / name)


@pytest.mark.parametrize("prefix", ["s3://", "/vsis3/"])
def test_a_local_vrt_may_draw_on_s3(s3, tmp_path, scenes, prefix):
    text = (tmp_path / "flat.vrt").read_text()
    (vrt := tmp_path / "far.vrt").write_text(text.replace("outer", f"{prefix}tests/{s3.key}/outer"))
    assert_same(vrt, tmp_path / "outer.tif")


def test_a_window_of_a_large_scene_fetches_a_small_part(s3, gdal_proxy, tmp_path, mirror):
    values = noise(2560, 2560, 3)
    write_raster(tmp_path / "a.tif", values, tiled=True)
    mirror()
    gdal_proxy.take()
    with open_image(ImageFiles(f"{s3}/a.tif")) as image:
        pixels = image.read(Window(1030, 1030, 400, 400))
    np.testing.assert_array_equal(pixels.values, values[1030:1430, 1030:1430])
    assert sum(gdal_proxy.take().reply_bytes) < values.nbytes / 10


@pytest.mark.parametrize("fault", ["refuses", "loses_reply", "cuts_short"])
def test_no_lost_request_changes_what_is_read(s3, gdal_proxy, tmp_path, scenes, by_window, fault):
    """An outage of four requests begins at each request in turn."""
    for name in ["world.tif", "aux.tif", "inner.tif", "inner.vrt", "vrts/nested.vrt"]:
        read_all(s3 / name)
        gdal_proxy.take()
        read_all(s3 / name)
        for start in range(len(gdal_proxy.take().requests)):
            gdal_proxy.fail(fault, range(start, start + 4))
            assert_same(s3 / name, tmp_path / name)
        gdal_proxy.fail(fault, ())


@pytest.mark.parametrize("ending", ["", ".tif", ".aux.xml"])
def test_a_lasting_outage_is_not_the_images_fault_and_shows_no_key(
    s3, gdal_proxy, tmp_path, scenes, by_window, monkeypatch, caplog, ending
):
    caplog.set_level(logging.DEBUG, "rasterio")
    read_all(s3 / "inner.tif")
    monkeypatch.setenv("WILDTALLY_PATIENCE_S", "0")
    gdal_proxy.fail("refuses", range(10**6), ending)
    with pytest.raises(StoreError) as failure:
        read_all(s3 / "aux.tif")
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in caplog.text + str(failure.value)
    gdal_proxy.fail("refuses", ())
    assert_same(s3 / "aux.tif", tmp_path / "aux.tif")


@pytest.mark.parametrize("is_large", [False, True])
def test_a_missing_or_damaged_object_is_the_images_fault(s3, tmp_path, scenes, request, is_large):
    if is_large:
        request.getfixturevalue("by_window")
    for name, source in [("cut.tif", ODD), ("cut.png", "photo.png")]:
        (s3 / name).write_bytes((tmp_path / source).read_bytes()[:100_000])
    for name in ("text.tif", "text.jpg", "text.vrt"):
        (s3 / name).write_bytes(b"not an image")
    (s3 / "empty.tif").write_bytes(b"")
    (s3 / "cut.tfw").write_bytes(WORLD.encode())
    (s3 / "cut.vrt").write_bytes((tmp_path / "inner.vrt").read_bytes().replace(b"inner.", b"cut."))
    (s3 / "outer.tif").unlink()
    damaged = ["cut.tif", "cut.vrt", "cut.png", "text.tif", "text.jpg", "text.vrt", "empty.tif"]
    for name in [*damaged, "none.tif", "flat.vrt", "inner.tif"]:
        with pytest.raises(ImageError, match=f"^{s3 / name}") as failure:
            read_all(s3 / name)
        assert "/wildtally-" not in str(failure.value)
        (s3 / "inner.tif").unlink()  # After the folder was listed.


def test_gdal_uses_the_endpoint_and_keys_of_a_profile(s3, tmp_path, scenes, by_window, monkeypatch):
    settings = {"endpoint_url": "AWS_ENDPOINT_URL", "region": "AWS_DEFAULT_REGION"}
    settings |= {name.lower(): name for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    lines = [f"{key} = {os.environ[variable]}" for key, variable in settings.items()]
    (tmp_path / "config").write_text("\n".join(["[profile survey]", *lines]))
    for variable in settings.values():
        monkeypatch.delenv(variable)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "survey")
    assert_same(s3 / ODD, tmp_path / ODD)
