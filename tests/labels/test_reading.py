import json

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import CRS, Transformer

from wildtally.errors import WildtallyError
from wildtally.imagery.files import open_image
from wildtally.imagery.geo import Georeference
from wildtally.imagery.image import ImageFacts, ImageFiles
from wildtally.labels.points import LabelledImage, read_labels
from wildtally.study.settings import LabelSource

UTM, WEST, NORTH = "EPSG:32724", 500_000, 4_000_000


def photo(path, **place):
    return LabelledImage(str(path), ImageFacts(100, 80, ("grey",), "uint8", None), **place)


def scene(name, east_m=0, **place):
    """50 m square, with half-metre pixels."""
    grid = Georeference(CRS(UTM).to_wkt(), (0.5, 0, WEST + east_m, 0, -0.5, NORTH), 0.5)
    return LabelledImage(f"/{name}", ImageFacts(100, 100, ("pan",), "uint8", grid), **place)


def at(east_m, south_m=10):
    return shapely.Point(WEST + east_m, NORTH - south_m)


def write_vectors(path, shapes, *, crs=UTM, **fields):
    kind = shapes[0].geom_type if shapes else "Point"
    values = [np.array(column) for column in fields.values()]
    wkb = shapely.to_wkb(np.array(shapes, object))
    pyogrio.raw.write(path, wkb, values, list(fields), geometry_type=kind, crs=crs)
    return path


def read(path, images, **settings):
    return read_labels([LabelSource(path=str(path), **settings)], images)


def rows(frame, *columns):
    return [tuple(row) for row in frame[list(columns or frame.columns)].to_numpy()]


