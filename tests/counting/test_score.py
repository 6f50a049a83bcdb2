import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
from pyproj import CRS

from wildtally.counting.score import score
from wildtally.counting.writers import geopackage_writer
from wildtally.errors import WildtallyError
from wildtally.imagery.geo import Georeference
from wildtally.inference.peaks import Detections

UTM = {"type": "name", "properties": {"name": "EPSG:32724"}}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_file(name, text=""):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
        return name

    return write_file


@pytest.mark.parametrize(
    ("animal", "column", "expected"),
    [
        ("Otolith", None, {"rmse": 3.40, "mae": 2.60, "r2": 0.92}),
        (
            "Seal",
            "Predictions Step 1 Model",
            {"rmse": 23.46, "mae": 10.47, "total_predicted": 2372},
        ),
        ("Seal", "Predictions Step 2 Model", {"rmse": 19.03, "mae": 8.14, "total_predicted": 2986}),
    ],
)
def test_the_papers_figures_are_reproduced(reference_data, animal, column, expected):
    path = reference_data / f"seal-otolith-counts/Labels_and_predictions_{animal}_test_set.csv"
    metrics = score(path, path, predicted_column=column)
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=0.005, rel=3e-4)


def test_two_columns_of_predictions_need_a_choice(write):
    path = write("t.csv", "Filename,Label,Prediction A,Prediction B\na.jpg,1,2,4\n")
    with pytest.raises(WildtallyError, match=r"'prediction_a', 'prediction_b'.*predicted_column"):
        score(path, path)
    with pytest.raises(WildtallyError, match="no column 'C'"):
        score(path, path, predicted_column="C")
    assert score(path, path, predicted_column="Prediction B")["mae"] == 3


def test_counts_join_although_their_paths_start_from_different_places(write):
    north, south = write("study/north/1.jpg"), write("study/south/1.jpg")
    truth = write("study/images.csv", "image,count\nnorth/1.jpg,4\nsouth/1.jpg,0\nsouth/2.jpg,\n")
    counts = write("out/counts.csv", f"image,count,status\n{south},1,ok\n{north},4,ok\nx.jpg,9,ok")
    metrics = score(truth, counts)
    assert (metrics["mae"], metrics["total_predicted"]) == (0.5, 5)


def test_unverified_counts_are_no_truth(write):
    truth = write("t.csv", "image,count,verified\na,90,false\na,4,\nb,70,false\n")
    assert score(truth, write("p.csv", "image,count\na,5\nb,1\n"))["mae"] == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,ok\nb,,failed", "not a count of zero"),
        ("a,1,ok\nb,0,failed", "not a count of zero"),
        ("a,1,ok", "not a count of zero"),
        ("c,1,ok", "no image in common"),
        ("a,1,ok\nb,1,ok\nb,2,ok", "row 4: image 'b' stands twice"),
    ],
)
def test_failed_missing_or_repeated_images_are_refused(write, rows, message):
    truth = write("t.csv", "image,count\na,1\nb,0\n")
    with pytest.raises(WildtallyError, match=message):
        score(truth, write("p.csv", f"image,count,status\n{rows}"))


def test_a_table_of_boxes_counts_its_rows(write):
    boxes = write("t.csv", "image,xmin,ymin,xmax,ymax,label\na,0,0,5,5,cow\na,9,9,12,12,pup\n")
    assert score(boxes, write("p.csv", "image,count\na,3\n"))["total_bias"] == 0.5


def test_points_are_matched_within_their_image_and_ranked_by_score(write):
    truth = write("t.csv", "image,x,y\na,10,10\na,30,30\nb,50,50\n")
    found = write("p.csv", "image,x,y,score\na,11,10,.9\na,50,50,.8\na,30,31,.7\nc,9,9,.6\n")
    metrics = score(truth, found, radius="2 px")
    expected = {"precision": 2 / 4, "recall": 2 / 3, "f1": 4 / 7, "ap": (1 + 2 / 3) / 3, "mae": 1}
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)
    assert score(truth, write("none.csv", "image,x,y\n"), radius="2 px")["f1"] == 0


