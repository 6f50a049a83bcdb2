import numpy as np
import pytest
import rasterio
import rasterio.shutil

from tests.imagery.rasters import ArrayImage, noise, read_all, write_raster
from wildtally.errors import ImageError
from wildtally.imagery import gdal, raster
from wildtally.imagery.files import open_image
from wildtally.imagery.geo import Window
from wildtally.imagery.image import ImageFiles
from wildtally.imagery.raster import open_raster

RGB = ("red", "green", "blue")
RGBN = (*RGB, "nir")
BGRN = ("blue", "green", "red", "nir")


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32"])
@pytest.mark.parametrize("tiled", [False, True])
def test_a_window_holds_the_files_values_and_is_invalid_outside(tmp_path, dtype, tiled):
    values = noise(40, 50, 5, dtype)
    with open_image(ImageFiles(write_raster(tmp_path / "a.TIF", values, tiled=tiled))) as image:
        pixels = image.read(Window(-2, 30, 10, 20))
        assert not image.read(Window(90, 90, 3, 3)).valid.any()
    assert pixels.values.dtype == dtype
    np.testing.assert_array_equal(pixels.values[pixels.valid], values[30:, :8].reshape(-1, 5))


def test_jpeg_2000_is_read(tmp_path):
    values = noise(40, 50, 2, "uint16")
    path = write_raster(tmp_path / "a.jp2", values, reversible=True, quality=100)
    np.testing.assert_array_equal(read_all(path)[1].values, values)


@pytest.mark.parametrize(
    ("dtype", "nodata", "value", "one_band_is_enough"),
    [
        ("uint8", 255, 255, False),
        ("uint16", 0, 0, False),
        ("int16", -9999, -9999, True),
        ("float32", None, np.nan, True),
        ("float32", np.nan, np.nan, True),
    ],
)
def test_nodata_is_masked_but_a_saturated_band_is_not(
    tmp_path, dtype, nodata, value, one_band_is_enough
):
    values = noise(1, 3, 3, dtype)
    values[0, 0] = values[0, 1, 0] = value
    _, pixels = read_all(write_raster(tmp_path / "a.tif", values, nodata=nodata))
    assert pixels.valid.tolist() == [[False, not one_band_is_enough, True]]
    assert not pixels.values[0, 0].any()


def test_an_internal_mask_is_honoured(tmp_path):
    path = write_raster(tmp_path / "a.tif", noise(8, 8, 3))
    with rasterio.open(path, "r+") as raster:
        raster.write_mask(np.eye(8, dtype=bool))
    np.testing.assert_array_equal(read_all(path)[1].valid, np.eye(8))


def test_a_palette_becomes_colours(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.array([[[0], [1]]], np.uint8))
    with rasterio.open(path, "r+") as raster:
        raster.write_colormap(1, {0: (1, 2, 3), 1: (4, 5, 6)})
    assert read_all(path)[1].values.tolist() == [[[1, 2, 3], [4, 5, 6]]]


@pytest.mark.parametrize("rows", [slice(0, 300), slice(0, 3)], ids=["wide", "transect"])
def test_true_alpha_is_a_mask_and_nir_tagged_alpha_is_data(tmp_path, rows):
    values = np.zeros((600, 600, 4), np.uint8)
    values[rows] = noise(600, 600, 4)[rows]
    facts, pixels = read_all(write_raster(tmp_path / "nir.tif", values))
    assert facts.bands == (*RGB, "band4")
    assert pixels.valid is None

    values[rows, :, 3] = 255
    facts, pixels = read_all(write_raster(tmp_path / "alpha.tif", values))
    assert facts.bands == RGB
    np.testing.assert_array_equal(pixels.valid, values[..., 3] == 255)
    with pytest.raises(ImageError, match=r"\[red, green, blue\].*\[red, green, blue, nir\]"):
        read_all(tmp_path / "alpha.tif", bands=RGBN, declared=RGBN)


@pytest.mark.parametrize("bands", [RGB, RGBN])
def test_an_empty_scene_suits_either_reading_of_alpha(tmp_path, bands):
    path = write_raster(tmp_path / "a.tif", np.zeros((9, 9, 4), np.uint8), nodata=0)
    assert not read_all(path, bands=bands)[1].valid.any()


