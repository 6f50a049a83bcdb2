"""An archive as people keep it: half uploaded, damaged, renamed, and oddly named."""

import errno
import os
import shutil
import time
from pathlib import Path

import pandas as pd
import pyogrio
import pytest
from PIL import Image

from wildtally.counting.count import count
from wildtally.errors import WildtallyError
from wildtally.seasons.archive import list_surveys
from wildtally.storage import uploads
from wildtally.storage.files import read_json
from wildtally.study.loading import load_study
from wildtally.training.train import fit_digest

DEFAULT_REST = "season.quiet_minutes=10"


def first_photo(archive, flight):
    return min((archive.folder / "archive" / flight).iterdir())


def test_a_survey_waits_until_its_files_have_rested(archive, inferred, monkeypatch):
    archive.run()
    inferred.clear()
    for photo in archive.add("2025/bay/b").iterdir():
        os.utime(photo, (0, 0))  # As a copy that keeps the camera's times leaves them.
    series = archive.run(DEFAULT_REST)
    assert (inferred, series.problems) == ([], [])
    assert [survey.status for survey in series.surveys].count("complete") == 6
    assert archive.rows("survey-totals.csv")["2025/bay/b"]["status"] == "waiting"
    assert archive.rows()["2025/bay"]["status"] == "provisional"

    later = type("Clock", (), {"time": lambda: time.time() + 601})
    monkeypatch.setattr(uploads, "time", later)
    archive.run(DEFAULT_REST)
    assert (len(inferred), archive.rows()["2025/bay"]["status"]) == (3, "complete")


@pytest.mark.parametrize(
    ("name", "waits"),
    [
        *((name, True) for name in ["9.jpg.part", "9.JPG.filepart", ".9.jpg.Xa3kQ1"]),
        *((name, True) for name in ["9.jpg.crdownload", "9.jpg.2a9f01bc.partial"]),
        *((name, False) for name in ["notes.tmp", ".DS_Store", "._9.jpg", "9.jpg.backup"]),
    ],
)
def test_a_survey_waits_for_an_unfinished_file_however_old(archive, name, waits):
    first_photo(archive, "2023/bay/a").with_name(name).write_text("half")
    plan, _ = archive.plan()
    assert [name in survey.waiting for survey in plan.surveys] == [waits] + [False] * 5


def test_a_count_is_not_kept_if_a_file_changes_under_it(archive):
    planned = archive.plan()
    shutil.copy(first_photo(archive, "2025/cape/a"), first_photo(archive, "2023/bay/a"))
    archive.finish(*planned)
    assert (archive.rows()["2023/bay"]["total"], len(archive.count_folders())) == ("", 5)
    assert archive.run().problems == []


def test_a_failed_image_makes_the_total_incomplete_until_it_is_replaced(archive, inferred):
    photo = first_photo(archive, "2024/cape/b")
    sound = photo.read_bytes()
    photo.write_bytes(sound[:300])
    for empty in (archive.folder / "archive/2023/bay/a").iterdir():
        empty.write_bytes(b"")
    for _ in range(2):
        series, rows = archive.run(), archive.rows()
        assert (rows["2024/cape"]["status"], rows["2024/cape"]["failed"]) == ("incomplete", "1")
        assert [rows["2023/bay"][key] for key in ("total", "status", "failed")] == [
            *("", "incomplete", "3")
        ]
        assert photo.name in series.problems[1]
    assert len(inferred) == 18
    photo.write_bytes(sound)
    archive.run()
    assert archive.rows()["2024/cape"]["status"] == "complete"


