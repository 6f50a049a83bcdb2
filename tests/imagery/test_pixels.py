import json

import numpy as np
import PIL.Image
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from tests.imagery.rasters import ArrayImage, noise, read_all, write_raster
from wildtally.errors import ImageError, WildtallyError
from wildtally.imagery import image as image_module
from wildtally.imagery.bands import is_water
from wildtally.imagery.geo import Window, reproject
from wildtally.imagery.image import Pixels, Scaling, interleaved
from wildtally.imagery.masks import area_mask, read_area
from wildtally.imagery.preview import to_rgb

sizes = st.integers(1, 90)


@given(sizes, sizes, st.integers(1, 6), st.sampled_from(["u1", "i2", "u2", "u4", "f4", "f8"]))
def test_bands_are_parted_and_joined_unchanged(height, width, bands, dtype):
    values = np.random.default_rng(0).integers(0, 256, (height, width + 2, bands)).astype(dtype)
    planes = Pixels(values[:, 1:-1]).planes()
    assert planes.flags.c_contiguous
    np.testing.assert_array_equal(planes, values[:, 1:-1].transpose(2, 0, 1), strict=True)
    np.testing.assert_array_equal(interleaved(planes), values[:, 1:-1], strict=True)


@given(sizes, sizes, st.integers(9, 40), st.sampled_from(["uint8", "float32"]))
def test_resized_pixels_do_not_depend_on_the_window(width, height, side, dtype):
    valid = np.ones((37, 45), bool)
    valid[5:15, 20:] = False
    view = ArrayImage(noise(37, 45, 2, dtype), valid).resized(width, height)
    whole = view.read(view.facts.extent)
    for window in view.facts.extent.tiles(side, side):
        part, pixels = window.within(view.facts.extent), view.read(window)
        np.testing.assert_array_equal(pixels.values, whole.values[part])
        np.testing.assert_array_equal(pixels.valid_mask, whole.valid_mask[part])


@given(sizes, sizes)
def test_rasters_are_resized_with_the_filter_that_photos_are(width, height):
    values = noise(37, 45, 1, "float32")
    expected = PIL.Image.fromarray(values[..., 0]).resize((width, height), PIL.Image.BILINEAR)
    resized = ArrayImage(values).resized(width, height).read(Window(0, 0, width, height))
    np.testing.assert_allclose(resized.values[..., 0], expected, atol=1e-2)


def test_nodata_does_not_darken_its_neighbours():
    image = ArrayImage(np.full((20, 20, 1), 255, np.uint8), np.tri(20, dtype=bool))
    pixels = image.resized(13, 13).read(Window(0, 0, 13, 13))
    assert set(pixels.values[pixels.valid].ravel()) == {255}


def test_a_thumbnail_is_read_in_pieces(monkeypatch):
    image = ArrayImage(noise(200, 200, 1))
    at_once = image.resized(20, 20).read(Window(0, 0, 20, 20))
    monkeypatch.setattr(image_module, "PIECE_PX", 40)
    image.reads.clear()
    in_pieces = image.resized(20, 20).read(Window(0, 0, 20, 20))
    np.testing.assert_array_equal(in_pieces.values, at_once.values)
    assert max(window.width for window in image.reads) <= 60