def test_real_awkward_rasters(reference_data):
    folder = reference_data / "rasters"
    facts, pixels = read_all(folder / "nir-tagged-alpha/claremont_2018_0.tif", bands=RGBN)
    assert (facts.georeference.resolution_m, pixels.valid) == (0.6, None)
    assert pixels.values[..., 3].max() == 209
    assert (~read_all(folder / "nodata-255/OSBS_029.tif")[1].valid).sum() == 461
    facts, pixels = read_all(folder / "uint16/sample_geotiff.tif")
    assert (facts.bands, pixels.values.max()) == (("grey",), 6615)


@pytest.mark.parametrize(
    ("written", "asked", "order"),
    [
        ({}, {"bands": RGBN}, [0, 1, 2, 3]),
        ({}, {"bands": BGRN}, [2, 1, 0, 3]),
        ({}, {"declared": BGRN}, [0, 1, 2, 3]),
        ({}, {"declared": BGRN, "bands": RGBN}, [2, 1, 0, 3]),
        ({}, {"declared": BGRN[:3], "bands": (*BGRN[:3], "pan")}, [0, 1, 2, 3]),
        ({"names": ["Blue", "Green", "Red", "NIR"]}, {"declared": RGBN}, [2, 1, 0, 3]),
        ({"names": BGRN}, {"bands": (*RGB, "band4")}, [2, 1, 0, 3]),
        ({"names": BGRN}, {"bands": RGB}, [2, 1, 0]),
        ({"names": ["B2", "B3", "B4", "B8"]}, {"declared": BGRN}, [0, 1, 2, 3]),
        ({"tags": [*BGRN[:3], "undefined"]}, {"declared": RGBN}, [2, 1, 0, 3]),
        ({"photometric": "MINISBLACK"}, {"bands": BGRN}, [0, 1, 2, 3]),
    ],
)
def test_bands_come_in_the_order_asked_for(tmp_path, written, asked, order):
    values = noise(8, 8, 4)
    facts, pixels = read_all(write_raster(tmp_path / "a.tif", values, **written), **asked)
    assert facts.bands == asked.get("bands", asked.get("declared"))
    np.testing.assert_array_equal(pixels.values, values[..., order])


def test_the_wrong_bands_are_refused_by_name(tmp_path):
    path = write_raster(tmp_path / "a.tif", noise(8, 8, 4), names=[*RGB, "thermal"])
    with pytest.raises(ImageError, match=r"blue, thermal\], but \[red, green, blue, nir\]"):
        read_all(path, bands=RGBN, declared=RGBN)


def test_multispectral_bands_are_upsampled_bilinearly_to_where_the_pan_file_lies(tmp_path):
    easting = np.broadcast_to((np.arange(20, dtype="float32")[:, None] + 0.5) * 2, (20, 20, 4))
    colour = write_raster(tmp_path / "ms.tif", easting, transform=(2, 0, 500_000, 0, -2, 4e6))
    detail = noise(30, 90, 1, "uint16")
    pan = write_raster(tmp_path / "p.tif", detail, transform=(0.5, 0, 500_003, 0, -0.5, 4e6 - 5))
    facts, pixels = read_all(colour, pan=pan, declared=RGBN)
    assert (facts.bands, facts.georeference.resolution_m) == ((*RGBN, "pan"), 0.5)
    np.testing.assert_allclose(pixels.values[9, :70, 0], 3 + (np.arange(70) + 0.5) / 2, rtol=1e-6)
    np.testing.assert_array_equal(pixels.values[:, :74, 4:], detail[:, :74])
    assert pixels.valid[9].tolist() == [True] * 74 + [False] * 16


def test_a_pan_file_that_does_not_belong_is_refused(tmp_path):
    colour = write_raster(tmp_path / "ms.tif", noise(8, 8, 4))
    far = write_raster(tmp_path / "pan.tif", noise(8, 8, 1), transform=(1, 0, 6e5, 0, -1, 4e6))
    with pytest.raises(ImageError, match="do not overlap"):
        read_all(colour, pan=far)
    with pytest.raises(ImageError, match="wrong way round"):
        read_all(far, pan=colour)