def test_an_image_that_failed_for_a_passing_fault_is_counted_by_the_next_run(
    archive, inferred, monkeypatch
):
    photo, open_photo = first_photo(archive, "2024/cape/b"), Image.open

    def faulty(path, **options):
        if path == photo:
            raise OSError(errno.EIO, "Input/output error")
        return open_photo(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", faulty)
        assert "Input/output error" in archive.run().problems[0]
    for recounted in (3, 0):
        inferred.clear()
        assert (archive.run().problems, len(inferred)) == ([], recounted)
    assert len(archive.count_folders()) == 7


def test_a_foggy_survey_is_marked_as_drifted(archive):
    for photo in archive.add("2025/bay/fog", photos=6).iterdir():
        Image.open(photo).point(lambda value: 180 + value // 4).save(photo)
    series, rows = archive.run('season.include=["bay, 2025, fog"]'), archive.rows()
    assert (rows["2025/bay"]["drifted"], rows["2023/bay"]["drifted"]) == ("True", "False")
    assert int(rows["2025/bay"]["flagged"]) >= 6
    assert [remark.split(" is ")[0] for remark in series.remarks] == ["bay, 2025, fog"]


def test_overlapping_scenes_of_one_survey_count_their_ground_once(archive, tiny_model):
    task, bundle = tiny_model("albatrosses")
    scene = task.data.dataset.images[["image", "pan"]].head(1)
    twin = scene.map(lambda path: shutil.copy(path, archive.folder))
    with Path(twin["image"][0]).open("ab") as file:
        file.write(b"other bytes, the same ground")
    flown = [scene.assign(season="1"), *(part.assign(season="2") for part in (scene, twin))]
    pd.concat(flown).to_csv(archive.folder / "flown.csv", index=False)
    once, twice = archive.run("surveys=flown.csv", bundle=bundle).sites
    assert (twice.images, twice.basis) == (2, "ground counted once")
    assert twice.total == once.total > 0


def test_a_second_copy_of_a_photo_is_not_counted(archive):
    archive.run()
    before = archive.rows()["2023/bay"]
    shutil.copy(photo := first_photo(archive, "2023/bay/a"), photo.with_name("a copy.jpg"))
    archive.run()
    after = archive.rows()["2023/bay"]
    assert (after["total"], after["images"]) == (before["total"], "3")
    assert "left out: 1 file" in after["note"]
    counts = archive.out / archive.rows("survey-totals.csv")["2023/bay/a"]["counts"]
    assert len(read_json(counts / "summary.json")["passed_over"]) == 1


@pytest.mark.parametrize("moved_to", ["101MEDIA/{}.jpg", "{}.jpeg", "{}.jpg.jfif"])
@pytest.mark.parametrize("number", [1, 3])
def test_images_that_the_pattern_misses_make_a_survey_incomplete(archive, moved_to, number):
    whole = archive.run().surveys[0]
    folder = archive.folder / "archive/2023/bay/a"
    for photo in sorted(folder.iterdir())[:number]:
        (folder / moved_to).parent.mkdir(exist_ok=True)
        photo.rename(folder / moved_to.format(photo.stem))
    series = archive.run()
    assert (series.surveys[0].status, series.surveys[0].failed) == ("incomplete", number)
    assert ["`surveys` does not match it" in problem for problem in series.problems] == [True]
    widened = archive.run("surveys=archive/{season}/{site}/{survey}/**/*")
    assert (widened.problems, widened.surveys[0].total) == ([], whole.total)


def test_what_adds_no_picture_leaves_a_survey_complete(archive):
    whole, photo = archive.run().surveys[0], first_photo(archive, "2023/bay/a")
    for folder in ("@eaDir", "small"):
        (photo.parent / folder).mkdir()
        Image.open(photo).reduce(2).save(photo.parent / folder / photo.name)
    Image.open(photo).save(photo.with_name("again.jpg"), quality=50)
    photo.with_suffix(".dng").write_text("raw")
    shutil.copy(photo, photo.parents[1] / "map.png")
    (figures := archive.folder / "archive/docs/figures/a").mkdir(parents=True)
    shutil.copy(photo, figures / "trend.png")
    series = archive.run()
    assert (series.problems, series.surveys[0].total, len(series.surveys)) == ([], whole.total, 6)
    assert "left out: 1 file" in series.surveys[0].notes[0]
    assert "(a folder of thumbnails)" in series.remarks[0]
    assert (
        len(read_json(archive.out / series.surveys[0].counts / "summary.json")["passed_over"]) == 3
    )


def test_a_disk_that_is_not_mounted_is_a_problem_at_any_depth(archive):
    for link in ("2022", "2023/bay/a/card-2", "2023/bay/b"):
        (archive.folder / "archive" / link).symlink_to(archive.folder / "unmounted")
    assert ["mount that disk" in problem for problem in archive.run().problems] == [True] * 3
    assert archive.rows()["2023/bay"]["status"] == "incomplete"


@pytest.mark.parametrize("flight", ["2024/Bay/a", "2024/cape/B"])
def test_a_name_in_two_spellings_is_refused(archive, flight):
    archive.add(flight)
    with pytest.raises(WildtallyError, match="spell it one way"):
        archive.plan()


def test_what_has_left_the_archive_is_named(archive):
    archive.run()
    shutil.rmtree(archive.folder / "archive/2024/cape/b")
    first_photo(archive, "2023/bay/a").unlink()
    (remark,) = archive.run().remarks
    assert "2024_cape_b" in remark
    assert archive.rows()["2023/bay"]["note"] == "it has 2 images, and once had 3"


@pytest.mark.parametrize("survey", ["seals", "albatrosses"])
def test_moved_files_get_the_count_that_counting_them_again_would_give(
    archive, tiny_model, inferred, survey
):
    task, bundle = tiny_model(survey)
    listed = task.data.dataset.images[["image", "pan"]].head(2)

    def put(place):
        (folder := archive.folder / place).mkdir()
        moved = listed.map(lambda path: path and str(shutil.copy(path, folder)))
        moved.sort_values("image").assign(site=place, season="2025").to_csv(
            archive.folder / "flown.csv", index=False
        )
        return archive.run("surveys=flown.csv", bundle=bundle)

    put("old")
    inferred.clear()
    series = put("new")
    assert (inferred, series.remarks) == ([], [bundle.card.unproven])
    copied, fresh = archive.out / series.surveys[0].counts, archive.folder / "fresh"
    summary = count(bundle.folder, archive.folder / "flown.csv", out=fresh)
    assert {path.name for path in fresh.iterdir()} <= {path.name for path in copied.iterdir()}
    for table in fresh.glob("*.csv"):
        pd.testing.assert_frame_equal(
            pd.read_csv(copied / table.name), pd.read_csv(table), check_like=True
        )
    for layer in fresh.glob("*.gpkg"):
        ours, theirs = (pyogrio.raw.read(path) for path in (copied / layer.name, layer))
        assert ours[0]["crs"] == theirs[0]["crs"]
        assert list(map(list, [ours[2], *ours[3]])) == list(map(list, [theirs[2], *theirs[3]]))
    assert read_json(copied / "summary.json") == {**summary, "model_uri": "models:/seals/1"}


def test_a_world_file_is_part_of_its_scene(archive):
    scene = archive.folder / "archive/2023/bay/a/scene.tif"
    scene.write_text("pixels")
    pattern = "surveys=archive/{season}/{site}/{survey}/*.tif"
    before = archive.plan(pattern)[0].surveys[0].content
    scene.with_suffix(".tfw").write_text("1\n0\n0\n-1\n0\n0\n")
    assert archive.plan(pattern)[0].surveys[0].content != before


def test_names_stay_text_and_never_steer_a_path(archive):
    sites = ["007", "7", "NA", "=1+1", "../../up", "<b>$x$</b>", "Île", "Ile", "a" * 300]
    photos = sorted(archive.folder.glob("archive/**/*.jpg"))[: len(sites)]
    flown = pd.DataFrame({"image": photos, "site": sites, "season": "2024/25"})
    flown.to_csv(archive.folder / "flown.csv", index=False)
    archive.run("surveys=flown.csv")
    written = {row["site"] for row in archive.rows().values() if row["status"] == "complete"}
    assert written == {"'=1+1" if site == "=1+1" else site for site in sites}
    assert len(archive.count_folders()) == len(sites)
    assert "<b>" not in (archive.out / "report.html").read_text()


@pytest.mark.parametrize(
    ("surveys", "message"),
    [
        ("", "does not say what to count"),
        ("archive", "has no season"),
        ("archive/{season}/{site}/*/*.jpg", "would be added up as one survey"),
        ("archive/{season}/**/*.jpg", "would be added up as one survey"),
        ("archive/{season}/{site}/{flight}/*.jpg", "has {flight}"),
        ("elsewhere/{season}/*.jpg", "there are no images"),
    ],
)
def test_a_pattern_that_cannot_tell_surveys_apart_is_refused(archive, surveys, message):
    with pytest.raises(WildtallyError, match=message):
        list_surveys(load_study(archive.study, [f"surveys={surveys}"]))


def test_a_season_that_is_not_there_is_refused_with_those_that_are(archive):
    with pytest.raises(WildtallyError, match="it has 2023, 2024, 2025"):
        list_surveys(load_study(archive.study), season="25")


def test_a_folder_with_someone_elses_totals_is_left_alone(archive):
    archive.out.mkdir()
    (archive.out / "totals.csv").write_text("mine")
    with pytest.raises(WildtallyError, match="choose another folder"):
        archive.run()


def test_a_seasons_settings_do_not_shape_a_model(tiny_data):
    with_season = tiny_data("seals", "surveys=archive/{season}/*.jpg", "season.combine=max")
    assert fit_digest(with_season) == fit_digest(tiny_data("seals"))


def test_a_flight_of_one_photo_is_not_averaged_with_a_full_one(archive):
    archive.add("2025/bay/short", photos=1)
    archive.run()
    surveys = archive.rows("survey-totals.csv")
    assert surveys["2025/bay/short"]["status"] == "unusual coverage"
    assert archive.rows()["2025/bay"]["total"] == surveys["2025/bay/a"]["total"]
