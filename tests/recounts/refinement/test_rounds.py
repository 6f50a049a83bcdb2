import json
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import rasterio
from rasterio.transform import from_origin

from wildtally.counting.count import gather_images
from wildtally.datasets.recounts import read_recounts
from wildtally.datasets.splits import hold_out_site
from wildtally.errors import WildtallyError
from wildtally.recounts.refine import advance, describe


def names(images):
    return {Path(image).name for image in images}


def groups(archive, images):
    return set(archive.table.set_index("image")["group"][list(images)])


def test_the_first_sheets_become_a_test_set_and_a_start_with_no_group_in_common(archive):
    assert list(archive.advance().blank_rows.values()) == [6, 20]
    test, start = (set(archive.fill(name)["image"]) for name in ("01-test", "02-start"))
    assert not groups(archive, test) & groups(archive, start)
    noisy = archive.table.set_index("image")["count"]
    assert (noisy[list(test)] * 8 // (noisy.max() + 1)).nunique() >= 3

    assert archive.advance().move == "train"
    table = archive.train().table
    assert names(table["image"][table["split"] == "test"]) == test
    assert names(table["image"][table["split"] != "test"]) == start
    assert (table["count"] == table["image"].map(archive.truth)).all()


def test_a_study_with_enough_verified_images_and_its_own_test_set_trains_at_once(archive):
    archive.table.loc[:5, "split"] = "test"
    archive.verify(range(30))
    assert archive.advance().move == "train"
    assert not archive.recounts.exists()


def test_a_first_model_that_is_not_promoted_is_followed_by_more_random_images(archive):
    archive.advance()
    test = archive.fill("01-test")["image"]
    archive.fill("02-start")
    assert archive.advance(trained=True).blank_rows == {archive.recounts / "03-start": 6}
    assert not groups(archive, archive.sheet("03-start")["image"]) & groups(archive, test)


def test_the_sheet_has_the_worst_each_way_of_those_outside_held_out_groups(trained):
    held_out = set(trained.data.table.query("split != 'train'")["group"])
    pool = trained.table.set_index("image")
    pool = pool[~pool["verified"] & ~pool["group"].isin(held_out)]
    error = pool.index.map(trained.truth).to_numpy() - pool["count"]
    chosen = error[trained.sheet("01-hardest")["image"]]
    assert sorted(chosen) == sorted([*error.nlargest(3), *error.nsmallest(3)])


def test_an_image_of_the_same_ground_as_a_test_image_is_not_asked_for(archive):
    archive.table["image"] = [f"p{number:02}.tif" for number in range(80)]
    archive.table["group"] = ""
    random = np.random.default_rng(0)
    for number, name in enumerate(archive.table["image"]):
        place = {
            "crs": "EPSG:32724",
            "transform": from_origin(5e5 + 100 * (number % 40), 4e6, 1, 1),
        }
        shape = {"width": 16, "height": 16, "count": 3, "dtype": "uint8"}
        with rasterio.open(archive.folder / name, "w", **shape, **place) as file:
            file.write(random.integers(1, 255, (3, 16, 16), np.uint8))
    archive.verify(range(40))
    table = archive.train().table
    advance(archive.study("refinement.each_way=40"), archive.champion, archive.ledger)
    asked = {int(name[1:3]) - 40 for name in archive.sheet("01-hardest")["image"]}
    assert asked
    assert (table["split"][list(asked)] == "train").all()


def test_what_a_person_sees_holds_no_count(trained):
    assert (trained.sheet("01-hardest").drop(columns="image") == "").all(axis=None)
    assert trained.sheet("01-hardest")["image"].is_monotonic_increasing
    assert "estimated" not in (trained.recounts / "01-hardest" / "page.html").read_text()


def test_a_begun_sheet_is_taken_back_and_waited_for_and_never_rewritten(trained):
    trained.fill("01-hardest", rows=4)
    files = [trained.recounts / "01-hardest" / "recount.csv", trained.folder / "images.csv"]
    before = [file.read_bytes() for file in files]
    for _ in range(2):
        standing = trained.advance()
        assert (standing.move, standing.recounted) == ("recount", 4)
        assert standing.blank_rows == {files[0].parent: 2}
    assert trained.advance(partial=True).move == "train"
    trained.advance(trained=True)
    assert [file.read_bytes() for file in files] == before
    assert not {*trained.sheet("02-hardest")["image"]} & {*trained.sheet("01-hardest")["image"]}


def test_an_untouched_or_emptied_sheet_is_no_reason_to_train(trained):
    assert trained.advance(partial=True).move == "recount"
    (trained.recounts / "01-hardest" / "recount.csv").write_text("image,count\n")
    assert trained.advance(partial=True).move == "recount"


def test_an_unusable_image_is_replaced_by_the_next_worst_of_its_kind(trained):
    plan = json.loads((trained.recounts / "01-hardest" / "plan.json").read_text())
    trained.fill("01-hardest", unusable=[plan["names"][-1]])
    assert trained.advance().blank_rows == {trained.recounts / "02-hardest": 1}
    line = [Path(r["image"]).name for r in plan["reserves"] if r["purpose"] == "underestimated"]
    assert list(trained.fill("02-hardest", unusable=line[:1])["image"]) == line[:1]
    trained.advance()
    assert list(trained.fill("03-hardest")["image"]) == line[1:2]
    standing = trained.advance()
    assert (standing.move, standing.recounted, standing.unusable) == ("train", 6, 2)
    assert plan["names"][-1] not in names(trained.dataset().images["image"])


def test_hard_cases_train_and_leave_validation_and_test_as_they_were(trained):
    hard = set(trained.fill("01-hardest")["image"])
    assert trained.advance().move == "train"
    before, after = trained.data.table, trained.train().table
    assert hard <= names(after["image"][after["split"] == "train"])
    columns = ["image", "split", "count", "weight"]
    held_out = [table.query("split != 'train'")[columns].to_numpy() for table in (before, after)]
    assert held_out[0].tolist() == held_out[1].tolist()


def test_a_hard_case_whose_group_or_site_is_held_out_is_left_out(trained):
    hard = trained.fill("01-hardest")["image"]
    trained.advance()
    trained.table.loc[trained.table["group"].isin(groups(trained, hard[:1])), "split"] = "val"
    trained.table["site"] = np.where(trained.table.index < 40, "north", "south")
    trained.save()
    for table in (trained.train().table, hold_out_site(trained.dataset(), "north").table):
        assert not names(table["image"][table["split"] != "train"]) & set(hard)


def test_a_run_cut_short_after_promotion_does_not_fine_tune_again(trained):
    trained.fill("01-hardest")
    trained.advance()
    trained.train()
    assert list(trained.advance().blank_rows) == [trained.recounts / "02-hardest"]


def test_recounts_follow_the_picture_and_outlive_their_sheet(trained):
    name = trained.fill("01-hardest")["image"][0]
    trained.advance()
    shutil.rmtree(trained.recounts / "01-hardest")
    (trained.folder / name).rename(trained.folder / "moved.png")
    trained.table["image"] = trained.table["image"].replace(name, "moved.png")
    trained.save()
    counts = trained.dataset().images.set_index("image")["count"]
    assert counts[str(trained.folder / "moved.png")] == trained.truth(name)
    assert list(trained.advance().blank_rows) == [trained.recounts / "02-hardest"]


def test_a_correction_wins_and_the_history_is_kept(trained):
    sheet = trained.fill("01-hardest")
    trained.advance()
    sheet.loc[0, ["count", "counted_by"]] = ["42", "ana"]
    sheet.loc[1, "count"] = ""
    sheet.to_csv(trained.recounts / "01-hardest" / "recount.csv", index=False)
    assert trained.advance().recounted == 6
    (last,) = (one for one in read_recounts(trained.study()).values() if one.count == 42)
    assert (last.counted_by, last.sheet, last.model_uri) == ("ana", "01-hardest", "models:/t/1")
    assert len((trained.recounts / "recounts.jsonl").read_text().splitlines()) == 7


def test_a_count_that_the_user_verifies_later_wins_over_the_recount(trained):
    name = trained.fill("01-hardest")["image"][0]
    trained.advance()
    trained.table.loc[trained.table["image"] == name, ["count", "verified"]] = [77, True]
    trained.save()
    assert trained.dataset().images.set_index("image")["count"][str(trained.folder / name)] == 77


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("count", "-1", "row 2: count '-1'"),
        ("count", "about 5", "row 2: count 'about 5'"),
        ("count", "2.5", "row 2: count '2.5'"),
        ("count", "99999999", "too high"),
        ("unusable", "maybe", "row 2: unusable 'maybe'"),
        ("image", "p99.png", "row 2: image 'p99.png'"),
    ],
)
def test_a_slip_in_a_sheet_is_named_and_nothing_is_taken(trained, column, value, message):
    sheet = trained.fill("01-hardest")
    sheet.loc[0, column] = value
    sheet.to_csv(trained.recounts / "01-hardest" / "recount.csv", index=False)
    with pytest.raises(WildtallyError, match=message):
        trained.advance()
    assert not read_recounts(trained.study())


