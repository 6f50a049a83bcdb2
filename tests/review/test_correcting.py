import json
import shutil

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import wildtally
from tests.flights.flying import Flight, markers_in
from tests.flights.models import MarkerRuntime, write_model
from tests.recounts.test_audits import count_into
from tests.review.counts import FOUND, Worker, write_count, write_photos, write_scene_count
from tests.seasons.test_changes import Site
from wildtally.datasets.validation import validate_study
from wildtally.errors import WildtallyError
from wildtally.imagery.geo import Window
from wildtally.review.editing import Origin
from wildtally.review.screen import ROWS, Screen
from wildtally.review.session import MOST_MARKS, View


def totals(folder):
    return pd.read_csv(folder / "review/totals.csv")


def learnt_from(folder, images):
    settings = {"name": "a", "task": "detection", "images": str(images), "match_radius": "5 px"}
    study = wildtally.load_study(settings | {"labels": str(folder / "review/points.csv")})
    validation = validate_study(study)
    assert not validation.errors
    return validation.dataset


def test_corrections_reach_the_total_and_leave_the_count_as_it_was(counts):
    before = {path: path.read_bytes() for path in counts.iterdir()}
    with Worker(counts) as tab:
        tab.click(250, 30, 5)
        tab.click(250, 90, 5)
        tab.click(122, 61, 5)
        tab.kind = "pup"
        tab.reclass(50, 40, 5)
        assert tab.figures == ["7", "6"]
        assert tab.job.caption(tab.item, tab.order) == "3 → 4"
    (row,) = totals(counts).to_dict("records")
    assert [row[f"total{part}"] for part in ("", "_cow", "_pup")] == [7, 5, 2]
    assert (row["model_total"], row["checked"], row["complete"]) == (6, 0, True)
    assert {path: path.read_bytes() for path in before} == before


def test_only_what_is_marked_as_checked_is_a_label(counts, photos):
    with Worker(counts, observer="=Ana") as tab:
        tab.add(250, 30)
        tab.check()
        tab.add(200, 100)
        tab.start("d.png")
        tab.check()
    dataset = learnt_from(counts, photos)
    assert dataset.images.set_index("image")["count"].to_dict() == {
        str(photos / "a.png"): 4,
        str(photos / "d.png"): 0,
    }
    assert set(dataset.clicks["observer"]) == {"=Ana"}
    with Worker(counts, "a.png") as tab:
        tab.uncheck()
    assert pd.read_csv(counts / "review/points.csv")["x"].count() == 0


def test_a_scene_is_checked_by_squares_and_only_those_are_labelled(tmp_path):
    counts = write_scene_count(
        tmp_path / "counts", [(10, 10), (700, 600), (800, 700), (1536, 1536)]
    )
    with Worker(counts) as tab:
        tab.view = View(tab.editor.extent, 0.3)
        tab.check()
        assert not tab.editor.verdicts(), "it is too small on the screen to have been searched"
        assert tab.target == Window(512, 512, 512, 512)
        tab.view = View(tab.target.grown(100), 1.2)
        tab.add(900, 900)
        tab.add(1100, 900)
        tab.check()
        assert (tab.item.name, tab.target) == ("scene.tif", Window(0, 0, 512, 512))
        assert tab.figures == ["6", "4"]
    dataset = learnt_from(counts, tmp_path / "scene.tif")
    assert shapely.from_wkt(dataset.images["area"][0]).bounds == (512, 512, 1024, 1024)
    assert dataset.truth["x"].tolist() == [700, 800, 900]
    assert dataset.classes == ("object",)


