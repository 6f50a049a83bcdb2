from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Transformer
from scipy.spatial import KDTree

from tests.imagery.rasters import (
    HALF_METRE,
    UTM,
    camera_model,
    control_points,
    noise,
    write_raster,
    write_unrectified,
)
from wildtally import audit_plan, count, export
from wildtally.counting.count import gather_images
from wildtally.counting.overlaps import find_overlaps
from wildtally.imagery.files import open_image

SIDE = 200


def scene(folder, name, col=0, row=0, *, nodata_px=0):
    values = noise(SIDE, SIDE, 1)
    values[:, SIDE - nodata_px :] = 0
    transform = np.add(HALF_METRE, (0, 0, col / 2, 0, 0, -row / 2))
    return write_raster(folder / f"{name}.tif", values, transform=transform, nodata=0)


def own_areas(images, **columns):
    overlaps = find_overlaps(gather_images(images).images.assign(**columns), open_image)
    frame = shapely.box(0, 0, SIDE, SIDE)
    return [overlaps[row].own_area if row in overlaps else frame for row in range(len(images))]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 250), st.integers(0, 250)), min_size=2, max_size=4))
def test_all_ground_has_exactly_one_owner(tmp_path_factory, corners):
    folder = tmp_path_factory.mktemp("scenes")
    areas = own_areas([scene(folder, n, *corner) for n, corner in enumerate(corners)], survey="1")
    owned = [
        shapely.transform(a, lambda xy, c=c: xy + c) for a, c in zip(areas, corners, strict=True)
    ]
    covered = shapely.union_all([shapely.box(x, y, x + SIDE, y + SIDE) for x, y in corners])
    assert shapely.union_all(owned).area == pytest.approx(covered.area, rel=1e-3)
    assert all((one & other).area < 1 for one, other in combinations(owned, 2))


def test_the_seam_keeps_away_from_the_edges_whatever_the_order(tmp_path):
    images = [scene(tmp_path, "a"), scene(tmp_path, "b", 100)]
    for west, east in (own_areas(images), own_areas(images[::-1])[::-1]):
        assert west.contains(shapely.Point(167, 100))
        assert east.contains(shapely.Point(169 - 100, 100))
        assert not west.contains(shapely.Point(169, 100))


def test_the_same_frame_twice_is_two_visits_unless_the_survey_is_named(tmp_path):
    images = [scene(tmp_path, "2016"), scene(tmp_path, "2020", 2)]
    overlaps = find_overlaps(gather_images(images).images, open_image)
    assert all("two visits (20" in overlaps[row].refusal for row in (0, 1))
    owned = sum(area.area for area in own_areas(images, survey="1"))
    assert owned == pytest.approx(SIDE * (SIDE + 2), rel=1e-3)


def test_nodata_in_one_scene_is_left_to_the_other(tmp_path):
    _, east = own_areas([scene(tmp_path, "a", nodata_px=90), scene(tmp_path, "b", 100)])
    assert east.bounds == pytest.approx((10, 0, SIDE, SIDE), abs=0.02)


@pytest.mark.parametrize(("col", "columns"), [(SIDE, {}), (50, {"survey": ["am", "pm"]})])
def test_neighbours_and_other_surveys_cede_nothing(tmp_path, col, columns):
    areas = own_areas([scene(tmp_path, "a"), scene(tmp_path, "b", col)], **columns)
    assert [area.area for area in areas] == [SIDE**2] * 2


def test_the_finer_scene_keeps_the_ground_also_across_two_systems(tmp_path):
    west, north = Transformer.from_crs(UTM, "EPSG:32722").transform(499_950, 4_000_050)
    transform = (1, 0, west, 0, -1, north)
    coarse = write_raster(
        tmp_path / "a.tif", noise(SIDE, SIDE, 1), crs="EPSG:32722", transform=transform
    )
    coarse_m2, fine_px = (area.area for area in own_areas([coarse, scene(tmp_path, "b")]))
    assert fine_px == pytest.approx((SIDE - 64) ** 2, rel=0.1)
    assert coarse_m2 + fine_px / 4 == pytest.approx(SIDE**2, rel=2e-3)


