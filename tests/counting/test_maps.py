import numpy as np
import pyogrio.raw
import pyproj
import pytest
import rasterio
import shapely

from wildtally.counting import writers
from wildtally.counting.writers import geopackage_writer
from wildtally.imagery.geo import Georeference, Window
from wildtally.imagery.image import ImageFacts
from wildtally.inference.detection import probability_writer
from wildtally.inference.peaks import Detections

UTM = Georeference(pyproj.CRS(32721).to_wkt(), (0.5, 0, 500_000, 0, -0.5, 4_000_000), 0.5)
DEGREES = Georeference(pyproj.CRS(4326).to_wkt(), (1e-5, 0, -57.0001, 0, -1e-5, -54), 0.9)
ONE = Detections(np.array([[10.0, 20.0]]), np.array([0.75], np.float32), np.array([1]))


@pytest.mark.parametrize("batch", [1, 1000])
def test_scenes_gather_in_the_first_ones_crs(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(writers, "_BATCH_POINTS", batch)
    with geopackage_writer(tmp_path / "a.gpkg") as write:
        write("île.tif", UTM, ONE, ["bull", "cow"])
        write("empty.tif", UTM, Detections.joined([]), ["bull", "cow"])
        write("a longer name.tif", DEGREES, ONE, ["bull", "cow"])
    facts, _, shapes, fields = pyogrio.raw.read(tmp_path / "a.gpkg")
    assert facts["crs"] == "EPSG:32721"
    assert dict(zip(facts["fields"], map(list, fields), strict=True)) == {
        "image": ["île.tif", "a longer name.tif"],
        "x": [10, 10],
        "y": [20, 20],
        "score": [0.75, 0.75],
        "class": ["cow", "cow"],
    }
    first, second = shapely.from_wkb(shapes)
    assert (first.x, first.y, second.x) == pytest.approx((500_005, 3_999_990, 500_000), abs=0.01)


def test_a_geopackage_is_whole_or_absent_and_may_be_empty(tmp_path):
    path = tmp_path / "a.gpkg"

    def interrupted():
        with geopackage_writer(path) as write:
            write("a.tif", UTM, ONE[np.zeros(60_000, int)], ["bull", "cow"])
            raise KeyboardInterrupt

    with geopackage_writer(path):
        pass
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert not list(tmp_path.iterdir())
    with geopackage_writer(path) as write:
        write("a.tif", UTM, Detections.joined([]), [])
    assert pyogrio.read_info(path)["features"] == 0


@pytest.mark.parametrize("place", [UTM, None])
def test_the_probability_map_is_a_cog_that_lies_on_its_scene(tmp_path, place):
    path, facts = tmp_path / "a.tif", ImageFacts(202, 100, ("grey",), "uint8", place)
    with probability_writer(path, facts, scale=0.5, output_stride=2) as on_map:
        on_map(Window(48, 5, 3, 2), np.full((2, 3), 0.25, np.float32))
    assert list(tmp_path.iterdir()) == [path]
    with rasterio.open(path) as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert raster.shape == (25, 51)
        assert raster.read(1, masked=True).compressed().tolist() == [0.25] * 6
        if place:
            assert raster.transform[:6] == (2, 0, 500_000, 0, -2, 4_000_000)