@pytest.mark.parametrize(
    ("crs", "transform", "resolution_m"),
    [
        ("EPSG:4326", (2e-5, 0, 10, 0, -1e-5, 60), 1.115),
        ("EPSG:2229", (1, 0, 6.5e6, 0, -1, 1.8e6), 0.3048),
        ("EPSG:3857", (1, 0, 0, 0, -1, 8_399_738), 0.501),
        ("EPSG:32611+5703", (0.3, 0.4, 5e5, 0.4, -0.3, 4e6), 0.5),
        ('LOCAL_CS["site",UNIT["metre",1]]', (2, 0, 5, 0, -2, 5), 2),
    ],
)
def test_resolution_is_in_metres_on_the_ground(tmp_path, crs, transform, resolution_m):
    path = write_raster(tmp_path / "a.tif", noise(8, 8, 1), crs=crs, transform=transform)
    place = read_all(path)[0].georeference
    assert place.resolution_m == pytest.approx(resolution_m, rel=2e-3)
    xy = np.array([[1.5, 7.25]])
    np.testing.assert_allclose(place.to_pixels(place.to_map(xy)), xy, atol=1e-6)


def test_metres_labelled_as_degrees_are_refused(tmp_path):
    with pytest.raises(ImageError, match="impossible in its CRS"):
        read_all(write_raster(tmp_path / "a.tif", noise(8, 8, 1), crs="EPSG:4326"))


def test_a_vrt_reads_local_files_only(tmp_path):
    values, vrt = noise(8, 8, 3), tmp_path / "mosaic.vrt"
    rasterio.shutil.copy(write_raster(tmp_path / "a.tif", values), vrt, driver="VRT")
    np.testing.assert_array_equal(read_all(vrt)[1].values, values)
    text = vrt.read_text()
    for source, message in [("/vsimem/a.tif", "not a local file"), (vrt.name, "include itself")]:
        vrt.write_text(text.replace("a.tif", source))
        with pytest.raises(ImageError, match=message):
            read_all(vrt)


def test_wide_strips_are_spooled_and_tiles_are_not(tmp_path, monkeypatch):
    monkeypatch.setattr(gdal, "CACHE_BYTES", 1000)
    values = noise(20, 3000, 2, "uint16")
    for tiled in (False, True):
        path = write_raster(tmp_path / "a.tif", values, tiled=tiled, compress="deflate")
        with open_raster(path, expected_bands=2)[0] as image:
            assert isinstance(image, raster.SpooledStrips) != tiled
            pixels = image.read(Window(2500, 3, 99, 9))
        np.testing.assert_array_equal(pixels.values, values[3:12, 2500:2599])


def test_a_sweep_decodes_each_strip_once_though_the_spool_is_capped(monkeypatch):
    monkeypatch.setattr(raster, "_SLAB_BYTES", 1)
    monkeypatch.setattr(raster, "MAX_SPOOL_BYTES", 100 * 7 * 32)
    values = noise(203, 100, 3, "uint16")
    source, reference = (ArrayImage(values, values[..., 0] > 20) for _ in range(2))
    with raster.SpooledStrips(source, strip_rows=4) as image:
        for core in image.facts.extent.tiles(16, 16):
            got, expected = image.read(core.grown(3)), reference.read(core.grown(3))
            np.testing.assert_array_equal(got.values, expected.values)
            np.testing.assert_array_equal(got.valid_mask, expected.valid_mask)
    assert sum(window.height for window in source.reads) == 203


def test_an_overview_is_given_only_by_a_file_that_stores_one(tmp_path):
    values = noise(16, 24, 4, "uint16").repeat(16, axis=0).repeat(16, axis=1)
    values[:64] = 0
    path = write_raster(tmp_path / "a.tif", values, names=BGRN, nodata=0)
    with open_image(ImageFiles(path)) as image:
        assert image.overview(4) is None
    with rasterio.open(path, "r+") as raster:
        raster.build_overviews([2, 4])
    with open_image(ImageFiles(path), bands=RGB) as image:
        pixels = image.overview(8).read(Window(10, 4, 30, 20))
        assert image.overview(64) is None
    np.testing.assert_array_equal(pixels.values, values[::8, ::8, 2::-1][4:24, 10:40])
    assert pixels.valid.sum() == 30 * 16
