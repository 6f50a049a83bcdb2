import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import pyogrio.raw
import pytest
import shapely

import wildtally
from tests.flights.flying import RESOLUTION_M, Flight, markers_in, untagged
from tests.flights.models import MarkerRuntime, write_model
from wildtally.counting.count import count
from wildtally.errors import WildtallyError
from wildtally.labels.points import read_labels
from wildtally.storage.ownership import is_as_written
from wildtally.study.settings import LabelSource

MARKERS = 40


@pytest.fixture(scope="module")
def flight():
    return Flight.over(markers=MARKERS)


@pytest.fixture
def counted(tmp_path, monkeypatch):
    """Counts `photos` into `out`."""
    monkeypatch.setattr("wildtally.counting.count.load_runtime", MarkerRuntime)

    def run(task="detection", inputs=tmp_path / "photos", learnt_m=None, **options):
        shutil.rmtree(tmp_path / "model", ignore_errors=True)
        model = write_model(tmp_path / "model", task, resolution_m=learnt_m)
        return count(model, inputs, out=tmp_path / "out", **options)

    return run


def layer(folder, name):
    _, _, shapes, _ = pyogrio.raw.read(folder / "out" / "detections.gpkg", layer=name)
    return shapely.from_wkb(shapes)


@pytest.mark.parametrize("task", ["detection", "regression"])
@pytest.mark.parametrize("retag", [untagged, lambda _, tags: tags], ids=["untagged", "tagged"])
def test_the_total_has_each_animal_once(task, retag, flight, counted, tmp_path):
    flight.save(tmp_path / "photos", retag)
    summary, table = counted(task), pd.read_csv(tmp_path / "out" / "counts.csv")
    plain = counted(task, overlap="none")
    # A rule that adds up red pixels is itself a little off.
    assert summary["total"] == pytest.approx(MARKERS, rel=0 if task == "detection" else 0.08)
    assert summary["complete"]
    assert summary["total"] == pytest.approx(table["distinct"].sum())
    assert summary["sum_over_images"] == pytest.approx(table["count"].sum())
    assert plain["total"] == summary["sum_over_images"] > 3 * MARKERS


def test_with_gps_the_map_has_each_animal_and_each_photo(flight, counted, tmp_path):
    flight.save(tmp_path / "photos")
    summary = counted()
    points = shapely.get_coordinates(layer(tmp_path, "detections"))
    assert len(points) == MARKERS
    assert np.linalg.norm(points[:, None] - flight.markers, axis=2).min(axis=0).max() < 0.3
    footprints = layer(tmp_path, "photos")
    assert len(footprints) == len(flight.photos)
    assert summary["surveyed_m2"] == pytest.approx(shapely.union_all(footprints).area, rel=1e-3)
    sightings = pd.read_csv(tmp_path / "out" / "detections.csv")
    assert (len(sightings), sightings["distinct"].sum()) == (summary["sum_over_images"], MARKERS)
    assert sightings["latitude"].between(53, 54).all()
    assert "There is no gap" in (tmp_path / "out" / "report.html").read_text()


def test_a_gap_in_the_coverage_is_shown(counted, tmp_path):
    paths = Flight.over(680, 520, forward=0.25, side=0.25).save(tmp_path / "photos")
    Path(paths[5]).unlink()
    overlap = counted("regression")["overlap"]
    [gap] = layer(tmp_path, "gaps")
    assert (overlap["gaps"], overlap["gaps_m2"]) == (1, pytest.approx(gap.area, abs=0.01))
    assert "1 gap" in (tmp_path / "out" / "report.html").read_text()


def test_what_rests_on_tags_is_said_and_without_them_the_total_is_incomplete(
    flight, counted, tmp_path
):
    water = flight.with_water_in(6)
    water.save(tmp_path / "photos")
    summary = counted()
    assert (summary["complete"], summary["overlap"]["placed_by_tags"]) == (True, 1)
    table = pd.read_csv(tmp_path / "out" / "counts.csv")
    assert summary["overlap"]["count_by_tags"] == table["distinct"][6]

    paths = water.save(tmp_path / "photos", untagged)
    summary = counted()
    assert (summary["complete"], summary["failed"], summary["in_doubt"]) == (False, 0, 1)
    assert [doubt["image"] for doubt in summary["doubts"]] == [paths[6]]


def test_the_ground_of_a_broken_photo_goes_to_its_neighbours(flight, counted, tmp_path):
    broken = Path(flight.save(tmp_path / "photos")[6])
    broken.write_bytes(broken.read_bytes()[:2000])
    summary = counted()
    assert (summary["total"], summary["failed"], summary["complete"]) == (MARKERS, 1, False)