def test_a_sheet_saved_under_another_name_is_pointed_out(trained):
    (trained.recounts / "01-hardest" / "recount.xlsx").touch()
    assert "recount.xlsx is not read" in describe(trained.advance(), trained.study())["next"]


def test_a_study_with_nothing_unverified_is_told_so(archive):
    archive.verify(range(80))
    with pytest.raises(WildtallyError, match="no unverified counts"):
        archive.advance()


def test_names_stay_text_and_stay_apart(archive):
    for number, name in enumerate(archive.table["image"]):
        (archive.folder / str(number)).mkdir()
        (archive.folder / name).rename(archive.folder / str(number) / "=<b>é#.png")
    archive.table["image"] = [f"{number}/=<b>é#.png" for number in range(80)]
    archive.save()
    archive.advance()
    folder, sheet = archive.recounts / "02-start", archive.sheet("02-start")
    assert sheet["image"].str.startswith("'=").all()
    assert "<b>é" not in (folder / "page.html").read_text()
    assert len(list((folder / "pictures").iterdir())) == 20
    sheet.assign(count=1).to_csv(folder / "recount.csv", index=False)
    assert archive.advance().recounted == 20


def test_a_sheets_pictures_are_not_counted_with_the_photos_around_them(archive):
    archive.advance()
    assert len(gather_images([archive.folder]).images) == len(archive.table)


def test_a_recount_that_no_longer_fits_its_photo_is_not_dropped_in_silence(archive):
    archive.advance()
    photo = archive.folder / archive.fill("01-test")["image"][0]
    archive.advance()
    PIL.Image.open(photo).point(lambda value: value // 2).save(photo)
    (warning,) = [text for text in archive.dataset().warnings if "recounted" in text]
    assert warning.startswith("1 images have other pixels")
    assert str(photo) in warning
