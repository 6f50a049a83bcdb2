import io

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from tests.imagery.rasters import ArrayImage, noise, read_all, write_raster
from wildtally.imagery import collars
from wildtally.imagery.collars import WithoutCollar
from wildtally.imagery.geo import Window


def turned(degrees, fill, dtype="uint8", side=200):
    """A scene that was warped to north, and where its ground is."""
    ground = np.array(PIL.Image.new("L", (side, side), 1).rotate(degrees, expand=True)) > 0
    values = (60 + noise(*ground.shape, 3) // 3).astype(dtype)
    values[~ground] = fill
    return values, ground


def surveyed(values):
    image = WithoutCollar(ArrayImage(values))
    return image.read(image.facts.extent).valid_mask


@pytest.mark.parametrize("degrees", [3, 20, 45])
@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("uint8", 0), ("uint8", 255), ("uint16", 0), ("uint16", 2047), ("float32", -9999)],
)
def test_a_collar_is_nodata_and_its_ground_is_not(degrees, dtype, fill):
    values, ground = turned(degrees, fill, dtype)
    assert (surveyed(values) != ground).sum() < 0.001 * ground.sum()


@pytest.mark.parametrize("fill", [0, 255])
@pytest.mark.parametrize("quality", [60, 90])
def test_a_compressed_collar_is_found_with_its_fringe(fill, quality):
    values, ground = turned(25, fill)
    PIL.Image.fromarray(values).save(file := io.BytesIO(), "JPEG", quality=quality)
    found = surveyed(np.array(PIL.Image.open(file)))
    assert (found & ~ground).sum() < 0.02 * ground.sum()
    assert (ground & ~found).sum() < 0.002 * ground.sum()


def test_a_white_animal_is_no_part_of_a_white_collar():
    values, _ = turned(20, 255)
    values[110:140, 110:140] = 255
    assert surveyed(values)[110:140, 110:140].all()


@pytest.mark.parametrize(("level", "relief"), [(255, 10), (250, 35), (0, 8)])
def test_snow_and_shadow_that_fade_into_the_sensors_limit_are_ground(level, relief):
    random = np.random.default_rng(0)
    slopes = ndimage.gaussian_filter(random.normal(size=(300, 300, 1)), (30, 30, 0))
    values = level + relief * slopes / slopes.std() + random.normal(0, 2, (300, 300, 3))
    assert surveyed(values.clip(0, 255).astype(np.uint8)).all()


@pytest.mark.parametrize(("background", "animal"), [(0, 200), (255, 30)])
def test_the_plain_background_of_scattered_animals_is_ground(background, animal):
    values = np.full((200, 200, 3), background, np.uint8)
    for row, col in np.random.default_rng(0).integers(10, 185, (20, 2)):
        values[row : row + 5, col : col + 5] = animal
    assert surveyed(values).all()


@given(st.integers(20, 150), st.booleans())
def test_a_collar_does_not_depend_on_the_windows_that_are_read(side, is_large):
    values, _ = turned(20, 255)
    whole = surveyed(values)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(collars, "_SMALL_PX", 0 if is_large else 10**6)
        image = WithoutCollar(ArrayImage(values))
        for window in list(image.facts.extent.tiles(side, side))[::3]:
            part = whole[window.within(image.facts.extent)]
            np.testing.assert_array_equal(image.read(window).valid_mask, part)


def test_a_scene_with_no_collar_is_read_once():
    source = ArrayImage(noise(100, 100, 3))
    WithoutCollar(source).read(Window(0, 0, 100, 100))
    assert source.reads == [Window(0, 0, 100, 100)]


def test_only_a_scene_on_the_map_has_a_collar(tmp_path):
    values, ground = turned(20, 0)
    for crs, share in [("EPSG:32721", ground.mean()), (None, 1)]:
        path = write_raster(tmp_path / "a.tif", values, crs=crs)
        found = read_all(path, without_collar=True)[1].valid_mask
        assert found.mean() == pytest.approx(share, abs=0.001)
