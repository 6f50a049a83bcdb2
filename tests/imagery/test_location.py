import numpy as np
import PIL.Image
import pytest
import rasterio

from tests.imagery.rasters import (
    HALF_METRE,
    camera_model,
    control_points,
    noise,
    read_all,
    write_raster,
    write_unrectified,
)
from wildtally.errors import ImageError
from wildtally.imagery.location import tagged_dates

AUX = """<PAMDataset>
<SRS>EPSG:32721</SRS><GeoTransform>5e5, 0.5, 0, 4e6, 0, -0.5</GeoTransform>
</PAMDataset>"""


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_an_aux_xml_alone_places_an_image(tmp_path, suffix):
    PIL.Image.fromarray(noise(20, 30, 3)).save(path := tmp_path / f"a.{suffix}")
    (tmp_path / f"a.{suffix}.aux.xml").write_text(AUX)
    place = read_all(path)[0].georeference
    assert (place.transform, place.resolution_m) == (HALF_METRE, 0.5)


def test_an_aux_xml_of_statistics_places_nothing(tmp_path):
    PIL.Image.fromarray(noise(20, 30, 3)).save(path := tmp_path / "a.png")
    (tmp_path / "a.png.aux.xml").write_text('<PAMDataset><PAMRasterBand band="1"/></PAMDataset>')
    facts = read_all(path)[0]
    assert (facts.georeference, facts.rough_place) == (None, None)


def test_control_points_on_a_grid_are_that_grid(tmp_path):
    path = write_unrectified(tmp_path / "a.tif", noise(100, 100, 1), **control_points(100))
    np.testing.assert_allclose(read_all(path)[0].georeference.transform, HALF_METRE, atol=1e-6)


@pytest.mark.parametrize(
    ("placing", "pixel_m"), [(control_points(100, bend_m=6), 0.515), (camera_model(100), 1.11)]
)
def test_a_rough_place_gives_the_size_of_pixels_and_no_coordinates(tmp_path, placing, pixel_m):
    facts = read_all(write_unrectified(tmp_path / "a.tif", noise(100, 100, 1), **placing))[0]
    assert facts.georeference is None
    assert facts.pixel_m == pytest.approx((pixel_m, pixel_m), rel=0.04)


def test_control_points_in_a_line_are_refused(tmp_path):
    placing = control_points(100)
    del placing["gcps"][2:]
    with pytest.raises(ImageError, match="do not fix its place"):
        read_all(write_unrectified(tmp_path / "a.tif", noise(100, 100, 1), **placing))


@pytest.mark.parametrize("latitude", [0, -51, 65, 78])
def test_a_pixel_in_degrees_is_narrower_by_the_cosine_of_its_latitude(tmp_path, latitude):
    grid = {"crs": "EPSG:4326", "transform": (1e-5, 0, 10, 0, -1e-5, latitude)}
    facts = read_all(write_raster(tmp_path / "a.tif", noise(8, 8, 1), **grid))[0]
    expected = (1.113 * np.cos(np.radians(latitude)), 1.113)
    assert facts.pixel_m == pytest.approx(expected, rel=0.01)
    assert facts.resized(4, 8).pixel_m == pytest.approx((2 * expected[0], 1.113), rel=0.01)


def test_the_day_of_acquisition_outranks_the_day_of_processing(tmp_path):
    path = write_raster(tmp_path / "a.tif", noise(8, 8, 1))
    assert not tagged_dates(path)
    for tag, text, day in [
        ("TIFFTAG_DATETIME", "2025:02:01 10:00:00", "2025-02-01"),
        ("ACQUISITION_DATE", "2024-12-30T09:00:00Z", "2024-12-30"),
    ]:
        with rasterio.open(path, "r+") as raster:
            raster.update_tags(**{tag: text})
        assert tagged_dates(path) == {day}