@pytest.fixture
def island(tiny_model, tmp_path):
    """A detector, and the table of an island that is cut into scenes at given pan columns."""
    task, bundle = tiny_model("albatrosses")
    sources = sorted(Path(task.study.images).parent.glob("new-survey/scenes/*.tif"))

    def cut(*spans):
        rows = [[tmp_path / f"{a}-{b}-{source.name}" for source in sources] for a, b in spans]
        for (start, stop), paths in zip(spans, rows, strict=True):
            for source, path, step in zip(sources, paths, (4, 1), strict=True):
                with rasterio.open(source) as whole:
                    values = whole.read()[..., start // step : stop // step].transpose(1, 2, 0)
                    moved = np.add(
                        whole.transform[:6], (0, 0, start // step * whole.res[0], 0, 0, 0)
                    )
                    write_raster(path, values, crs=whole.crs, transform=moved, nodata=whole.nodata)
        pd.DataFrame(rows, columns=["image", "pan"]).to_csv(tmp_path / "scenes.csv")
        return tmp_path / "scenes.csv"

    return bundle.folder, cut


def test_overlapping_scenes_count_their_shared_birds_once(island, tmp_path):
    model, cut = island
    whole = count(model, cut((0, 320)), out=tmp_path / "whole")
    parts = count(model, cut((0, 224), (96, 320)), out=tmp_path / "parts")
    assert whole["total"] > 20
    assert parts["total"] == pytest.approx(whole["total"], abs=1)
    assert parts["surveyed_m2"] == pytest.approx(whole["surveyed_m2"], rel=0.005)
    one, other = (
        pd.read_csv(tmp_path / name / "detections.csv")[["map_x", "map_y"]]
        for name in ("whole", "parts")
    )
    assert (KDTree(one).query(other)[0] < 0.5).mean() > 0.97
    again = count(model, tmp_path / "parts/counts.csv", out=tmp_path / "parts")
    assert again["total"] == parts["total"]


def test_a_scene_within_another_adds_nothing_and_says_why(island, tmp_path):
    model, cut = island
    summary = count(model, cut((0, 320), (96, 224)), out=tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/counts.csv")["count"].tolist() == [summary["total"], 0]
    assert "100% of its ground is counted in other scenes" in summary["warnings"][0]["note"]
    assert audit_plan(tmp_path / "out", n=10, tile_px=128)["units"] == 9
    assert export(tmp_path / "out", format="dotdotgoose")["points"] == summary["total"]


def refusals(images, **columns):
    overlaps = find_overlaps(gather_images(images).images.assign(**columns), open_image)
    return [overlaps[row].refusal if row in overlaps else "" for row in range(len(images))]


@pytest.mark.parametrize(
    ("one", "other", "are_visits"),
    [
        ("2023/north", "2024/north", True),
        ("2023-24/a", "2024-25/b", True),
        ("island_20241103", "island_20241120", True),
        ("spring/a", "autumn/a", True),
        ("Visit 1/a", "Visit 2/a", True),
        ("2024/west", "2024/east", False),
        ("flight1/ortho", "flight2/ortho", False),
        ("20241103_r1c1", "20241103_r1c2", False),
        ("tile_1000_2000", "tile_2000_2000", False),
    ],
)
def test_overlapping_scenes_of_other_dates_or_seasons_are_refused(tmp_path, one, other, are_visits):
    for name in (one, other):
        (tmp_path / name).parent.mkdir(exist_ok=True)
    images = [scene(tmp_path, one), scene(tmp_path, other, 120)]
    assert ["two visits" in text for text in refusals(images)] == [are_visits] * 2
    for told in ({"survey": "1"}, {"survey": ["1", "2"]}, {"season": ["a", "b"]}):
        assert not any(refusals(images, **told))
    assert not any(refusals([images[0], scene(tmp_path, other, SIDE)]))


def test_dates_in_tags_tell_visits_apart_within_a_named_season(tmp_path):
    images = [scene(tmp_path, "a"), scene(tmp_path, "b", 120), scene(tmp_path, "c", 900)]
    for day, path in enumerate(images, start=1):
        with rasterio.open(path, "r+") as raster:
            raster.update_tags(TIFFTAG_DATETIME=f"2024:11:0{day} 10:00:00")
    found = refusals(images, season="2024")
    assert ["2024-11-01 and 2024-11-02" in text for text in found] == [True, True, False]


def test_one_frame_twice_is_refused_unless_it_is_one_picture_or_two_padded_strips(tmp_path):
    def pair(one, other):
        return [
            write_raster(tmp_path / "a.tif", one, nodata=0),
            write_raster(tmp_path / "b.tif", other, nodata=0, compress="deflate"),
        ]

    first, second = noise(SIDE, SIDE, 1), noise(SIDE, SIDE, 1, seed=1)
    assert all("same frame" in text for text in refusals(pair(first, second)))
    assert not any(refusals(copies := pair(first, first)))
    assert sum(area.area for area in own_areas(copies)) == pytest.approx(SIDE**2, rel=1e-3)
    first[:, 110:] = second[:, :90] = 0
    assert not any(refusals(pair(first, second)))


def test_scenes_on_control_points_share_out_their_ground(tmp_path):
    images = [
        write_unrectified(
            tmp_path / f"{c}.tif", noise(SIDE, SIDE, 1), **control_points(SIDE, col=c)
        )
        for c in (0, 100)
    ]
    assert sum(area.area for area in own_areas(images)) == pytest.approx(SIDE * 300, rel=1e-3)


@pytest.mark.parametrize(("col", "overlap"), [(100, True), (SIDE, False), (900, False)])
def test_roughly_placed_scenes_are_refused_only_where_they_overlap(tmp_path, col, overlap):
    values = noise(SIDE, SIDE, 1)
    by_rpcs = [
        write_unrectified(tmp_path / f"r{c}.tif", values, **camera_model(SIDE, col=c))
        for c in (0, col)
    ]
    assert ["too roughly" in text for text in refusals(by_rpcs, survey="1")] == [overlap] * 2
    grid = rasterio.Affine(*np.add(HALF_METRE, (0, 0, col / 2, 0, 0, 0)))
    no_crs = write_unrectified(tmp_path / "bare.tif", values, transform=grid)
    found = refusals([scene(tmp_path, "a"), no_crs])
    assert ["has no CRS" in text for text in found] == [False, overlap]


def test_pictures_on_a_grid_that_software_made_up_do_not_overlap(tmp_path):
    grid = rasterio.Affine(1, 0, 0, 0, -1, SIDE)
    images = [
        write_unrectified(tmp_path / f"{n}.tif", noise(SIDE, SIDE, 1, seed=n), transform=grid)
        for n in (0, 1)
    ]
    assert not any(refusals(images))