PLACES = st.tuples(st.sampled_from([50, 52, 120, 200, 280]), st.sampled_from([40, 60, 150]))
DEEDS = st.tuples(st.sampled_from(["click", "add", "reclass", "box", "check", "next"]), PLACES)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(deeds=st.lists(DEEDS, max_size=8))
def test_undoing_everything_gives_the_count_and_redoing_it_the_corrections(counts, deeds):
    def state():
        other = Worker(counts)
        found = [(other.open(it), other.points, other.job.verdict(it)) for it in other.items]
        assert other.figures[0] == str(sum(len(points) for _, points, _ in found))
        return found

    shutil.rmtree(counts / "review", ignore_errors=True)
    start = state()
    with Worker(counts) as tab:
        tab.kind = "pup"
        for deed, (x, y) in deeds:
            {
                "click": lambda x, y: tab.click(x, y, 5),
                "add": tab.add,
                "reclass": lambda x, y: tab.reclass(x, y, 5),
                "box": lambda x, y: tab.remove_within(Window(0, 0, x, y)),
                "check": lambda *_: tab.check(),
                "next": lambda *_: tab.step(1),
            }[deed](x, y)
        end = state()
        for _ in deeds:
            tab.undo()
        assert state() == start
        for _ in deeds:
            tab.redo()
        assert state() == end


def test_two_servers_on_one_folder_lose_none_of_each_others_clicks(counts):
    with Worker(counts) as one, Worker(counts) as other:
        one.add(10, 10)
        other.add(20, 20)
        one.click(50, 40, 5)
        other.undo()
    assert [x for x, *_ in Worker(counts).points] == [10, 120.37, 200.37]


def test_corrections_outlive_a_new_model_and_a_move_but_not_another_picture(counts, photos):
    with Worker(counts) as tab:
        tab.add(250, 30)
        tab.check()
    moved = photos.rename(photos.with_name("moved"))
    assert "is gone" in Worker(counts).job.status().notes[0]
    assert "does not exist" in Worker(counts).problem

    better = FOUND | {"a.png": [(251, 31, "cow")], "d.png": [(5, 5, "cow")]}
    write_count(counts, moved, better, model="second")
    assert Worker(counts).figures == ["8", "5"]
    assert totals(counts)[["total", "model_uri"]].to_numpy().tolist() == [[8, "second"]]
    assert learnt_from(counts, moved).images["count"].tolist() == [4]

    write_photos(moved, reversed(FOUND))
    assert Worker(counts).figures == ["5", "5"]
    assert totals(counts)["total"].tolist() == [5]
    assert "kept but not used" in Worker(counts).job.status().notes[0]