def test_detections_do_not_hide_an_image_that_failed(write):
    truth = write("t.csv", "image,x,y\na,10,10\nb,50,50\n")
    found = write("out/detections.csv", "image,x,y,score\na,10,10,.9\n")
    write("out/counts.csv", "image,count,status\na,1,ok\nb,0,ok\n")
    assert score(truth, found, radius="2 px")["recall"] == 0.5
    write("out/counts.csv", "image,count,status\na,1,ok\nb,,failed\n")
    with pytest.raises(WildtallyError, match="not a count of zero"):
        score(truth, found, radius="2 px")


def test_metres_come_from_the_scene_for_a_table_against_a_table_or_a_map(write):
    grid = {"crs": "EPSG:32724", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4e6)}
    with rasterio.open("a.tif", "w", width=40, height=40, count=1, dtype="uint8", **grid) as scene:
        scene.write(np.ones((1, 40, 40), np.uint8))
    point = {"type": "Point", "coordinates": [500_005, 4e6 - 5], "crs": UTM}
    found = write("out/found.csv", "image,x,y\na.tif,13,10\n")
    for truth in (write("t/t.csv", "image,x,y\na,10,10"), write("t.geojson", json.dumps(point))):
        assert score(truth, found, radius="1.6 m")["f1"] == 1
        assert score(truth, found, radius="1.4 m")["f1"] == 0
    with pytest.raises(WildtallyError, match="radius in metres"):
        score("t.geojson", found, radius="3 px")


def test_several_observers_are_not_one_truth(write):
    path = write("t.csv", "image,x,y,observer\na,1,1,ana\na,1,1,ben\n")
    with pytest.raises(WildtallyError, match="several observers"):
        score(path, path, radius="2 px")


def test_our_own_geopackage_scores_against_a_map(write):
    grid = Georeference(CRS("EPSG:32724").to_wkt(), (0.5, 0, 500_000, 0, -0.5, 4e6), 0.5)
    found = Detections(np.array([[10.0, 10], [30, 30]]), np.float32([0.6, 0.9]), np.zeros(2, int))
    with geopackage_writer(Path("detections.gpkg")) as add:
        add("a.tif", grid, found, ["bird"])
    point = {"type": "Point", "coordinates": [500_005, 4e6 - 5], "crs": UTM}
    metrics = score(write("t.geojson", json.dumps(point)), "detections.gpkg", radius="1 m")
    assert [metrics[key] for key in ("recall", "ap", "total_bias")] == [1, 0.5, 1]


def test_maps_that_name_different_images_are_compared_by_place(write):
    for image, west_m, xy in [
        ("mosaic", 500_000, [[30.0, 10], [50, 30]]),
        ("tile", 500_010, [[10.0, 10]]),
        ("elsewhere", 600_000, [[10.0, 10]]),
    ]:
        grid = Georeference(CRS("EPSG:32724").to_wkt(), (0.5, 0, west_m, 0, -0.5, 4e6), 0.5)
        found = Detections(np.array(xy), np.ones(len(xy), np.float32), np.zeros(len(xy), int))
        with geopackage_writer(Path(f"{image}.gpkg")) as add:
            add(f"{image}.tif", grid, found, ["bird"])
    metrics = score("mosaic.gpkg", "tile.gpkg", radius="1 m")
    assert [metrics[key] for key in ("precision", "recall", "total_bias")] == [1, 0.5, -0.5]
    assert score("mosaic.gpkg", "tile.gpkg")["total_bias"] == -0.5
    with pytest.raises(WildtallyError, match="km from"):
        score("mosaic.gpkg", "elsewhere.gpkg", radius="1 m")


def test_counts_with_a_footprint_are_not_taken_for_points(write):
    truth = write("t.csv", "image,truth,geometry\na,7,POINT (1 2)\n")
    assert score(truth, write("p.csv", "image,count\na,7\n"))["mae"] == 0