def test_scaling_ignores_nodata_and_survives_a_constant_band():
    values = noise(30, 20, 2, "float32")
    values[..., 1] = 7
    valid = values[..., 0] > 100
    values[~valid] = np.nan
    scaling = Scaling.measure([Pixels(values[:7], valid[:7]), Pixels(values[7:], valid[7:])])
    scaled = scaling.apply(Pixels(values, valid))
    np.testing.assert_allclose(scaled[valid].mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(scaled[valid].std(axis=0), (1, 0), atol=1e-5)
    assert not scaled[~valid].any()
    with pytest.raises(WildtallyError, match="nothing but nodata"):
        Scaling.measure([Pixels(values, np.zeros_like(valid))])


def test_the_sea_is_water_and_a_white_bird_on_land_is_not():
    values = np.full((60, 80, 2), (300, 900), np.uint16)
    values[:, :30] = (300, 50)
    values[20:28, 50:58] = (2000, 1500)
    water = is_water(values, ["green", "nir"], threshold=0)
    np.testing.assert_array_equal(water, values[..., 1] == 50)
    with pytest.raises(WildtallyError, match="green and nir"):
        is_water(values, ["green", "red"], threshold=0)


def test_a_preview_shows_true_colour_and_stretches_deep_values():
    values = noise(9, 9, 4)
    shown = to_rgb(Pixels(values), ("blue", "green", "red", "nir"))
    np.testing.assert_array_equal(shown, values[..., 2::-1])
    for bands in [("grey",), ("pan",), ("red", "green", "blue", "pan")]:
        deep = to_rgb(Pixels(values[..., : len(bands)] / 1000), bands)
        assert (deep.shape, deep.min(), deep.max()) == ((9, 9, 3), 0, 255)


def write_geojson(path, shape):
    path.write_text(json.dumps(shapely.geometry.mapping(shape)))
    return str(path)


def test_an_area_in_degrees_lands_on_its_pixels(tmp_path):
    facts, _ = read_all(write_raster(tmp_path / "a.tif", noise(40, 40, 1)))
    place = facts.georeference
    ring = shapely.box(4, 6, 30, 20) - shapely.box(10, 10, 12, 12)
    in_degrees = shapely.transform(
        ring, lambda xy: reproject(place.to_map(xy), source=place.crs, target="EPSG:4326")
    )
    area = read_area(write_geojson(tmp_path / "a.geojson", in_degrees), facts)
    expected = np.zeros((40, 40), bool)
    expected[6:20, 4:30], expected[10:12, 10:12] = True, False
    np.testing.assert_array_equal(area_mask(area, facts.extent), expected)
    halved = area_mask(area, Window(1, 2, 19, 38), scale=(0.5, 1))
    np.testing.assert_array_equal(halved, expected[2:, 2::2])


def test_a_photos_area_is_in_pixels_and_must_be_polygons_on_it(tmp_path):
    facts = ArrayImage(noise(40, 40, 1)).facts
    bow_tie = shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])
    assert read_area(write_geojson(tmp_path / "a.geojson", bow_tie), facts).area == 50
    with pytest.raises(ImageError, match="covers no pixel"):
        read_area(write_geojson(tmp_path / "b.geojson", shapely.box(-38, -54, -37, -53)), facts)
    with pytest.raises(ImageError, match="no polygons"):
        read_area(write_geojson(tmp_path / "c.geojson", shapely.Point(1, 1)), facts)


def test_an_edge_that_two_areas_share_holds_no_pixels():
    area = shapely.box(0, 0, 4, 4) & (shapely.box(2, 0, 4, 4) | shapely.box(-2, 0, 0, 4))
    assert area_mask(area, Window(0, 0, 4, 4)).sum() == 8


@given(st.integers(5, 90), st.integers(5, 90), st.integers(3, 20))
def test_sharp_resampling_does_not_depend_on_the_window_or_wrap_around(width, height, side):
    values = np.where(noise(37, 45, 1) > 125, 255, 0).astype(np.uint8)
    view = ArrayImage(values).resized(width, height, sharp=True)
    whole = view.read(view.facts.extent).values
    exact = ArrayImage(values.astype(np.float32)).resized(width, height, sharp=True)
    np.testing.assert_allclose(whole, exact.read(view.facts.extent).values.clip(0, 255), atol=0.51)
    for window in list(view.facts.extent.tiles(side, side))[::7]:
        np.testing.assert_array_equal(
            view.read(window).values, whole[window.within(view.facts.extent)]
        )


def test_sharp_resampling_keeps_the_peak_of_a_small_animal_wherever_it_falls():
    across = np.exp(-(((np.arange(400) + 5) % 10 - 5) ** 2) / 2)
    image = ArrayImage(np.outer(across, across)[..., None].astype(np.float32))

    def faintest(sharp):
        values = image.resized(412, 412, sharp=sharp).read(Window(5, 5, 402, 402)).values
        return np.sort(values.ravel())[-(39**2)]

    assert faintest(sharp=False) < 0.75 < faintest(sharp=True)