def test_surveys_are_linked_apart_and_two_days_over_one_ground_are_no_survey(counted, tmp_path):
    first = Flight.over(300, 400, markers=10)
    rng = np.random.default_rng(9)
    cameras = list(first.ground.route(rng, first.cameras[0].size))
    second = replace(first, cameras=cameras, photos=list(map(first.ground.photograph, cameras)))
    rows = [(path, "a") for path in first.save(tmp_path / "photos" / "a")]
    later = second.save(tmp_path / "photos" / "b", lambda _, t: replace(t, time_s=t.time_s + 86400))
    rows += [(path, "b") for path in later]
    assert "another visit" in counted()["doubts"][0]["note"]
    pd.DataFrame(rows, columns=["image", "survey"]).to_csv(tmp_path / "t.csv", index=False)
    summary = counted(inputs=tmp_path / "t.csv")
    assert [(one["total"], one["complete"]) for one in summary["by_survey"]] == [(10, True)] * 2


def test_an_audit_is_of_distinct_animals(flight, counted, tmp_path):
    flight.save(tmp_path / "photos", untagged)
    counted()
    planned = wildtally.audit_plan(tmp_path / "out", n=100)
    sheet = pd.read_csv(planned["sheet"])

    def recount(name):
        """The markers that are not dimmed."""
        [path] = Path(planned["cut_outs"]).glob(Path(name).name)
        rgb = np.asarray(PIL.Image.open(path))
        is_marker = (rgb[..., 0] > 1.8 * rgb[..., 1].astype(int)) & (rgb[..., 0] > 170)
        return is_marker.sum() / 36

    column = sheet.columns[0]
    seen = sheet[column].map(recount)
    assert seen.sum() == pytest.approx(MARKERS, rel=0.2)
    plan = json.loads((tmp_path / "out" / "audit" / "plan.json").read_text())
    assert sum(entry["predicted"]["count"] for entry in plan["entries"]) == MARKERS
    sheet.assign(count=seen.round().astype(int)).to_csv(planned["sheet"], index=False)
    estimate = wildtally.audit_estimate(tmp_path / "out")
    assert (estimate["model_total"], estimate["total"]) == (MARKERS, seen.round().sum())


def test_a_map_of_detections_is_labels_only_once_it_is_edited(flight, counted, tmp_path):
    flight.save(tmp_path / "photos")
    counted()
    file = tmp_path / "out/detections.gpkg"
    sources = [LabelSource(path=str(file), layer="detections")]
    with pytest.raises(WildtallyError, match="only a model's guesses"):
        read_labels(sources, [])
    assert is_as_written(file)
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("DELETE FROM detections WHERE fid = 1")
    assert not is_as_written(file)


def test_an_export_has_whole_photos_with_all_their_animals(flight, counted, tmp_path):
    paths = flight.save(tmp_path / "photos", untagged)
    summary, exported = counted(), wildtally.export(tmp_path / "out", format="dotdotgoose")
    assert exported["points"] == summary["sum_over_images"]
    assert Path(exported["file"]).with_name("003.jpg").read_bytes() == Path(paths[3]).read_bytes()


@pytest.mark.parametrize("source", ["flight", "tags", "option"])
def test_photos_are_counted_at_the_resolution_that_the_model_learnt(source, counted, tmp_path):
    near = Flight.over(markers=MARKERS)
    photos = [np.asarray(PIL.Image.fromarray(rgb).resize((480, 360))) for rgb in near.photos]
    retag = {
        "flight": lambda _, tags: replace(tags, height_m=tags.height_m * 2),
        "tags": lambda _, tags: tags,
        "option": untagged,
    }
    replace(near, photos=photos).save(tmp_path / "photos", retag[source])
    options = {"tags": {"overlap": "none"}, "option": {"resolution": "5 cm"}}.get(source, {})
    summary = counted(learnt_m=RESOLUTION_M, **options)
    table = pd.read_csv(tmp_path / "out" / "counts.csv")
    assert table["resolution_m"].tolist() == pytest.approx([0.05] * len(table), rel=0.05)
    seen = sum(len(markers_in(photo)) for photo in near.photos)
    assert summary["sum_over_images"] == pytest.approx(seen, rel=0.1)
    assert source == "tags" or summary["total"] == MARKERS


def test_a_resolution_needs_its_unit(flight, counted, tmp_path):
    flight.save(tmp_path / "photos")
    with pytest.raises(WildtallyError, match="such as '2 cm'"):
        counted(resolution="2")
