"""Labels must land on the animal, and a radius be in true metres, whatever the scene is like."""

import numpy as np
import pyogrio.raw
import pytest
import shapely
from pyproj import Geod, Transformer

from tests.imagery.rasters import UTM, write_raster
from wildtally.imagery import raster
from wildtally.imagery.raster import SpooledStrips

ANIMAL = (12.5, 30.5)
SCENES = {
    "projected": (UTM, (0.5, 0, 500_000, 0, -0.5, 4_000_000)),
    "degrees": ("EPSG:4326", (1e-5, 0, 10, 0, -5e-6, 60)),
    "feet": ("EPSG:2229", (2, 0, 6.5e6, 0, -2, 1.8e6)),
    "compound": ("EPSG:32611+5703", (0.5, 0, 5e5, 0, -0.5, 4e6)),
    "rotated": ("EPSG:32611", (0.3, 0.4, 5e5, 0.4, -0.3, 4e6)),
}
VRT_TILE = """<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>
<SrcRect xOff="0" yOff="0" xSize="20" ySize="40"/>
<DstRect xOff="{col}" yOff="0" xSize="20" ySize="40"/></SimpleSource>"""


def ground(width=40, dtype="uint8"):
    return np.random.default_rng(0).integers(1, 9, (40, width, 1)).astype(dtype)


def write_points(path, xy, crs):
    wkb = shapely.to_wkb(shapely.points(xy))
    pyogrio.raw.write(path, wkb, [], [], geometry_type="Point", crs=crs)


def in_degrees(scene, x, y):
    crs, (a, b, c, d, e, f) = SCENES[scene]
    to_degrees = Transformer.from_crs(crs.partition("+")[0], "EPSG:4326", always_xy=True)
    return to_degrees.transform(a * x + b * y + c, d * x + e * y + f)


def labelled(survey, image, *overrides):
    settings = ["labels='{observer}.shp'", "match_radius=1.5 m", *overrides]
    return survey.validate(f"image\n{image}", *settings, points="")


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize(("apart_m", "animals"), [(1.4, 1), (1.6, 2)])
def test_labels_in_degrees_land_on_their_pixel_and_merge_in_metres(survey, scene, apart_m, animals):
    crs, transform = SCENES[scene]
    write_raster(survey.folder / "scene.tif", ground(), crs=crs, transform=transform)
    first = in_degrees(scene, *ANIMAL)
    second = Geod(ellps="WGS84").fwd(*first, 60, apart_m)[:2]
    write_points(survey.folder / "ana.shp", [first], "EPSG:4326")
    write_points(survey.folder / "ben.shp", [second], "EPSG:4326")
    dataset = labelled(survey, "scene.tif").dataset
    assert tuple(dataset.clicks[["x", "y"]].iloc[0]) == pytest.approx(ANIMAL, abs=0.01)
    assert dataset.images["count"].tolist() == [animals]


def test_a_shapefile_with_no_prj_needs_its_crs_named(survey):
    write_raster(survey.folder / "scene.tif", ground())
    write_points(survey.folder / "ana.shp", [(500_006.25, 3_999_984.75)], UTM)
    (survey.folder / "ana.prj").unlink()
    assert "does not state its coordinate system" in labelled(survey, "scene.tif").errors[0]
    named = labelled(survey, "scene.tif", f"labels={{path: ana.shp, crs: '{UTM}'}}")
    assert tuple(named.dataset.truth[["x", "y"]].iloc[0]) == ANIMAL


def test_a_mosaic_is_the_same_picture_as_its_tiles_joined_and_follows_them(survey):
    write_raster(survey.folder / "whole.tif", ground())
    write_raster(survey.folder / "west.tif", ground()[:, :20])
    write_raster(survey.folder / "east.tif", ground()[:, 20:])
    tiles = VRT_TILE.format(name="west.tif", col=0) + VRT_TILE.format(name="east.tif", col=20)
    survey.write(
        "mosaic.vrt",
        f'<VRTDataset rasterXSize="40" rasterYSize="40"><SRS>{UTM}</SRS>'
        "<GeoTransform>500000, 0.5, 0, 4000000, 0, -0.5</GeoTransform>"
        f'<VRTRasterBand dataType="Byte" band="1">{tiles}</VRTRasterBand></VRTDataset>',
    )
    write_points(survey.folder / "ana.shp", [in_degrees("projected", 32.5, 3.5)], "EPSG:4326")
    mosaic, whole = (labelled(survey, name).dataset for name in ("mosaic.vrt", "whole.tif"))
    assert tuple(mosaic.truth[["x", "y"]].iloc[0]) == pytest.approx((32.5, 3.5))
    assert mosaic.digest == whole.digest
    write_raster(survey.folder / "east.tif", ground()[:, :20])
    assert labelled(survey, "mosaic.vrt").dataset.digest != whole.digest


def test_wide_strips_and_nan_pixels_do_not_hide_a_copy(survey, monkeypatch):
    monkeypatch.setattr(raster.gdal, "CACHE_BYTES", 1000)
    values = ground(3000, "float32")
    values[:5] = np.nan
    striped = write_raster(survey.folder / "striped.tif", values, compress="deflate")
    write_raster(survey.folder / "tiled.tif", values, tiled=True)
    with raster.open_raster(striped, expected_bands=1)[0] as image:
        assert isinstance(image, SpooledStrips)
    table = "image,count,split\nstriped.tif,1,train\ntiled.tif,1,test"
    assert "is the same picture as" in survey.validate(table).errors[0]


def test_a_scene_that_is_cut_short_is_an_error(survey):
    path = survey.folder / "scene.tif"
    write_raster(path, ground(3000))
    path.write_bytes(path.read_bytes()[:-500])
    (error,) = survey.validate("image,count\nscene.tif,1").errors
    assert "row 2" in error
    assert "truncated" in error


def test_a_folder_of_mixed_photos_is_labelled_by_name(survey):
    survey.photos("île 1/A.JPG", "île 2/A.JPG")
    survey.photos("île 2/b.PNG", mode="P")
    survey.photos("île 2/c.jpeg", mode="CMYK")
    survey.photos("île 2/e.png", mode="L")
    for junk in ("._A.JPG", "Thumbs.db"):
        survey.write(f"île 1/{junk}", "junk")
    points = "image,x,y\n" + "".join(
        f"{name},{n},1\n"
        for count, name in enumerate(["île 1\\a.jpg", "île 2/A.JPG", "b.PNG", "c", "e.png"], 1)
        for n in range(count)
    )
    dataset = survey.dataset("", "images=île */*", "bands=[red, green, blue]", points=points)
    assert dataset.images["count"].tolist() == [1, 2, 3, 4, 5]
    assert not dataset.warnings