@pytest.fixture
def table(tmp_path):
    def write(text, name="points.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def test_boxes_become_points_with_a_size_and_a_class(table):
    header = ("image", "xmin", "ymin", "xmax", "ymax", "class")
    labels = read(table("a.jpg,10,20,14,29,pup\n"), [photo("/a.jpg")], header=header)
    assert rows(labels.points) == [("/a.jpg", 12, 24.5, "", "pup", 6)]


@pytest.mark.parametrize(
    "name", ["south/1.jpg", r"C:\old\south\1.JPG", "south/1", "../south/1.jpg"]
)
def test_an_image_is_found_by_the_end_of_its_path(table, name):
    images = [photo("/x/north/1.jpg"), photo("/x/south/1.jpg")]
    assert rows(read(table(f"image,x,y\n{name},1,2"), images).points, "image") == [
        (images[1].image,)
    ]


def test_a_name_that_fits_two_images_needs_its_site(table):
    images = [photo("/north/1.jpg", site="NA"), photo("/south/1.jpg", site="007")]
    with pytest.raises(WildtallyError, match="could be /north"):
        read(table("image,x,y\n1.jpg,1,2"), images)
    labels = read(table("image,x,y,site\n1.jpg,1,2,007"), images)
    assert rows(labels.points, "image") == [("/south/1.jpg",)]


def test_a_namesake_outside_the_study_does_not_lend_its_points(table, tmp_path):
    ours = table("", "north/1.jpg")
    table("", "1.jpg")
    labels = read(table("image,x,y\nnorth/1.jpg,1,1\nsouth/1.jpg,2,2\n1.jpg,3,3"), [photo(ours)])
    assert rows(labels.points, "x") == [(1,)]


def test_unknown_images_and_outside_points_are_reported_by_row(table):
    labels = read(table("image,x,y\na,100,80\nb,1,1\na,101,1"), [photo("/a.jpg")])
    assert len(labels.points) == 1
    assert labels.points["x"].max() < 100
    assert "points.csv, row 3: 'b'" in labels.warnings[0]
    assert "points.csv, row 4: (101, 1)" in labels.warnings[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,x,y\nc,1,1", "no label lies on any image"),
        ("image,x,y\na,1,", "row 2: y"),
        ("image,x,y\na,1,1\n,2,2", "row 3: the image is blank"),
        ("image,x,y,observer\na,1,1,ana\nb,1,1,Ana", "spell it one way"),
        ("x,y\n1,1", "which image"),
        ("image,x,y\na,.1,.2\na,.3,.4\nb,.5,.6", "not fractions"),
        ("image,xmin,ymin,xmax,ymax\na,30,30,5,5", "give corners"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(table, text, message):
    with pytest.raises(WildtallyError, match=message):
        read(table(text), [photo("/a.jpg"), photo("/b.jpg")])


def test_an_empty_file_of_its_own_means_surveyed_and_no_file_means_unlabelled(table, tmp_path):
    table("x,y\n1,1", "a.csv")
    table("x,y\n", "b.csv")
    labels = read(tmp_path / "{image}.csv", [photo(f"/{name}.jpg", site="s") for name in "abc"])
    assert rows(labels.looked) == [("/a.jpg", ""), ("/b.jpg", "")]


def test_rows_give_a_vote_on_the_marked_images_of_their_site(table):
    images = [photo(f"/{name}.jpg", site="north") for name in "abc"] + [photo("/d.jpg", site="s")]
    labels = read(table("image,x,y,observer\na,1,1,ana\nb,1,1,ben\nd,,,ben"), images)
    voters = labels.looked.groupby("image")["observer"].agg(list).to_dict()
    assert voters == {"/a.jpg": ["ana", "ben"], "/b.jpg": ["ana", "ben"], "/d.jpg": ["ben"]}


def test_observers_who_shared_the_images_out_are_warned_of_the_majority(table):
    images = [photo(f"/{name}.jpg", site="north") for name in "abc"]
    labels = read(table("image,x,y,observer\na,1,1,ana\nb,1,1,ben\nc,1,1,cy"), images)
    assert "ground_truth: union" in labels.warnings[0]


def test_a_file_for_a_site_gives_a_vote_on_all_of_it_and_no_file_gives_none(tmp_path):
    images = [scene("a", 0, site="BI"), scene("b", 50, site="BI"), scene("c", 900, site="AP")]
    write_vectors(tmp_path / "BI_ana.shp", [at(10)])
    write_vectors(tmp_path / "BI_ben.shp", [])
    write_vectors(tmp_path / "AP_ben.shp", [at(910)])
    labels = read(tmp_path / "{site}_{observer}.*", images)
    voters = labels.looked.groupby("image")["observer"].agg(list).to_dict()
    assert voters == {"/a": ["ana", "ben"], "/b": ["ana", "ben"], "/c": ["ben"]}


@pytest.mark.parametrize("suffix", ["shp", "geojson", "gpkg"])
@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857"])
def test_polygons_in_any_crs_land_on_the_same_pixel(tmp_path, suffix, crs):
    transform = Transformer.from_crs(UTM, crs, always_xy=True).transform
    square = shapely.transform(at(10, 20).buffer(2).envelope, transform, interleaved=False)
    labels = read(write_vectors(tmp_path / f"a.{suffix}", [square], crs=crs), [scene("a")])
    assert rows(labels.points, "x", "y", "size_px") == [pytest.approx((20, 40, 8), abs=0.02)]


def test_a_point_lands_on_every_scene_that_covers_it_but_on_one_side_of_a_border(tmp_path):
    path = write_vectors(tmp_path / "a.gpkg", [shapely.MultiPoint([at(50), at(90), at(500)])])
    labels = read(path, [scene("a"), scene("b", 50), scene("c", 80)])
    assert rows(labels.points, "image", "x") == [("/b", 0), ("/b", 80), ("/c", 20)]
    assert "a.gpkg, row 1" in labels.warnings[0]


def test_points_that_could_be_of_two_seasons_must_say_which(tmp_path):
    images = [scene("old", site="BI", season="2020"), scene("new", site="BI", season="2021")]
    path = write_vectors(tmp_path / "a.shp", [at(10)])
    with pytest.raises(WildtallyError, match="seasons 2020, 2021"):
        read(path, images)
    labels = read(path, images, season="2021", site="BI", observer="ana")
    assert rows(labels.looked) == [("/new", "ana")]
    dated = write_vectors(tmp_path / "b.shp", [at(10)], Season=[2020.0])
    assert rows(read(dated, images).points, "image") == [("/old",)]


def test_a_file_with_no_crs_needs_one_named(tmp_path):
    shapefile = write_vectors(tmp_path / "a.shp", [at(10)])
    shapefile.with_suffix(".prj").unlink()
    geojson = tmp_path / "a.geojson"
    geojson.write_text(json.dumps(at(10).__geo_interface__))
    for path in (shapefile, geojson):
        with pytest.raises(WildtallyError, match="crs:"):
            read(path, [scene("a")])
        assert rows(read(path, [scene("a")], crs=UTM).points, "x", "y") == [(20, 20)]


def test_map_labels_need_a_georeferenced_image_and_a_readable_file(tmp_path, table):
    with pytest.raises(WildtallyError, match="no image is georeferenced"):
        read(write_vectors(tmp_path / "a.shp", [at(10)]), [photo("/a.jpg")])
    with pytest.raises(WildtallyError, match="cannot read"):
        read(table("{", "b.geojson"), [scene("a")])
    with pytest.raises(WildtallyError, match="no label file"):
        read(tmp_path / "*.gpkg", [scene("a")])


def test_real_trees_are_in_the_same_place_in_pixels_and_on_the_map(reference_data):
    trees, images = reference_data / "trees", []
    for path in sorted((trees / "images").glob("claremont_2020_1*.tif")):
        with open_image(ImageFiles(str(path))) as image:
            images.append(LabelledImage(str(path), image.facts))
    in_pixels = read(trees / "csv/claremont_2020_10.csv", images[1:2]).points
    on_map = read(trees / "json/claremont_2020_10.json", images).points
    on_map = on_map[on_map["image"] == images[1].image]
    assert np.abs(in_pixels[["x", "y"]].to_numpy() - on_map[["x", "y"]].to_numpy()).max() <= 1


def test_an_accent_matches_however_it_is_composed(table):
    assert len(read(table("image,x,y\nI\u0302le.jpg,1,1"), [photo("/Île.jpg")]).points) == 1


def test_a_file_whose_points_all_miss_does_not_make_its_image_empty(table, tmp_path):
    table("x,y\n1,1", "a.csv")
    table("x,y\n900,900", "b.csv")
    labels = read(tmp_path / "{image}.csv", [photo("/a.jpg"), photo("/b.jpg")])
    assert rows(labels.looked) == [("/a.jpg", "")]


def test_detections_are_read_beside_a_layer_of_drift(tmp_path):
    path = tmp_path / "detections.gpkg"
    for layer, shape in [("detections", at(5)), ("drift", at(20).buffer(3))]:
        wkb = shapely.to_wkb([shape])
        pyogrio.raw.write(path, wkb, [], [], layer=layer, geometry_type=shape.geom_type, crs=UTM)
    assert rows(read(path, [scene("a.tif")]).points, "x", "y") == [(10, 20)]


def test_overlapping_tiles_with_a_file_each_do_not_share_their_points(tmp_path):
    write_vectors(tmp_path / "a.gpkg", [at(10), at(45)])
    write_vectors(tmp_path / "b.gpkg", [at(45.5), at(80)])
    labels = read(tmp_path / "*.gpkg", [scene("a.tif"), scene("b.tif", 40)])
    assert rows(labels.points, "x") == [(20,), (90,), (11,), (80,)]
