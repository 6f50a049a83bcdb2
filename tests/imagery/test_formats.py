"""Every picture in a file is read, or the file fails."""

import io

import numpy as np
import PIL.Image
import pytest
import rasterio

from wildtally.errors import ImageError
from wildtally.imagery.files import open_image
from wildtally.imagery.image import ImageFiles

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def picture(seed=0, side=96):
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 12, 1), np.uint8).repeat(3, 2)
    return PIL.Image.fromarray(coarse).resize((side, side), PIL.Image.Resampling.BICUBIC)


def pixels(path):
    with open_image(ImageFiles(str(path))) as image:
        return image.read(image.facts.extent).values


def jpeg():
    picture().save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()


@pytest.mark.parametrize("suffix", ["jfif", "jpe", "avif", "gif", "ppm", "tga", "j2k"])
def test_what_pillow_writes_is_read(tmp_path, suffix):
    picture().save(path := tmp_path / f"a.{suffix}")
    assert abs(pixels(path) - np.asarray(picture(), float)).mean() < 3


@pytest.mark.parametrize(("suffix", "driver"), [("ntf", "NITF"), ("img", "HFA")])
def test_what_gdal_writes_is_read(tmp_path, suffix, driver):
    with rasterio.open(
        path := tmp_path / f"a.{suffix}", "w", driver, 96, 96, 3, dtype="uint8"
    ) as f:
        f.write(np.asarray(picture()).transpose(2, 0, 1))
    np.testing.assert_array_equal(pixels(path), picture())


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp", "mpo"])
@pytest.mark.parametrize("side", [96, 48])
def test_a_file_of_several_pictures_fails(tmp_path, suffix, side):
    second = picture(1, side if suffix == "tif" else 96)
    picture().save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=[second])
    with pytest.raises(ImageError, match="save each as a file of its own"):
        pixels(path)


@pytest.mark.parametrize("suffix", ["tif", "mpo"])
def test_a_preview_is_no_further_picture(tmp_path, suffix):
    picture().save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=[picture(0, 24)])
    assert pixels(path).shape == (96, 96, 3)


@pytest.mark.parametrize(
    "damaged",
    [
        lambda sound: sound[:1500] + bytes(512) + sound[2012:],
        lambda sound: sound[:1500] + sound[2012:],
        lambda sound: sound[:1500] + sound[1000:],
        lambda sound: sound[:1500] + b"\xff\xd9",
        lambda sound: sound[:1500].ljust(len(sound), b"\0"),
    ],
    ids=["zeroed", "lost", "repeated", "closed early", "never filled"],
)
def test_a_jpeg_that_is_damaged_inside_fails(tmp_path, damaged):
    (path := tmp_path / "a.jpg").write_bytes(damaged(jpeg()))
    with pytest.raises(ImageError, match="sound copy"):
        pixels(path)


def test_a_tiff_whose_jpeg_tile_ends_early_fails(tmp_path):
    picture().save(path := tmp_path / "a.tif", compression="jpeg", quality=95)
    assert pixels(path).shape == (96, 96, 3)
    path.write_bytes((sound := path.read_bytes())[:1500] + b"\xff\xd9" + sound[1502:])
    with pytest.raises(ImageError, match="Corrupt JPEG"):
        pixels(path)


@pytest.mark.parametrize(
    "odd",
    [
        lambda sound: sound,
        lambda sound: sound + b"a phone's film" * 99,
        lambda sound: sound[:-2] + bytes(12) + sound[-2:],
        lambda sound: sound[:-2] + bytes(5000) + sound[-2:],
        lambda sound: sound.replace(b"\xff\xdb", bytes(40) + b"\xff\xdb", 1),
        lambda sound: sound.replace(b"JFIF\0\1", b"JFIF\0\2"),
    ],
    ids=["plain", "trailer", "spare bytes", "padded", "gap in the header", "unknown version"],
)
def test_a_sound_jpeg_has_pillows_pixels_whatever_its_camera_added(tmp_path, odd):
    (path := tmp_path / "a.jpg").write_bytes(odd(jpeg()))
    np.testing.assert_array_equal(pixels(path), PIL.Image.open(io.BytesIO(jpeg())))
