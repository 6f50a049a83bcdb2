import subprocess
import sys

import numpy as np
import PIL.Image
import PIL.ImageOps
import pyproj
import pytest

from tests.imagery.rasters import UTM, noise, read_all, write_raster
from wildtally.errors import ImageError
from wildtally.imagery import photo
from wildtally.imagery.files import open_image, with_companions
from wildtally.imagery.geo import Window
from wildtally.imagery.image import ImageFiles
from wildtally.imagery.inventory import take_inventory

RGB = ("red", "green", "blue")


def saved(path, values, **options):
    PIL.Image.fromarray(values).save(path, **options)
    return ImageFiles(str(path))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_read_as_a_viewer_shows_it(tmp_path, orientation, suffix):
    exif = PIL.Image.Exif()
    exif[274] = orientation
    files = saved(tmp_path / f"a.{suffix}", noise(20, 30, 3), exif=exif)
    with PIL.Image.open(files.image) as stored:
        shown = PIL.ImageOps.exif_transpose(stored)
    facts, pixels = read_all(files.image)
    assert (facts.width, facts.height) == shown.size
    np.testing.assert_array_equal(pixels.values, shown)


@pytest.mark.parametrize(("mode", "suffix"), [("P", "png"), ("CMYK", "jpg"), ("RGB", "BMP")])
def test_other_colour_models_become_rgb(tmp_path, mode, suffix):
    path = tmp_path / f"île 1.{suffix}"
    PIL.Image.new("RGB", (8, 8), (204, 51, 0)).convert(mode).save(path)
    facts, pixels = read_all(path)
    assert facts.bands == RGB
    np.testing.assert_allclose(pixels.values[4, 4], (204, 51, 0), atol=3)


@pytest.mark.parametrize("bands", [1, 3])
def test_sixteen_bits_are_kept(tmp_path, bands):
    values = noise(10, 12, bands, "uint16") * 16
    path = write_raster(tmp_path / "a.png", values, crs=None)
    np.testing.assert_array_equal(read_all(path)[1].values, values)
    with open_image(ImageFiles(path)) as image:
        small = image.resized(6, 5).read(Window(0, 0, 6, 5)).values
    assert small.dtype == np.uint16
    assert small.mean() == pytest.approx(values.mean(), rel=0.03)


def test_grey_is_repeated_for_a_colour_model(tmp_path):
    values = noise(5, 6, 1)
    files = saved(tmp_path / "a.png", values[..., 0])
    assert read_all(files.image)[0].bands == ("grey",)
    np.testing.assert_array_equal(read_all(files.image, bands=RGB)[1].values, values.repeat(3, 2))


def test_true_colour_is_reordered_but_false_colour_is_as_declared(tmp_path):
    values = noise(5, 6, 3)
    path = saved(tmp_path / "a.png", values).image
    np.testing.assert_array_equal(read_all(path, declared=RGB[::-1])[1].values, values[..., ::-1])
    np.testing.assert_array_equal(
        read_all(path, declared=["nir", "red", "green"])[1].values, values
    )


def test_transparency_is_nodata(tmp_path):
    values = noise(6, 6, 4)
    values[:2, :, 3] = 0
    facts, pixels = read_all(saved(tmp_path / "a.png", values).image)
    assert facts.bands == RGB
    np.testing.assert_array_equal(pixels.valid, values[..., 3] > 0)


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_reduced_jpeg_keeps_its_extent_whatever_was_read_before(tmp_path, orientation):
    values = np.zeros((403, 611, 3), np.uint8)
    values[300:360, 500:560] = 255
    exif = PIL.Image.Exif()
    exif[274] = orientation
    with open_image(saved(tmp_path / "a.jpg", values, exif=exif)) as image:
        first = image.resized(50, 60).read(Window(0, 0, 50, 60)).values
        full = PIL.Image.fromarray(image.read(image.facts.extent).values)
        np.testing.assert_array_equal(
            image.resized(50, 60).read(Window(0, 0, 50, 60)).values, first
        )
    expected = np.asarray(full.resize((50, 60), PIL.Image.Resampling.BILINEAR), float)
    assert np.abs(first - expected).max() < 40


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_truncated_file_is_refused(tmp_path, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    saved(path, noise(200, 200, 3))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(ImageError, match=path.name):
        read_all(path)


def test_a_photo_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(photo, "MAX_PHOTO_PIXELS", 99)
    with pytest.raises(ImageError, match="limit of 99 pixels"):
        open_image(saved(tmp_path / "a.png", noise(10, 10, 3)))


@pytest.mark.parametrize(("suffix", "world"), [("jpg", "jgw"), ("png", "pgw"), ("tif", "tfw")])
def test_a_world_file_places_a_photo(tmp_path, suffix, world):
    files = saved(tmp_path / f"a.{suffix}", noise(10, 10, 3))
    (tmp_path / f"a.{world}").write_text("0.5\n0\n0\n-0.5\n500000.25\n3999999.75\n")
    assert read_all(files.image)[0].georeference is None
    (tmp_path / "a.prj").write_text(pyproj.CRS(UTM).to_wkt("WKT1_ESRI"))
    place = read_all(files.image)[0].georeference
    assert place.resolution_m == 0.5
    np.testing.assert_allclose(place.to_map(np.zeros((1, 2))), [[500_000, 4_000_000]], rtol=1e-12)


def test_counting_photos_loads_no_gis_library(tmp_path):
    files = saved(tmp_path / "a.jpg", noise(10, 10, 3))
    script = f"""
import sys
import wildtally.inference.scanner, wildtally.imagery.inventory
from wildtally.imagery.image import ImageFiles
from wildtally.imagery.files import open_image
image = open_image({files!r})
image.read(image.facts.extent)
assert not {{"rasterio", "shapely", "pyproj", "pyogrio", "pandas"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_folder_gives_its_images_and_nothing_else(tmp_path):
    for name in ["a/1.JPG", "b/1.tif", "a/._1.JPG", "a/Thumbs.db", ".cache/2.png", "a/1.csv"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    paths = [tmp_path / "a/1.JPG", tmp_path / "b/1.tif"]
    assert [one.path for one in take_inventory([str(tmp_path)]).imagery] == paths
    found = take_inventory([f"{tmp_path}/{{site}}/*"]).imagery
    assert [(one.path, one.names) for one in found] == [(p, {"site": p.parent.name}) for p in paths]


@pytest.mark.parametrize(("photo", "world"), [("a.JPG", "a.JGW"), ("a.png", "a.pgw")])
def test_a_photos_world_file_and_projection_are_part_of_it(tmp_path, photo, world):
    files = [tmp_path / name for name in (photo, world, "a.prj")]
    for file in files:
        file.touch()
    assert with_companions(files[0]) == files