def test_a_perfect_checker_of_overlapping_photos_gets_each_animal_once(tmp_path, monkeypatch):
    class Blinkered(MarkerRuntime):
        def __call__(self, pixels):
            logits, embeddings = super().__call__(pixels)
            logits[:, :, : logits.shape[2] // 2] = -20
            return [logits, embeddings]

    monkeypatch.setattr("wildtally.counting.count.load_runtime", Blinkered)
    flight, model = Flight.over(markers=40), write_model(tmp_path / "model", "detection")
    paths, counts = flight.save(tmp_path / "photos"), tmp_path / "counts"
    assert wildtally.count(model, paths, out=counts)["total"] < 35
    with Worker(counts) as tab:
        while tab.item:
            shown = tab.marks(tab.editor.extent, 1)[0][:, :2]
            for x, y in markers_in(flight.photos[paths.index(tab.item.files.image)]):
                if not shapely.contains_xy(tab.editor.ground, x, y):
                    with pytest.raises(WildtallyError, match="outside the ground"):
                        tab.add(x, y)
                elif np.hypot(*(shown - (x, y)).T).min(initial=9) > 4:
                    tab.add(x, y)
            tab.check()
    assert totals(counts)["total"][0] == 40

    # With fewer photos each answers for more ground, on which nobody has looked.
    monkeypatch.setattr("wildtally.counting.count.load_runtime", MarkerRuntime)
    fewer = wildtally.count(model, [p for n, p in enumerate(paths) if n % 3 != 1], out=counts)
    tab = Worker(counts, "000.jpg")
    assert totals(counts)["total"][0] == fewer["total"]
    assert tab.job.verdict(tab.item) == "open"


def test_a_regressors_count_gives_way_only_to_a_checked_recount(tmp_path, photos):
    images = [photos / "a.png", photos / "b.png", photos / "d.png"]
    counts = count_into(tmp_path / "counts", images, [7.25, 2.5, None])
    with Worker(counts) as tab:
        with pytest.raises(WildtallyError, match="No animal is clicked"):
            tab.check()
        tab.add(10, 10)
        assert tab.job.totals()["total"][0] == 9.75
        tab.check()
        assert tab.job.totals()["total"][0] == 3.5
        tab.check(is_empty=True)
    assert totals(counts)[["total", "complete"]].to_numpy().tolist() == [[1, False]]


def test_images_are_stepped_through_by_count_doubt_drift_or_name(tmp_path, photos):
    tab = Worker(write_count(tmp_path / "counts", photos, drift_share=[0, 0, 0, 0.9]))
    firsts = {order: "".join(it.name[0] for it in tab.job.items(order)) for order in tab.job.orders}
    assert firsts == {"count": "ab<d", "doubt": "<adb", "drift": "d<ab", "name": "<abd"}
    assert tab.marks(tab.editor.extent, 1)[0][:, 3].tolist() == [0, Origin.DOUBTFUL, 0]


def test_what_is_sent_is_bounded_however_many_points_and_images_there_are(tmp_path):
    xy = np.random.default_rng(0).random((5 * MOST_MARKS, 2)) * 600
    tab = Worker(write_scene_count(tmp_path / "counts", xy, 600))
    cells, side = tab.marks(tab.editor.extent, 0.25)
    assert (len(cells), side, cells[:, 3].sum()) == (900, 20, len(xy))
    points, side = tab.marks(Window(0, 0, 100, 100), 6)
    assert (len(points), side) == ((xy <= 100).all(axis=1).sum(), 0)

    images = [tmp_path / f"{number}.png" for number in range(2 * ROWS + 5)]
    tab = Worker(count_into(tmp_path / "many", images, 1), f"{ROWS + 1}.png")
    screen = Screen.of(tab)
    assert (screen.rows_before, len(screen.rows), screen.rows_after) == (ROWS, ROWS, 5)
    assert [row.item.name for row in Screen.of(tab, "404").rows] == ["404.png"]


def test_a_season_has_a_corrected_total_for_each_survey(tmp_path):
    site = Site(tmp_path)
    for season in ("2023", "2024"):
        site.fly(season)
    site.publish()
    with Worker(site.out, "2024.tif") as tab:
        tab.remove_within(Window(0, 0, 512, 384))
    found = totals(site.out).set_index(["site", "season"])
    assert found["total"].to_dict() == {
        ("<bay>", 2023): found["model_total"].iloc[0],
        ("<bay>", 2024): 0,
    }


def test_a_table_that_someone_has_edited_is_not_replaced(counts):
    with Worker(counts) as tab:
        tab.check()
    (points := counts / "review/points.csv").write_text("mine")
    with Worker(counts) as tab:
        tab.check()
    assert points.read_text() == "mine"
    assert "points.csv has changed" in tab.session.status().notes[0]
    assert totals(counts)["checked"][0] == 2


@pytest.mark.parametrize(
    ("content", "message"), [(json.dumps({"format": 2}), "upgrade wildtally"), ("{", "is damaged")]
)
def test_clicks_that_cannot_be_read_are_named_and_left_alone(counts, content, message):
    with Worker(counts) as tab:
        tab.check()
    (file,) = (counts / "review/clicks").iterdir()
    assert json.loads(file.read_text())["format"] == 1
    file.write_text(content)
    with pytest.raises(WildtallyError, match=message):
        wildtally.open_review(counts)
    assert file.read_text() == content


def test_a_folder_that_holds_no_count_is_refused(photos):
    with pytest.raises(WildtallyError, match=r"has no counts\.csv"):
        wildtally.open_review(photos)
