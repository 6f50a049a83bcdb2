import json
import os
from pathlib import Path

import pandas as pd
import pytest
import shapely

import wildtally
from tests.recounts.refinement.conftest import archive, trained  # noqa: F401
from tests.recounts.refinement.test_points import sheet  # noqa: F401
from tests.review.counts import Worker, write_count, write_photos, write_scene_count
from tests.seasons.test_changes import Site
from wildtally.datasets.recounts import read_recounts
from wildtally.errors import WildtallyError
from wildtally.review.corrections import Correcting
from wildtally.storage.transfers import upload


def rows(folder):
    table = pd.read_csv(folder / "recount.csv", dtype=str, keep_default_na=False)
    return table.set_index(table["image"].str.removeprefix("audit/cut-outs/"))


@pytest.fixture
def audit(counts):
    wildtally.audit_plan(counts, n=4)
    return counts


def test_clicks_fill_the_sheet_by_class_and_taking_them_back_empties_it(audit):
    with Worker(audit, "a.png") as tab:
        assert tab.points == []
        tab.add(10, 10)
        tab.kind = "pup"
        tab.add(20, 20)
        tab.add(30, 30)
        tab.check()
        tab.add(5, 5)
    columns = ["count", "count_cow", "count_pup"]
    assert rows(audit).loc[["a.png", "b.png"], columns].to_numpy().tolist() == [
        ["3", "1", "2"],
        ["", "", ""],
    ]
    with Worker(audit, "a.png") as tab:
        tab.uncheck()
    assert set(rows(audit)[columns].stack()) == {""}
    assert not list(audit.glob(".earlier*"))


def test_the_detections_wait_until_the_recount_is_finished(audit):
    assert isinstance(Worker(audit, detections=True).job, Correcting)
    with Worker(audit) as tab:
        for _ in tab.items:
            tab.session.go_on(tab.job)
            assert tab.session.job is tab.job
            tab.check()
        tab.session.go_on(tab.job)
        assert isinstance(tab.session.job, Correcting)


def test_what_was_typed_on_the_sheet_is_done_and_is_never_lost(audit):
    typed = rows(audit).assign(remarks="hazy")
    typed.loc[["a.png", "b.png"], "count"] = "9"
    typed.to_csv(audit / "recount.csv", index=False)
    with Worker(audit) as tab:
        assert [tab.job.verdict(it) for it in tab.items] == ["open", "checked", "checked", "open"]
        tab.check()
        assert tab.item.name == "d.png"
        tab.start("a.png")
        tab.check()
    assert rows(audit)["count"].tolist() == ["0", "0", "9", ""]
    assert set(rows(audit)["remarks"]) == {"hazy"}
    (copy,) = audit.glob(".earlier-*/recount.csv")
    assert pd.read_csv(copy)["count"].tolist()[1] == 9


def test_the_sheet_catches_up_with_a_killed_server_but_keeps_what_was_typed_since(audit):
    tab = Worker(audit, "a.png")
    tab.editor.check()
    Worker(audit)
    assert rows(audit)["count"]["a.png"] == "0"
    os.utime(audit / "recount.csv", (0, 0))
    tab.editor.add(10, 10)
    Worker(audit)
    assert rows(audit)["count"]["a.png"] == "1"
    rows(audit)[["image"]].assign(count=5).to_csv(audit / "recount.csv", index=False)
    assert Worker(audit).figures[0] == "20"


def test_a_scenes_tiles_are_recounted_in_place_and_become_labels(tmp_path):
    counts = write_scene_count(tmp_path / "counts", [(10, 10), (700, 600)])
    wildtally.audit_plan(counts, n=3)
    with Worker(counts) as tab:
        tiles = [item.window for item in tab.items]
        for tile in tiles:
            with pytest.raises(WildtallyError, match="outside the ground"):
                tab.add(tile.col - 3, tile.row + 3)
            tab.add(tile.col + 3, tile.row + 3)
            tab.check()
    estimate = json.loads((counts / "audit/estimate.json").read_text())
    assert (estimate["recounts"], tab.figures) == (3, [f"{estimate['total']:.0f}", "2"])
    points = pd.read_csv(counts / "audit/clicked-points.csv")
    areas = shapely.from_wkt(points["checked_area"].dropna())
    assert sorted(shapely.bounds(areas)[:, :2].tolist()) == sorted([t.col, t.row] for t in tiles)
    assert sorted(points["x"].dropna()) == sorted(tile.col + 3 for tile in tiles)


def test_a_series_is_recounted_on_one_sheet_and_ends_with_its_change(tmp_path):
    site = Site(tmp_path)
    site.fly("2023", alive=0.02)
    site.fly("2024", alive=0.01)
    site.publish()
    wildtally.audit_plan(site.out, n=8, tile_px=128)
    with Worker(site.out) as tab:
        while tab.item:
            for x, y in site.truth[tab.item.file_name.removesuffix(".tif")]:
                if shapely.contains_xy(tab.editor.ground, x, y):
                    tab.add(x, y)
            tab.check()
    clicked = rows(site.out)["count"].tolist()
    site.recount()
    assert rows(site.out)["count"].tolist() == clicked
    (change,) = tab.job.status().figures
    ratio = wildtally.audit_estimate(site.out)["changes"][0]["ratio"]
    assert (change.label, change.value) == ("<bay>, 2023 to 2024", f"−{1 - ratio:.1%}")


def recount_all(folder):
    with Worker(folder, observer="Ana") as tab:
        names = [item.name for item in tab.items]
        tab.check("unusable")
        tab.check()
        while tab.item:
            tab.add(3, 4)
            tab.add(20, 8)
            tab.check()
    assert "refine" in tab.job.status().notes[0]
    return names


def test_refine_takes_a_regressors_sheet_from_the_page(trained):  # noqa: F811
    names = recount_all(trained.recounts)
    trained.advance()
    taken = {Path(it.image).name: it for it in read_recounts(trained.study()).values()}
    assert [taken[name].count for name in names] == [None, 0, *[2] * (len(names) - 2)]
    assert {one.counted_by for one in taken.values()} == {"Ana"}


def test_refine_takes_a_detectors_points_from_the_page(archive, sheet):  # noqa: F811
    names = recount_all(sheet[0])
    archive.advance()
    truth = archive.dataset().truth
    last = truth[truth["image"] == str(archive.folder / names[-1])]
    assert last[["x", "y"]].to_numpy().tolist() == [[3, 4], [20, 8]]


def test_a_count_and_its_images_may_be_in_s3(tmp_path, s3):
    upload(write_photos(tmp_path / "photos"), s3 / "photos")
    counts = write_count(s3 / "counts", s3 / "photos")
    with Worker(counts) as tab:
        assert tab.session.pyramid(tab.session.offer(tab.item)).tile(0, 0, 0)
        tab.add(250, 30)
        tab.check()
    assert Worker(counts).figures == ["7", "6"]
    assert (counts / "review/points.csv").read_bytes().count(b"a.png") == 5

    wildtally.audit_plan(counts, n=4)
    with Worker(counts) as tab:
        while tab.item:
            tab.add(9, 9)
            tab.check()
    assert Worker(counts).figures == ["4", "6"]
